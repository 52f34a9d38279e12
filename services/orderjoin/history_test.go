package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// tablesAfter returns the shop as its first n changes leave it.
func tablesAfter(s *shoptest.Shop, n int) *shoptest.Shop {
	orders, lines := map[int64]*shoptest.Order{}, map[int64]*shoptest.Line{}
	for _, o := range s.Orders {
		orders[o.ID] = o
	}
	for _, c := range s.Changes {
		if c.Table == shoptest.OrderTable {
			delete(orders, c.ID()) // leaves those that are never sent
		}
	}
	for _, c := range s.Changes[:n] {
		switch {
		case c.Resent:
		case c.Table == shoptest.OrderTable && c.Op == shoptest.Delete:
			delete(orders, c.ID())
		case c.Table == shoptest.OrderTable:
			orders[c.ID()] = c.Order
		case c.Op == shoptest.Delete:
			delete(lines, c.ID())
		default:
			lines[c.ID()] = c.Line
		}
	}
	return &shoptest.Shop{
		Orders: slices.SortedFunc(maps.Values(orders), func(a, b *shoptest.Order) int { return cmp.Compare(a.ID, b.ID) }),
		Lines:  slices.SortedFunc(maps.Values(lines), func(a, b *shoptest.Line) int { return cmp.Compare(a.ID, b.ID) }),
	}
}

// scanOf pages through whatever bare rows the table holds at each call. The rows must be in the
// order of their ids, and nil is an outage.
func scanOf[T any](t failer, id func(T) cdc.ID, table func() []string) topology.Scanner[T] {
	const pageSize = 7
	return func(_ context.Context, cursor string) (page topology.Page[T], err error) {
		texts := table()
		if texts == nil {
			return page, context.DeadlineExceeded
		}
		decoder, _ := cdc.NewDecoder(cdc.Table[T]{Name: "table"})
		last, _ := strconv.ParseInt(cursor, 10, 64)
		for _, text := range texts {
			rows, err := decoder.Decode([]byte(text))
			if err != nil || rows[0].Err != nil {
				t.Fatalf("%s: %v, %v", text, err, rows)
			}
			if row := rows[0].Change.Row; id(row).Compare(cdc.IntID(last)) > 0 {
				if page.Rows = append(page.Rows, row); len(page.Rows) == pageSize {
					page.Next = id(row).String()
					break
				}
			}
		}
		return page, nil
	}
}

func scanning(t failer, orders, lines func() []string) func(*shop) {
	return func(s *shop) {
		s.scanOrders = scanOf(t, func(o order) cdc.ID { return o.ID }, orders)
		s.scanLines = scanOf(t, func(l line) cdc.ID { return l.ID }, lines)
	}
}

func texts[T any](rows []T, text func(T) string) []string {
	all := []string{}
	for _, row := range rows {
		all = append(all, text(row))
	}
	return all
}

func TestScanThatRacesTheChangesGivesTheSum(t *testing.T) {
	for _, form := range shoptest.Forms {
		t.Run(string(form), rapid.MakeCheck(func(t *rapid.T) {
			config := shoptest.Hostile(rapid.Uint64().Draw(t, "shop"), rapid.IntRange(1, 40).Draw(t, "lines"))
			config.Resends, config.MovedLines, config.DeletedLines, config.DeletedOrders, config.Nulls = 0.01, 0.4, 0.3, 0.1, 0.04
			s, seed := shoptest.Generate(config), rapid.Uint64Min(1).Draw(t, "schedule")
			random := rand.New(rand.NewPCG(seed, 1))
			older := random.IntN(len(s.Changes) + 1)

			// Each page sees MySQL at any time since the topics began: behind the service, or ahead.
			pages := 0
			table := func(rows func(*shoptest.Shop) []string) func() []string {
				return func() []string {
					if pages == 0 {
						return nil
					}
					pages--
					return rows(tablesAfter(s, older+random.IntN(len(s.Changes)-older+1)))
				}
			}
			r := newRig(t, topologytest.Options{Seed: seed, Partitions: 2, InputPartitions: map[string]int{orderInput: 2, lineInput: 2}}, scanning(t,
				table(func(s *shoptest.Shop) []string { return texts(s.Orders, orderText) }),
				table(func(s *shoptest.Shop) []string { return texts(s.Lines, lineText) })))
			for m := range (&shoptest.Shop{Changes: s.Changes[older:]}).Records(form) {
				if r.SendBytes(string(m.Table), int(m.Partition(2)), m.Key, m.Value); random.IntN(20) == 0 {
					pages = random.IntN(5)
					r.Restart()
					r.Run()
				}
			}
			pages = -1
			got := r.drained()
			if revenue, want := got.revenue(t), s.Revenue(shoptest.Paid); !maps.Equal(revenue, want) || len(got.on(deadName)) > 0 {
				t.Fatalf("revenue is %v; want %v. Dead letters: %v", revenue, want, got.on(deadName))
			}
		}))
	}
}

func TestScannedLineNeverOverridesAChange(t *testing.T) {
	scanned := lineRow(1, 10, 7, "1.50", at(0))
	moved := lineRow(1, 11, 8, "1.50", at(0))
	update := func(row, old string) string { return with(lineEvent("update", row), `"old":`+old) }
	for name, c := range map[string]struct {
		change, revenue string
		joined          int
	}{
		"none":              {maxwell("shop.other", "insert", scanned), "7=3.00", 0},
		"delete":            {lineEvent("delete", scanned), "", 1},
		"move":              {update(moved, `{"order_id":10}`), "8=3.00", 1},
		"move, unannounced": {lineEvent("update", moved), "8=3.00", 1},
		"new id":            {update(lineRow(2, 10, 8, "1.50", at(0)), `{"id":1}`), "8=3.00", 1},
		"no price":          {update(strings.Replace(scanned, `"1.50"`, "null", 1), `{"money":"1.50"}`), "", 1},
		"snapshot row":      {lineEvent("bootstrap-insert", moved), "8=3.00", 1},
		"bare row":          {lineRow(1, 10, 8, "1.50", at(0)), "8=3.00", 1},
		"bare move":         {moved, "8=3.00", 1},
		"blanked delete":    {with(lineRow(1, 0, 0, "0.00", "null"), `"__deleted":"true"`), "", 1},
		"tombstone":         {"", "", 0},
	} {
		for _, scanFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/scan first ", scanFirst), func(t *testing.T) {
				var lines []string
				r := newRig(t, topologytest.Options{}, scanning(t,
					func() []string { return []string{orderRow(10, at(0), 1), orderRow(11, at(0), 1)} }, func() []string { return lines }))
				if scanFirst {
					lines = []string{scanned}
					r.Drain()
				}
				r.send(lineInput, `{"id":1}`, c.change)
				r.Run()
				lines = []string{scanned}
				got := r.drained()
				got.on(revenueName).expect(t, c.revenue)
				if got.expectDead(t); len(got.on(joinedName)) != c.joined {
					t.Errorf("joined has %q; want %d records", got.lines(t), c.joined)
				}
			})
		}
	}
}

// write makes changes in MySQL, and then sends them as a capture tool would.
func (s *site) write(changes []shoptest.Change, form shoptest.Form) {
	tx, err := s.db.BeginTx(s.Context(), nil)
	s.must(err)
	defer func() { _ = tx.Rollback() }()
	for _, c := range changes {
		switch l := c.Line; {
		case c.Resent:
		case c.Table == shoptest.OrderTable && c.Op == shoptest.Delete:
			_, err = tx.Exec(fmt.Sprint("DELETE FROM ordermain WHERE oid = ", c.ID()))
		case c.Table == shoptest.OrderTable:
			_, err = tx.Exec(fmt.Sprintf("REPLACE INTO ordermain (oid, status) VALUES (%d, %d)", c.ID(), c.Order.Status))
		case c.Op == shoptest.Delete:
			_, err = tx.Exec(fmt.Sprint("DELETE FROM orderdetail WHERE id = ", c.ID()))
		default:
			_, err = tx.Exec(fmt.Sprintf("REPLACE INTO orderdetail (id, order_id, category_id, money, amount) VALUES (%d, %s, %s, %s, %d)",
				l.ID, nullText(l.OrderID, "%d"), nullText(l.Category, "%d"), nullText(l.Money, "%s"), l.Amount))
		}
		s.must(err)
	}
	s.must(tx.Commit())
	var records []*kgo.Record
	for m := range (&shoptest.Shop{Changes: changes}).Records(form) {
		records = append(records, &kgo.Record{Topic: s.namespace + string(m.Table), Partition: m.Partition(2), Key: m.Key, Value: m.Value})
	}
	s.must(s.client.ProduceSync(s.Context(), records...).FirstErr())
}

// grantOnlySelect has the service connect as a user who can do nothing else.
func (s *site) grantOnlySelect() {
	config, err := driver.ParseDSN(s.dsn)
	s.must(err)
	admin, user := testenv.MySQLAdmin(s), config.DBName
	_, err = admin.Exec("CREATE USER " + user + " IDENTIFIED BY 's3cret'")
	s.must(err)
	s.Cleanup(func() {
		_, err := admin.Exec("DROP USER " + user)
		s.must(err)
	})
	_, err = admin.Exec("GRANT SELECT ON " + config.DBName + ".* TO " + user)
	s.must(err)
	config.User, config.Passwd = user, "s3cret"
	s.dsn = config.FormatDSN()
}

func TestHalfTheShopIsOlderThanTheTopicsAndRedisFails(t *testing.T) {
	for _, form := range []shoptest.Form{shoptest.Canal, shoptest.DebeziumUnwrapped} {
		t.Run(string(form), func(t *testing.T) {
			s, cache := newSite(t), testenv.NewProxy(t, testenv.Redis(t))
			history := shoptest.Generate(shoptest.Hostile(11, 10_000))
			older := len(history.Changes) / 2
			s.must(tablesAfter(history, older).Load(t.Context(), s.db))
			s.createInput(orderInput, 2)
			s.createInput(lineInput, 2)
			s.grantOnlySelect()

			dir, flags := t.TempDir(), []string{"--redis", cache.Addr(), "--partitions", "2"}
			p := s.start(dir, flags...)
			s.await("the service to join its group", func() bool { return len(s.group().Members) == 1 })
			chunks := slices.Collect(slices.Chunk(history.Changes[older:], 200))
			for i, chunk := range chunks {
				switch s.write(chunk, form); i {
				case len(chunks) / 4:
					p.Signal(syscall.SIGKILL)
					p.Wait(patience)
					p = s.start(dir, flags...)
				case len(chunks) / 2:
					s.await("a lookup", func() bool {
						return slices.ContainsFunc(s.seen.lines(t), func(l string) bool { return strings.Contains(l, "lookup") })
					})
					cache.Cut()
				}
			}
			s.awaitLog(p, "without their cache")
			s.terminate(p)
			for line := range strings.Lines(p.Stderr()) {
				if !strings.HasPrefix(line, "{") || strings.Contains(line, "s3cret") {
					t.Errorf("standard error has the line %s", line)
				}
			}
			s.succeeds(s.start(dir, append(flags, "--drain")...))

			sums, err := shoptest.QueryRevenue(t.Context(), s.db, shoptest.Paid)
			s.must(err)
			got := s.outputs()
			if got.expectDead(t); len(sums) == 0 || !maps.Equal(got.revenue(t), sums) {
				t.Errorf("revenue is %v; MySQL's sums are %v", got.revenue(t), sums)
			}
		})
	}
}

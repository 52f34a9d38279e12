package shoptest

import (
	"database/sql"
	"maps"
	"math"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestSeedDecidesTheShop(t *testing.T) {
	shop := Generate(Hostile(1, 500))
	if !reflect.DeepEqual(shop, Generate(Hostile(1, 500))) {
		t.Error("one seed gave two shops")
	}
	if reflect.DeepEqual(shop, Generate(Hostile(2, 500))) {
		t.Error("two seeds gave one shop")
	}
}

func anyConfig(t *rapid.T) Config {
	config := Config{
		Seed:            rapid.Uint64().Draw(t, "seed"),
		Lines:           rapid.IntRange(0, 150).Draw(t, "lines"),
		OrdersPerSecond: rapid.IntRange(0, 20).Draw(t, "pace"),
	}
	for field, value := range reflect.ValueOf(&config).Elem().Fields() {
		if value.CanFloat() {
			value.SetFloat(rapid.SampledFrom([]float64{0, 0.1, 0.5, 1}).Draw(t, field.Name))
		}
	}
	return config
}

// replay applies a change to a table. Unless it is resent, it must fit the row that is there.
func replay[T comparable](t *rapid.T, table map[int64]*T, c *Change, current, before *T) {
	if c.Op == Delete {
		before = current
	}
	if !c.Resent && (table[c.ID()] != before || c.Op == Update && *current == *before) {
		t.Fatalf("%s from %+v to %+v, but the row is %+v", c.Op, before, current, table[c.ID()])
	}
	table[c.ID()] = current
	if c.Op == Delete {
		delete(table, c.ID())
	}
}

func TestReplayingTheChangesGivesTheFinalTables(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := anyConfig(t)
		shop := Generate(config)
		orders, lines, sentOrders := map[int64]*Order{}, map[int64]*Line{}, map[int64]bool{}
		for i := range shop.Changes {
			if c := &shop.Changes[i]; c.Table == OrderTable {
				replay(t, orders, c, c.Order, c.OrderBefore)
				sentOrders[c.ID()] = true
			} else {
				replay(t, lines, c, c.Line, c.LineBefore)
			}
		}

		finalOrders, finalLines := map[int64]*Order{}, map[int64]*Line{}
		for _, order := range shop.Orders {
			if sentOrders[order.ID] || config.MySQLOnlyOrders == 0 {
				finalOrders[order.ID] = order
			}
		}
		for _, line := range shop.Lines {
			finalLines[line.ID] = line
		}
		if !maps.Equal(orders, finalOrders) || !maps.Equal(lines, finalLines) {
			t.Fatal("the replayed tables differ from the final ones")
		}
		if got := len(shop.LineChanges()); got != config.Lines {
			t.Fatalf("%d lines were sent; want %d", got, config.Lines)
		}
	})
}

func TestResendRepeatsEverythingFromAnEarlierPoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := anyConfig(t)
		sent := Generate(config).Changes
		config.Resends = 0
		binlog := Generate(config).Changes

		var next, unsent int32
		for _, c := range sent {
			restarts := next == unsent && c.binlog.index < next
			if c.binlog.index != next && !restarts {
				t.Fatalf("change %d came where %d was due", c.binlog.index, next)
			}
			want := binlog[c.binlog.index]
			want.Resent = c.binlog.index < unsent
			if c.Resent != want.Resent || c.Op != want.Op || c.ID() != want.ID() || !c.Time.Equal(want.Time) {
				t.Fatalf("sent %+v; want %+v", c, want)
			}
			next = c.binlog.index + 1
			unsent = max(unsent, next)
		}
		if int(next) != len(binlog) {
			t.Fatalf("stopped at change %d of %d", next, len(binlog))
		}
	})
}

// census counts what happens in a shop, judging only by its changes and tables.
func census(shop *Shop) map[string]int {
	counts := map[string]int{}
	count := func(what string, happened bool) {
		counts[what] += 0
		if happened {
			counts[what]++
		}
	}
	sent, final := map[int64]*Order{}, map[int64]*Order{}
	for _, order := range shop.Orders {
		final[order.ID] = order
	}
	var newest time.Time
	for _, c := range shop.Changes {
		count("resent", c.Resent)
		if order := c.Order; order != nil {
			sent[order.ID] = order
			if order.CreateTime.After(newest) {
				newest = order.CreateTime
			}
			count("order", c.Op == Insert)
			count("paid later", c.Op == Update && order.Status == Paid)
			count("refunded", c.Op == Update && order.Status == Refunded)
			count("order deleted", c.Op == Delete)
			continue
		}
		line, order := c.Line, sent[c.Line.OrderID.V]
		firstTime := c.Op == Insert && !c.Resent && !line.CreateTime.IsZero()
		count("late", firstTime && newest.Sub(line.CreateTime) > 7*time.Second)
		count("stray", order != nil && firstTime && !order.CreateTime.IsZero() && line.CreateTime.Sub(order.CreateTime) > 5*time.Second)
		count("order only in MySQL", order == nil && final[line.OrderID.V] != nil)
		count("orphan", line.OrderID.Valid && order == nil && final[line.OrderID.V] == nil)
		count("money changed", c.Op == Update && line.Money != c.LineBefore.Money)
		count("amount changed", c.Op == Update && line.Amount != c.LineBefore.Amount)
		count("category changed", c.Op == Update && line.Category != c.LineBefore.Category)
		count("moved", c.Op == Update && line.OrderID != c.LineBefore.OrderID)
		count("line deleted", c.Op == Delete)
		count("NULL order_id", !line.OrderID.Valid)
		count("NULL category", !line.Category.Valid)
		count("NULL money", !line.Money.Valid)
		count("NULL create_time", line.CreateTime.IsZero())
		count("negative money", line.Money.V < 0)
		count("id that float64 rounds", int64(float64(line.ID)) != line.ID)
	}
	return counts
}

func TestHostileShopHasEverything(t *testing.T) {
	for what, count := range census(Generate(Hostile(1, 2000))) {
		if count == 0 {
			t.Errorf("no case of %q", what)
		}
	}
}

func TestBenchShopIsOrdinary(t *testing.T) {
	const lines = 30_000
	config := Bench(1, lines)
	config.OrdersPerSecond = 20
	want := map[string]float64{"order": lines / 3, "late": lines * 0.02, "paid later": lines / 30, "id that float64 rounds": lines / 2}
	for what, count := range census(Generate(config)) {
		if math.Abs(float64(count)-want[what]) > want[what]/10 {
			t.Errorf("%d cases of %q; want about %.0f", count, what, want[what])
		}
	}
}

func TestPartitionsAreEvenAndSplitOrdersFromTheirLines(t *testing.T) {
	const lines, partitions = 8000, 4
	var sizes [partitions]int
	apart := 0
	for _, history := range Generate(Bench(1, lines)).LineChanges() {
		line := history[0]
		order := Change{Table: OrderTable, Order: &Order{ID: line.Line.OrderID.V}}
		sizes[line.Partition(partitions)]++
		if line.Partition(partitions) != order.Partition(partitions) {
			apart++
		}
	}
	for _, size := range sizes {
		if size < lines/5 || apart < lines/2 {
			t.Fatalf("partitions hold %v lines, %d of them apart from their order", sizes, apart)
		}
	}
}

func TestRevenueEqualsMySQLsSum(t *testing.T) {
	_, db := testenv.MySQL(t)
	shop := Generate(Hostile(1, 5000))
	if err := shop.Load(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	for _, paid := range [][]int{{Paid}, {Paid, Refunded}} {
		want, err := QueryRevenue(t.Context(), db, paid...)
		if err != nil {
			t.Fatal(err)
		}
		if got := shop.Revenue(paid...); !maps.Equal(got, want) || got["null"] == "" {
			t.Errorf("revenue of statuses %v is\n%v\nand MySQL says\n%v", paid, got, want)
		}
	}
}

func TestLoadKeepsTextAndTimes(t *testing.T) {
	_, db := testenv.MySQL(t)
	shop := Generate(Config{Seed: 1, Lines: 100, OrdersPerSecond: 1, Nulls: 0.2, Oddities: 0.5})
	if err := shop.Load(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	for _, order := range shop.Orders {
		var province string
		var city sql.Null[string]
		var age sql.Null[int64]
		err := db.QueryRow("SELECT province, city, TIMESTAMPDIFF(SECOND, '1970-01-01', create_time) FROM ordermain WHERE oid = ?", order.ID).
			Scan(&province, &city, &age)
		if err != nil {
			t.Fatal(err)
		}
		if province != order.Province || city != order.City || age.Valid == order.CreateTime.IsZero() || age.Valid && age.V != order.CreateTime.Unix() {
			t.Errorf("MySQL has %q, %v and %v for %+v", province, city, age, order)
		}
	}
}

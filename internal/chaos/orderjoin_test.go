package chaos

import (
	"database/sql"
	"math/big"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
)

// The services' defaults, in milliseconds.
const window, delay = 5000, 2000

// A clock is the greatest event time of one input partition.
type clock int64

// late moves the clock, and reports whether the event's window had closed.
func (c *clock) late(at int64) bool {
	closed := at-at%window+window <= int64(*c)-delay
	*c = max(*c, clock(at))
	return closed
}

// size grows a service's traffic with the length of the run.
func size(short int) int { return short + short**faultCount/200 }

func proxiedMySQL(t *testing.T) (dsn string, db *sql.DB, p *proxy) {
	dsn, db = testenv.MySQL(t)
	config, err := mysql.ParseDSN(dsn)
	must(t, err)
	p = newProxy(t, speakChunks)
	config.Addr = p.addressOf(config.Addr)
	return config.FormatDSN(), db, p
}

func orderjoin(r *run) workload {
	shop := shoptest.Generate(shoptest.Hostile(*seed, size(20_000)))
	dsn, db, mysqlProxy := proxiedMySQL(r.t)
	must(r.t, shop.Load(r.ctx, db))
	w := workload{mysql: mysqlProxy, redis: newProxy(r.t, speakChunks)}
	w.flags = []string{"--paid-status=1", "--mysql", dsn, "--redis", w.redis.addressOf(testenv.Redis(r.t))}
	for m := range shop.Records(shoptest.Canal) {
		w.records = append(w.records, &kgo.Record{Topic: string(m.Table), Partition: m.Partition(inputPartitions), Value: m.Value})
	}
	w.check = func(s *service) {
		checkJoined(s, shop)
		want := map[string]int64{}
		for category, money := range shop.Revenue(shoptest.Paid) {
			want[category] = cents(s, money)
		}
		expect(s, "orderjoin.revenue", revenue(s), want)
	}
	return w
}

func revenue(s *service) map[string]int64 {
	latest := map[string]int64{}
	for _, record := range s.committed("orderjoin.revenue") {
		if record.Value == nil {
			delete(latest, string(record.Key))
		} else {
			latest[string(record.Key)] = cents(s, parse[struct{ Revenue string }](s, record).Revenue)
		}
	}
	return latest
}

func cents(s *service, money string) int64 {
	value, ok := new(big.Rat).SetString(money)
	if !ok || !value.Mul(value, big.NewRat(100, 1)).IsInt() {
		s.t.Fatalf("%q is no amount of money", money)
	}
	return value.Num().Int64()
}

// A joinedLine is enough of a record of orderjoin.joined to tell the versions of both rows apart.
type joinedLine struct {
	Op     shoptest.Op
	Source string
	Late   bool
	Detail struct {
		ID, Amount int64
		Order      int64  `json:"order_id"`
		Updated    string `json:"update_time"`
	}
	Order struct{ OID, Status int64 }
	// Nth is its place among the changes that must stay in order: a line's, under one order.
	Nth int
}

type joinedLines struct {
	counts map[joinedLine]int64
	seen   map[[2]int64]int
}

func (j joinedLines) add(line joinedLine) {
	run := [2]int64{line.Detail.ID, line.Detail.Order}
	j.seen[run]++
	line.Nth = j.seen[run]
	j.counts[line]++
}

func checkJoined(s *service, shop *shoptest.Shop) {
	got, want := joinedLines{map[joinedLine]int64{}, map[[2]int64]int{}}, joinedLines{map[joinedLine]int64{}, map[[2]int64]int{}}
	for _, record := range s.committed("orderjoin.joined") {
		got.add(parse[joinedLine](s, record))
	}

	var orderClocks, lineClocks [inputPartitions]clock
	inWindow := func(id int64, created time.Time) [2]int64 { return [2]int64{id, created.UnixMilli() / window} }
	newest, final := map[[2]int64]*shoptest.Change{}, map[int64]*shoptest.Order{}
	for i, c := range shop.Changes {
		if o := c.Order; o != nil && !o.CreateTime.IsZero() && !orderClocks[c.Partition(inputPartitions)].late(o.CreateTime.UnixMilli()) {
			newest[inWindow(o.ID, o.CreateTime)] = &shop.Changes[i]
		}
	}
	for _, o := range shop.Orders {
		final[o.ID] = o
	}
	for _, c := range shop.Changes {
		l := c.Line
		if l == nil {
			continue
		}
		line := joinedLine{Op: c.Op, Source: "missing", Late: l.CreateTime.IsZero() || lineClocks[c.Partition(inputPartitions)].late(l.CreateTime.UnixMilli())}
		line.Detail.ID, line.Detail.Amount, line.Detail.Order, line.Detail.Updated = l.ID, l.Amount, l.OrderID.V, l.UpdateTime.Format(time.DateTime)
		if match := newest[inWindow(l.OrderID.V, l.CreateTime)]; match != nil && match.Op != shoptest.Delete && !line.Late {
			line.Source, line.Order.OID, line.Order.Status = "window", match.Order.ID, int64(match.Order.Status)
		} else if o := final[l.OrderID.V]; o != nil {
			line.Source, line.Order.OID, line.Order.Status = "lookup", o.ID, int64(o.Status)
		}
		want.add(line)
	}
	expect(s, "orderjoin.joined", got.counts, want.counts)
}

package workload

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/millrace-go/millrace/internal/shoptest"
)

const joinedTopic, lateLinesTopic, revenueTopic = "orderjoin.joined", "orderjoin.late", "orderjoin.revenue"

var orderjoin = Workload{
	Name: "orderjoin", Rows: 2_000_000,
	Inputs:  []string{string(shoptest.OrderTable), string(shoptest.LineTable)},
	Outputs: []Topic{{Name: joinedTopic}, {Name: lateLinesTopic}, {Name: revenueTopic, Compacted: true}},
	Flags:   func(dsn string) []string { return []string{"--mysql", dsn, "--paid-status", "1", "--backfill=off"} },
	Generate: func(seed uint64, rows int) Dataset {
		// Three lines come with 1.1 changes to an order.
		return newShop(shoptest.Generate(shoptest.Bench(seed, max(1, rows*30/41))))
	},
}

// A shop inserts each line once, in its order's window, and changes an order at most once.
type shop struct {
	*shoptest.Shop
	lines  map[int64]*shoptest.Change
	orders map[int64]*shoptest.Change // the last change
}

func newShop(generated *shoptest.Shop) *shop {
	s := &shop{generated, map[int64]*shoptest.Change{}, map[int64]*shoptest.Change{}}
	for i := range s.Changes {
		if c := &s.Changes[i]; c.Table == shoptest.LineTable {
			s.lines[c.ID()] = c
		} else {
			s.orders[c.ID()] = c
		}
	}
	return s
}

func (s *shop) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for r := range s.Shop.Records(shoptest.Canal) {
			if !yield(Record{string(r.Table), r.Partition(Partitions), r.Key, r.Value}) {
				return
			}
		}
	}
}

// Load leaves the table of lines empty, because only orders are looked up.
func (s *shop) Load(ctx context.Context, db *sql.DB) error {
	return (&shoptest.Shop{Orders: s.Orders}).Load(ctx, db)
}

type lineRow struct {
	ID         int64  `json:"id"`
	OrderID    int64  `json:"order_id"`
	CategoryID int64  `json:"category_id"`
	SKU        int64  `json:"sku"`
	Money      string `json:"money"`
	Amount     int64  `json:"amount"`
	CreateTime string `json:"create_time"`
	UpdateTime string `json:"update_time"`
}

func newLineRow(l *shoptest.Line) lineRow {
	return lineRow{
		l.ID, l.OrderID.V, l.Category.V, l.SKU, l.Money.V.String(), l.Amount,
		l.CreateTime.Format(time.DateTime), l.UpdateTime.Format(time.DateTime),
	}
}

type orderRow struct {
	ID         int64  `json:"oid"`
	CreateTime string `json:"create_time"`
	TotalMoney string `json:"total_money"`
	Status     int    `json:"status"`
	UpdateTime string `json:"update_time"`
	Province   string `json:"province"`
	City       string `json:"city"`
}

func newOrderRow(o *shoptest.Order) orderRow {
	return orderRow{
		o.ID, o.CreateTime.Format(time.DateTime), o.Total.String(), o.Status,
		o.UpdateTime.Format(time.DateTime), o.Province, o.City.V,
	}
}

// A lineResult is a record of the joined or the late topic.
type lineResult struct {
	Op     string   `json:"op"`
	Source string   `json:"source"`
	Late   bool     `json:"late"`
	Detail lineRow  `json:"detail"`
	Order  orderRow `json:"order"`
}

type revenueRow struct {
	CategoryID int64  `json:"category_id"`
	Revenue    string `json:"revenue"`
}

func (s *shop) Check(outputs iter.Seq[Record]) error {
	joined := make(map[int64]int, len(s.lines))
	late, lookedUp, revenue := map[int64]int{}, map[int64]int{}, map[string]string{}
	err := checkEach(outputs, map[string]func(Record) error{
		joinedTopic: decoded(func(key string, r lineResult) error {
			joined[r.Detail.ID]++
			if r.Source == "lookup" {
				lookedUp[r.Detail.ID]++
			}
			if err := s.checkLine(key, r); err != nil {
				return err
			}
			return s.checkOrder(r)
		}),
		lateLinesTopic: decoded(func(key string, r lineResult) error {
			late[r.Detail.ID]++
			return s.checkLine(key, r)
		}),
		revenueTopic: decoded(func(key string, r revenueRow) error {
			if revenue[key] = r.Revenue; r.Revenue == "0.00" {
				delete(revenue, key)
			}
			return wantKey(key, strconv.FormatInt(r.CategoryID, 10))
		}),
	})
	if err != nil {
		return err
	}
	for id := range s.lines {
		if joined[id] != 1 {
			return fmt.Errorf("line %d is joined %d times", id, joined[id])
		}
	}
	return cmp.Or(sameTotals("number of late records", late, lookedUp), sameTotals("revenue", revenue, s.Revenue(shoptest.Paid)))
}

func (s *shop) checkLine(key string, r lineResult) error {
	sent := s.lines[r.Detail.ID]
	if sent == nil {
		return errors.New("no such line was sent")
	}
	if want := newLineRow(sent.Line); r.Detail != want || r.Op != string(sent.Op) {
		return fmt.Errorf("want the %s of %+v", sent.Op, want)
	}
	return wantKey(key, strconv.FormatInt(r.Detail.OrderID, 10))
}

func (s *shop) checkOrder(r lineResult) error {
	line, last := s.lines[r.Detail.ID], s.orders[r.Detail.OrderID]
	delayed := func(c *shoptest.Change) bool { return c.Time.Sub(line.Line.CreateTime).Milliseconds() >= minLag }
	switch {
	case r.Source == "window" && !r.Late:
		if delayed(last) && r.Order == newOrderRow(last.OrderBefore) {
			return nil // the order's last change missed the window
		}
	case r.Source != "lookup" || !r.Late:
		return errors.New("want a line that is joined in its window, or late and looked up")
	case !delayed(line):
		return errors.New("the line was sent on time")
	}
	if want := newOrderRow(last.Order); r.Order != want {
		return fmt.Errorf("want the order %+v", want)
	}
	return nil
}

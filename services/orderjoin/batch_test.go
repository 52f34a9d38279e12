package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/shoptest"
)

const testWindow, testDelay = 5 * time.Second, 2 * time.Second

// A layout is how a shop is sent.
type layout struct {
	form       shoptest.Form
	partitions map[shoptest.Table]int
}

// A lineRun is the changes that must stay in order: a line's, under one order and time.
type lineRun struct{ id, order, created string }

// batchJoin works out orderjoin.joined from the whole history at once, and counts the late topic.
func batchJoin(s *shoptest.Shop, l layout) (joined map[lineRun][]string, late int) {
	type orderWindow struct {
		id    int64
		start time.Time
	}
	type partition struct {
		table shoptest.Table
		index int32
	}
	greatest, isLate, newest := map[partition]time.Time{}, make([]bool, len(s.Changes)), map[orderWindow]*shoptest.Order{}
	for i, c := range s.Changes {
		var created time.Time
		if c.Table == shoptest.OrderTable {
			created = c.Order.CreateTime
		} else {
			created = c.Line.CreateTime
		}
		p, start := partition{c.Table, c.Partition(l.partitions[c.Table])}, created.Truncate(testWindow)
		isLate[i] = created.IsZero() || !start.Add(testWindow+testDelay).After(greatest[p])
		if created.After(greatest[p]) {
			greatest[p] = created
		}
		if c.Table == shoptest.OrderTable && !isLate[i] {
			if newest[orderWindow{c.ID(), start}] = c.Order; c.Op == shoptest.Delete {
				delete(newest, orderWindow{c.ID(), start})
			}
		}
	}
	final := map[int64]*shoptest.Order{}
	for _, o := range s.Orders {
		final[o.ID] = o
	}

	joined = map[lineRun][]string{}
	for i, c := range s.Changes {
		if c.Table != shoptest.LineTable {
			continue
		}
		op, source, o := c.Op, "window", newest[orderWindow{c.Line.OrderID.V, c.Line.CreateTime.Truncate(testWindow)}]
		if l.form == shoptest.DebeziumUnwrapped && op == shoptest.Update {
			op = shoptest.Insert
		}
		if o == nil || isLate[i] {
			late++
			if source, o = "lookup", final[c.Line.OrderID.V]; o == nil {
				source = "missing"
			}
		}
		run := lineRun{fmt.Sprint(c.ID()), nullText(c.Line.OrderID, "%d"), timeText(c.Line.CreateTime)}
		joined[run] = append(joined[run], fmt.Sprintf(`{"op":%q,"source":%q,"late":%v,"detail":%s,"order":%s}`, op, source, isLate[i], lineText(c.Line), orderText(o)))
	}
	return joined, late
}

func nullText[T any](value sql.Null[T], format string) string {
	if !value.Valid {
		return "null"
	}
	return fmt.Sprintf(format, value.V)
}

func timeText(t time.Time) string {
	return nullText(sql.Null[string]{V: t.Format(time.DateTime), Valid: !t.IsZero()}, "%q")
}

func lineText(l *shoptest.Line) string {
	return fmt.Sprintf(`{"id":%d,"order_id":%s,"category_id":%s,"sku":%d,"money":%s,"amount":%d,"create_time":%s,"update_time":%s}`,
		l.ID, nullText(l.OrderID, "%d"), nullText(l.Category, "%d"), l.SKU, nullText(l.Money, "%q"), l.Amount, timeText(l.CreateTime), timeText(l.UpdateTime))
}

func orderText(o *shoptest.Order) string {
	if o == nil {
		return "null"
	}
	return fmt.Sprintf(`{"oid":%d,"create_time":%s,"total_money":%q,"status":%d,"update_time":%s,"province":%q,"city":%s}`,
		o.ID, timeText(o.CreateTime), o.Total, o.Status, timeText(o.UpdateTime), o.Province, nullText(o.City, "%q"))
}

// expectBatch checks every joined record, byte for byte and in order, and the final revenue.
func (o outputs) expectBatch(t failer, s *shoptest.Shop, l layout, revenue map[string]string) {
	t.Helper()
	if dead := o.on(deadName); len(dead) > 0 {
		t.Fatalf("%d dead letters; the first is %s %v", len(dead), dead[0].Value, dead[0].Headers)
	}
	got := map[lineRun][]string{}
	for _, r := range o.on(joinedName) {
		line := parse[struct {
			Detail struct {
				ID      json.Number
				Created json.RawMessage `json:"create_time"`
			}
		}](t, r.Value).Detail
		run := lineRun{line.ID.String(), r.Key, string(line.Created)}
		got[run] = append(got[run], string(r.Value))
	}
	want, late := batchJoin(s, l)
	for run, records := range want {
		if !slices.Equal(got[run], records) {
			t.Fatalf("line %+v:\n got %s\nwant %s", run, got[run], records)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("joined has %d runs of changes; want %d", len(got), len(want))
	}
	if got := len(o.on(lateName)); got != late {
		t.Fatalf("the late topic has %d records; want %d", got, late)
	}
	if got := o.revenue(t); !maps.Equal(got, revenue) {
		t.Fatalf("revenue:\n got %v\nwant %v", got, revenue)
	}
}

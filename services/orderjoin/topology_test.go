package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A rig is the topology with a database of the test's own.
type rig struct {
	*topologytest.Cluster
	database *cdc.Mirror[orderID, order]
	down     atomic.Bool
}

func newRig(t failer, options topologytest.Options, changes ...func(*shop)) *rig {
	s := shop{
		orders: cdc.Table[order]{Name: "ordermain"}, lines: cdc.Table[line]{Name: "orderdetail"},
		window: testWindow, delay: testDelay, paid: paidStatuses{shoptest.Paid}, patience: lookupPatience,
	}
	if options.Seed != 0 {
		s.patience = 250 * time.Millisecond // a miss starts again at each crash, and crashes are frequent
	}
	database, err := cdc.NewMirror(s.orders, order.key)
	if err != nil {
		t.Fatalf("%v", err)
	}
	r := &rig{database: database}
	s.findOrders = func(ctx context.Context, ids []orderID) (map[orderID]order, error) {
		if r.down.Load() {
			return nil, context.DeadlineExceeded
		}
		return database.Lookup(ctx, ids)
	}
	for _, change := range changes {
		change(&s)
	}
	r.Cluster = topologytest.New(t, s.declare, options)
	return r
}

// send writes to partition 0. An empty value is a tombstone.
func (r *rig) send(input, key string, values ...string) {
	for _, value := range values {
		var data []byte
		if value != "" {
			data = []byte(value)
		}
		r.SendBytes(input, 0, []byte(key), data)
	}
}

func (r *rig) outputs() (all outputs) {
	add := func(topic string, records []topologytest.Record[string, string]) {
		for _, m := range records {
			all = append(all, record{topic, m.Key, []byte(m.Value), m.Headers})
		}
	}
	for _, topic := range []string{joinedName, lateName, revenueName} {
		add(topic, r.Read(topology.NewTopic(topic, codec.String, codec.String)))
	}
	add(deadName, r.DeadLetters())
	return all
}

func (r *rig) drained() outputs {
	r.Drain()
	return r.outputs()
}

func TestHostileShopsEqualTheBatchThroughCrashes(t *testing.T) {
	for _, form := range shoptest.Forms {
		t.Run(string(form), rapid.MakeCheck(func(t *rapid.T) {
			config := shoptest.Hostile(rapid.Uint64().Draw(t, "shop"), rapid.IntRange(1, 150).Draw(t, "lines"))
			config.Resends, config.MovedLines, config.DeletedLines, config.DeletedOrders, config.Nulls = 0.02, 0.15, 0.15, 0.1, 0.04
			s := shoptest.Generate(config)
			partitions := rapid.IntRange(1, 4)
			l := layout{form, map[shoptest.Table]int{orderInput: partitions.Draw(t, "order partitions"), lineInput: partitions.Draw(t, "line partitions")}}
			r := newRig(t, topologytest.Options{
				Seed: rapid.Uint64Min(1).Draw(t, "schedule"), Partitions: partitions.Draw(t, "tasks"),
				InputPartitions: map[string]int{orderInput: l.partitions[orderInput], lineInput: l.partitions[lineInput]},
			})
			for _, o := range s.Orders {
				r.database.Apply(nil, []byte(orderText(o)))
			}
			for m := range s.Records(form) {
				r.SendBytes(string(m.Table), int(m.Partition(l.partitions[m.Table])), m.Key, m.Value)
			}
			r.drained().expectBatch(t, s, l, s.Revenue(shoptest.Paid))
		}))
	}
}

func TestBareRowsAreRememberedByKeyAcrossRestarts(t *testing.T) {
	paid, deleted := orderRow(10, at(0), 1), `"__deleted":"true"`
	first, moved := lineRow(1, 10, 7, "1.50", at(0)), lineRow(1, 11, 7, "1.50", at(0))
	for name, c := range map[string]struct {
		orders, lines []string
		revenue       string
		want          []string
	}{
		"a second version replaces the first": {
			[]string{paid}, []string{first, lineRow(1, 10, 8, "2.00", at(0))}, "8=4.00", []string{"1 insert 10 window", "1 insert 10 window"},
		},
		"a move leaves the old order": {[]string{paid}, []string{first, moved}, "", []string{"1 insert 10 window", "1 insert 11 missing"}},
		"a tombstone deletes":         {[]string{paid}, []string{first, ""}, "", []string{"1 insert 10 window", "1 delete 10 window"}},
		"a resent tombstone shows again": {
			[]string{paid}, []string{first, "", ""}, "", []string{"1 insert 10 window", "1 delete 10 window", "1 delete 10 window"},
		},
		"a flagged row and its tombstone are one delete": {
			[]string{paid}, []string{first, with(first, deleted), ""}, "", []string{"1 insert 10 window", "1 delete 10 window"},
		},
		"a blanked delete shows the row as it was": {
			[]string{paid}, []string{first, with(lineRow(1, 0, 0, "0.00", "null"), deleted)}, "", []string{"1 insert 10 window", "1 delete 10 window"},
		},
		"a deleted id is used again": {
			[]string{paid}, []string{first, with(first, deleted), "", first, ""}, "",
			[]string{"1 insert 10 window", "1 delete 10 window", "1 insert 10 window", "1 delete 10 window"},
		},
		"an unknown line's tombstone changes nothing": {[]string{paid}, []string{"", first}, "7=3.00", []string{"1 insert 10 window"}},
		"an order's tombstone takes its revenue":      {[]string{paid, ""}, []string{first}, "", []string{"1 insert 10 missing"}},
		"a flagged order takes its revenue":           {[]string{paid, with(paid, `"__deleted":true`)}, []string{first}, "", []string{"1 insert 10 missing"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, topologytest.Options{})
			r.send(orderInput, `{"oid":10}`, c.orders...)
			for _, value := range c.lines {
				r.send(lineInput, `{"id":1}`, value)
				r.Run()
				r.Restart()
			}
			got := r.drained()
			got.expect(t, c.revenue, c.want...)
			got.expectDead(t)
		})
	}
}

func TestLookupNeverOverridesAChangeThatWasSeen(t *testing.T) {
	paid, refunded := orderRow(10, at(0), 1), orderRow(10, at(0), 2)
	for name, c := range map[string]struct{ stored, change, revenue string }{
		"refund":    {paid, orderEvent("update", refunded), ""},
		"delete":    {paid, orderEvent("delete", paid), ""},
		"tombstone": {paid, "", ""},
		"payment":   {orderRow(10, at(0), 0), orderEvent("update", paid), "7=3.00"},
		"none":      {paid, maxwell("shop.other", "insert", paid), "7=3.00"},
	} {
		for _, changeFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/change first ", changeFirst), func(t *testing.T) {
				r := newRig(t, topologytest.Options{})
				r.database.Apply(nil, []byte(c.stored))
				change := func() { r.send(orderInput, `{"oid":10}`, c.change) }
				lookup := func() { r.send(lineInput, "", lineEvent("insert", lineRow(1, 10, 7, "1.50", "null"))) }
				if !changeFirst {
					change, lookup = lookup, change
				}
				change()
				r.Drain()
				lookup()
				r.drained().expect(t, c.revenue, "1 insert 10 lookup late")
			})
		}
	}
}

func TestMissHoldsBackOnlyItsOwnOrderAndIsTriedAgain(t *testing.T) {
	r := newRig(t, topologytest.Options{Partitions: 1})
	r.database.Apply(nil, []byte(orderRow(11, at(0), 1)))
	for id := range 3 {
		r.send(lineInput, "", lineEvent("insert", lineRow(id, 10+id, 7, "1.50", "null")))
	}
	r.Advance(2 * time.Second)
	r.outputs().expect(t, "7=3.00", "1 insert 11 lookup late")
	r.database.Apply(nil, []byte(orderRow(10, at(0), 1)))
	r.Advance(lookupPatience)
	r.outputs().expect(t, "7=6.00", "0 insert 10 lookup late", "1 insert 11 lookup late", "2 insert 12 missing late")
}

func TestHourLongOutageIsNeverAMiss(t *testing.T) {
	r := newRig(t, topologytest.Options{})
	r.database.Apply(nil, []byte(orderRow(10, at(0), 1)))
	r.down.Store(true)
	r.send(lineInput, "", lineEvent("insert", lineRow(1, 10, 7, "1.50", at(0))), lineEvent("insert", lineRow(2, 11, 8, "1.00", at(0))))
	r.send(orderInput, "", orderEvent("insert", orderRow(11, at(0), 1)))
	r.Advance(time.Hour)
	r.outputs().expect(t, "8=2.00", "2 insert 11 window")
	r.down.Store(false)
	r.Advance(time.Minute)
	r.outputs().expect(t, "7=3.00 8=2.00", "1 insert 10 lookup", "2 insert 11 window")
}

func TestSecondDatabaseIsStillRefusedAfterARestart(t *testing.T) {
	r := newRig(t, topologytest.Options{})
	r.send(orderInput, "", orderEvent("insert", orderRow(10, at(0), 0)))
	r.Run()
	r.Restart()
	r.send(orderInput, "", maxwell("staging.ordermain", "insert", orderRow(10, at(0), 1)))
	r.send(lineInput, "", lineEvent("insert", lineRow(1, 10, 7, "1.50", at(0))))
	got := r.drained()
	got.expect(t, "", "1 insert 10 window")
	got.expectDead(t, "two databases, shop and staging")
}

package main

import (
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

const orderInput, lineInput = "ordermain", "orderdetail"

var (
	joinedTopic  = topology.NewTopic("orderjoin.joined", codec.Text[orderID](), codec.JSON[joinedLine]())
	lateTopic    = topology.NewTopic("orderjoin.late", codec.Text[orderID](), codec.JSON[lateLine]())
	revenueTopic = topology.NewTopic("orderjoin.revenue", codec.Text[categoryID](), codec.JSON[revenue]()).Compacted()
)

// A shop is everything that the topology depends on.
type shop struct {
	orders        cdc.Table[order]
	lines         cdc.Table[line]
	window, delay time.Duration
	paid          paidStatuses
	findOrders    topology.Lookup[orderID, order]
	// The scanners are nil without a backfill, which leaves the topology the same.
	scanOrders topology.Scanner[order]
	scanLines  topology.Scanner[line]
	// patience is how long an order that is not found is looked for.
	patience time.Duration
}

func (s shop) declare(b *topology.Builder) {
	orderEvents := cdc.Read(b, orderInput, "order-rows", s.orders).EventTime(orderTime, s.delay, topology.UndatedIsLate)
	lineEvents := cdc.Read(b, lineInput, "line-rows", s.lines).EventTime(lineTime, s.delay, topology.UndatedIsLate)
	orders := orderEvents.FlatMap(orderVersions).KeyBy("orders", orderVersion.key)
	lines := lineEvents.FlatMap(lineChanges).KeyBy("lines", lineChange.key)

	// A line that finds no order in its window goes round by the late topic and the database.
	matched, unmatched, lateLines, lateOrders := processors.JoinNewest(
		lines.Filter(isShown), orders, "join", processors.Tumbling(s.window), orderVersion.deleted)
	matched.Map(joinedInWindow).To(joinedTopic)
	unmatched.Map(lateBecause(processors.ReasonUnmatched)).To(lateTopic)
	lateLines.Map(lateBecause(processors.ReasonLate)).To(lateTopic)
	lateOrders.Discard()

	late := topology.Read(b, lateTopic).RemoveHeaders(processors.LateHeaders()...)
	resolved := processors.Lookup(late, "enrich", s.findOrders, s.patience)
	resolved.Map(joinedByLookup).To(joinedTopic)

	// Revenue is fed before the window, so lateness plays no part in it.
	b.Pin("--paid-status", s.paid.String())
	facts := lines.Map(lineFact).Merge(
		orders.Map(s.paid.ofChange),
		resolved.FlatMap(s.paid.ofLookup).Repartition("found-orders"),
		s.history(b, lineEvents),
	)
	differences := processors.Process(facts, "ledger", ledger).Rekey(revenue.category)
	processors.Total(differences, "revenue", revenue.plus).To(revenueTopic)
}

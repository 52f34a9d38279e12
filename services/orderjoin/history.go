package main

import (
	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// history returns the facts that scans of both tables add to the change events.
//
// The ledger knows lines by order, and there a change beats a scanned row. That is not enough for
// a change that does not say which order its line had before, such as a bare row or its tombstone.
// Those meet the scanned rows by line id, and take them back.
func (s shop) history(b *topology.Builder, lineEvents topology.Stream[struct{}, cdc.Change[line]]) topology.Stream[orderID, fact] {
	paidOrders := processors.Scan(b, "order-scan", s.scanOrders).FlatMap(s.paid.ofScan)
	sightings := processors.Scan(b, "line-scan", s.scanLines).FlatMap(scannedLine).KeyBy("scanned-lines", sighting.line).
		Merge(lineEvents.FlatMap(blindChange).KeyBy("changed-lines", sighting.line))
	seeds := processors.Process(sightings, "line-history", reconcile).KeyBy("line-seeds", seed.key).
		Merge(paidOrders.KeyBy("order-seeds", seed.key))
	return seeds.Map(func(_ orderID, s seed) fact { return s.Fact })
}

// A seed is a fact from a scan, on its way to its order.
type seed struct {
	Order orderID
	Fact  fact
}

func (s seed) key() orderID { return s.Order }

// ofScan leaves out unpaid orders, since an unknown order counts as unpaid.
func (p paidStatuses) ofScan(_ struct{}, o order, emit func(seed)) error {
	if p.has(o) {
		emit(seed{o.key(), fact{Authority: scanned, Paid: true}})
	}
	return nil
}

// A sighting is a scanned line or, without an Order, a change that overrides any scan of it.
type sighting seed

func (s sighting) line() cdc.ID { return s.Fact.LineID }

func scannedLine(_ struct{}, l line, emit func(sighting)) error {
	if worth := l.worth(); worth.Valid && l.OrderID.Valid {
		emit(sighting{l.OrderID, fact{LineID: l.ID, Worth: worth, Scanned: true}})
	}
	return nil
}

func blindChange(_ struct{}, c cdc.Change[line], emit func(sighting)) error {
	if c.Blind {
		emit(sighting{Fact: fact{LineID: c.Row.ID}})
	}
	return nil
}

// reconcile passes a scanned line on unless a blind change came first, and takes it back if one
// comes later.
func reconcile(k *processors.Keyed[cdc.ID, seed]) processors.Handlers[sighting] {
	// seededIn is the order that has the scanned line, or NULL once a change has been seen.
	seededIn := k.NewValue[orderID]("order")
	return processors.Handlers[sighting]{OnRecord: func(s sighting) error {
		earlier, seen := seededIn.Get()
		switch {
		case s.Order.Valid && seen:
			return nil
		case s.Order.Valid:
			k.Emit(seed(s))
		case earlier.Valid:
			k.Emit(seed{earlier, fact{LineID: k.Key(), Scanned: true}})
		}
		seededIn.Set(s.Order)
		return nil
	}}
}

package processors

import (
	"iter"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// An agenda is a table of things to do, in time order, that knows cheaply when the next is due.
type agenda[T, V any] struct {
	table changelog.OrderedTable[scheduled[T], V]
	// notBefore is at most the time of the first entry. Only first raises it, and that runs
	// with no record in hand, so no rollback can bring back an earlier entry.
	notBefore int64
}

type scheduled[T any] struct {
	At   int64
	What T
}

func newAgenda[T, V any](log *changelog.Log, name string) agenda[T, V] {
	return agenda[T, V]{changelog.NewOrderedTable[scheduled[T], V](log, name), topology.NoTime}
}

func (a *agenda[T, V]) put(at int64, what T, value V) {
	a.table.Put(scheduled[T]{at, what}, value)
	a.notBefore = min(a.notBefore, at)
}

func (a *agenda[T, V]) remove(at int64, what T) { a.table.Delete(scheduled[T]{at, what}) }

// first returns the earliest entry, if it is due by limit.
func (a *agenda[T, V]) first(limit int64) (entry scheduled[T], value V, due bool) {
	if a.notBefore > limit || a.notBefore == topology.Never {
		return entry, value, false
	}
	for entry, value = range a.table.All() {
		a.notBefore = entry.At
		return entry, value, entry.At <= limit
	}
	a.notBefore = topology.Never
	return entry, value, false
}

// earliest returns the time of the first entry, or Never.
func (a *agenda[T, V]) earliest() int64 {
	a.first(topology.Never)
	return a.notBefore
}

// A place orders the records that wait for the same time.
type place struct {
	// AfterTimers is for late records, which follow the results of their window.
	AfterTimers bool
	Origin      topology.Origin
	Arrival     uint64
}

// A timeline runs one task's timers, expiries and waiting records in event-time order. That
// order follows from the input alone, however it was fetched. T says what a timer is for.
type timeline[T, K, V any] struct {
	ctx *topology.Context
	// Timers emit results, so idleness and drains bring them due. Expiries only free state,
	// and never move time.
	timers, expiries agenda[T, struct{}]
	waiting          agenda[place, topology.Record[K, V]]
	onTimer          func(T)
	onExpiry         func(T)
	onTurn           func(r *topology.Record[K, V], afterTimers bool)
	// drainTo returns how far a drain takes time. Timers beyond that, which come from wrongly
	// dated records, fire without moving it.
	drainTo func(greatest int64) int64
	// lag is how far before a timer its results may be dated.
	lag int64

	// now is how far time has come. It is stored, and never goes back.
	now      int64
	nowTable *changelog.Table[struct{}, int64]
	arrivals *changelog.Table[struct{}, uint64]
	arrival  uint64
}

func newTimeline[T, K, V any](ctx *topology.Context) *timeline[T, K, V] {
	log := ctx.State()
	t := &timeline[T, K, V]{
		ctx: ctx, now: topology.NoTime, lag: 1,
		timers: newAgenda[T, struct{}](log, ".due"), expiries: newAgenda[T, struct{}](log, ".expiries"),
		waiting:  newAgenda[place, topology.Record[K, V]](log, ".waiting"),
		nowTable: changelog.NewTable[struct{}, int64](log, ".now"), arrivals: changelog.NewTable[struct{}, uint64](log, ".arrival"),
	}
	ctx.OnStart(t.load)
	ctx.OnAdvance(t.advance)
	return t
}

// nextArrival numbers records, which orders the rows of one message.
func (t *timeline[T, K, V]) nextArrival() uint64 {
	t.arrival++
	return t.arrival
}

// wait has onTurn called for a record once time reaches at.
func (t *timeline[T, K, V]) wait(r *topology.Record[K, V], at int64, afterTimers bool) {
	t.waiting.put(at, place{afterTimers, r.Origin, t.nextArrival()}, *r)
}

func (t *timeline[T, K, V]) load() {
	if now, found := t.nowTable.Get(struct{}{}); found {
		t.now = now
	}
	t.arrival, _ = t.arrivals.Get(struct{}{})
}

func (t *timeline[T, K, V]) advance(p topology.Progress) topology.Standing {
	reached, due := max(t.now, p.Watermark), max(t.now, p.Horizon)
	ceiling := due
	if p.Drained {
		if p.Greatest != topology.NoTime {
			reached = max(reached, t.drainTo(p.Greatest))
		}
		due, ceiling = topology.Never, reached
	}
	for t.step(reached, due, ceiling) {
	}
	if t.arrival > 0 {
		t.arrivals.Put(struct{}{}, t.arrival)
	}
	if t.now != topology.NoTime {
		t.nowTable.Put(struct{}{}, t.now)
	}
	hold := topology.Never
	if at := t.timers.earliest(); at != topology.Never {
		hold = at - t.lag
	}
	if at := t.waiting.earliest(); at != topology.Never {
		hold = min(hold, at-1)
	}
	return topology.Standing{Reached: t.now, Hold: hold}
}

// step does the next thing that is due, and reports whether to go on.
func (t *timeline[T, K, V]) step(reached, due, ceiling int64) bool {
	turn, record, hasTurn := t.waiting.first(due)
	if hasTurn {
		due = turn.At
		if !turn.What.AfterTimers {
			due--
		}
		reached = min(due, ceiling)
	}
	timer, _, hasTimer := t.timers.first(due)
	if hasTimer {
		reached = min(timer.At, ceiling)
	}
	// An expiry follows the timers of its time, which may still read what it frees.
	expired := max(t.now, reached)
	if hasTimer {
		expired = min(expired, timer.At-1)
	}
	expiry, _, hasExpiry := t.expiries.first(expired)
	if (hasExpiry || hasTimer || hasTurn) && t.ctx.Yield() {
		return false
	}
	if hasExpiry {
		t.now = max(t.now, expiry.At)
		t.expiries.table.Delete(expiry)
		t.onExpiry(expiry.What)
		return true
	}
	t.now = max(t.now, reached)
	switch {
	case hasTimer:
		t.timers.table.Delete(timer)
		t.onTimer(timer.What)
	case hasTurn:
		t.waiting.table.Delete(turn)
		r := record
		t.onTurn(&r, turn.What.AfterTimers)
	}
	return hasTimer || hasTurn
}

// A rowKey puts each key's stored records in event-time order.
type rowKey[K any] struct {
	Key     K
	Time    int64
	Origin  topology.Origin
	Arrival uint64
}

// rowsAt returns a key that is below all records of a time.
func rowsAt[K any](key K, at int64) rowKey[K] {
	return rowKey[K]{Key: key, Time: at, Origin: topology.Origin{Partition: -1}}
}

// rowsBefore yields one key's rows, from a place up to a time.
func rowsBefore[K comparable, V any](rows changelog.OrderedTable[rowKey[K], V], from rowKey[K], end int64) iter.Seq2[rowKey[K], V] {
	return func(yield func(rowKey[K], V) bool) {
		for at, value := range rows.From(from) {
			if at.Key != from.Key || at.Time >= end || !yield(at, value) {
				return
			}
		}
	}
}

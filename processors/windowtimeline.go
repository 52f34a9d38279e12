package processors

import (
	"iter"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A timeline runs one task's timers, expiries and waiting records in event-time order. That
// order follows from the input alone, however it was fetched. T says what a timer is for.
//
// Nothing is ever cancelled, so a timer or an expiry may be a repeat, or outlive what it was for.
type timeline[T, K, V any] struct {
	ctx *topology.Context
	// Timers emit results, so idleness and drains bring them due. Expiries only free state,
	// and never move time.
	timers, expiries  *timeQueue[T]
	onTimer, onExpiry func(at int64, what T)
	// inForce reports whether a timer still has something to emit. If not, it moves no time either.
	inForce func(at int64, what T) bool

	// A late record follows the timers of its time, which give its window's results. A waiting one
	// follows those, once time has passed it.
	late, waiting  *timeQueue[topology.Record[K, V]]
	onLate, onTurn func(*topology.Record[K, V])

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
		timers: newKeyQueue[T](ctx, ".due"), expiries: newKeyQueue[T](ctx, ".expiries"),
		late: newRecordQueue[K, V](ctx, ".late", nil), waiting: newRecordQueue[K, V](ctx, ".waiting", nil),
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

func (t *timeline[T, K, V]) load() {
	if now, found := t.nowTable.Get(struct{}{}); found {
		t.now = now
	}
	t.arrival, _ = t.arrivals.Get(struct{}{})
	t.timers.load()
	t.expiries.load()
	t.late.load()
	t.waiting.load()
}

func (t *timeline[T, K, V]) save() {
	if t.now != topology.NoTime {
		t.nowTable.Put(struct{}{}, t.now)
	}
	if t.arrival > 0 {
		t.arrivals.Put(struct{}{}, t.arrival)
	}
	t.timers.save()
	t.expiries.save()
	t.late.save()
	t.waiting.save()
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
	if t.lag > 1 && !p.Drained {
		t.passSpentTimers(due + t.lag - 1)
	}
	hold := min(t.waiting.next(topology.NoTime), justBefore(t.late.next(topology.NoTime)))
	if at := t.timers.next(topology.NoTime); at != topology.Never {
		hold = min(hold, at-t.lag)
	}
	t.save()
	return topology.Standing{Reached: t.now, Hold: hold}
}

// passSpentTimers runs ahead of time the first timers that have nothing to emit, since they
// would hold time back.
func (t *timeline[T, K, V]) passSpentTimers(limit int64) {
	for {
		at, due := dueBy(t.timers, limit)
		if !due || t.inForce(at, *t.timers.peek()) || t.ctx.Yield() {
			return
		}
		t.onTimer(at, *t.timers.take())
	}
}

// dueBy returns a queue's earliest turn, and whether that is at or before a time.
func dueBy[T any](q *timeQueue[T], limit int64) (at int64, due bool) {
	if limit != topology.Never {
		limit++
	}
	at = q.next(limit)
	return at, at < limit
}

// step does the next thing that is due, and reports whether to go on.
func (t *timeline[T, K, V]) step(reached, due, ceiling int64) bool {
	certain := reached
	turn := t.waiting.next(due)
	hasTurn := turn < due
	lateAt, hasLate := dueBy(t.late, min(due, turn))
	if hasLate || hasTurn {
		due = min(lateAt, turn)
		reached = min(due, ceiling)
	}
	timerAt, hasTimer := dueBy(t.timers, due)
	// An expiry follows the timers of its time, which may still read what it frees.
	expired := max(t.now, reached)
	if hasTimer {
		if reached = min(timerAt, ceiling); reached > certain && !t.inForce(timerAt, *t.timers.peek()) {
			reached = t.now
		}
		expired = min(max(t.now, reached), timerAt-1)
	}
	expiryAt, hasExpiry := dueBy(t.expiries, expired)
	if (hasExpiry || hasTimer || hasLate || hasTurn) && t.ctx.Yield() {
		return false
	}
	if hasExpiry {
		t.now = max(t.now, expiryAt)
		t.onExpiry(expiryAt, *t.expiries.take())
		return true
	}
	t.now = max(t.now, reached)
	switch {
	case hasTimer:
		t.onTimer(timerAt, *t.timers.take())
	case hasLate:
		t.onLate(t.late.take())
	case hasTurn:
		t.onTurn(t.waiting.take())
	}
	return hasTimer || hasLate || hasTurn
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

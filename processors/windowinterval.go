package processors

import (
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// IntervalJoin pairs each left record with every right record of its key whose time is from
// lower to upper after its own, both included. Either bound may be negative. A pair comes as
// soon as both records have, and takes the later of their times. A record that is behind its
// watermark is late, and one that never finds a match is counted as filtered.
//
// It keeps state, and repartitions inputs that are not partitioned yet.
func IntervalJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, lower, upper time.Duration,
) (results topology.Stream[K, Joined[L, R]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return intervalJoin("IntervalJoin", name, left, right, lower, upper, outerSides{}, asJoined[L, R])
}

// IntervalLeftJoin is [IntervalJoin], and also emits each left record that has no match,
// under its own time, once none can arrive. It keeps state, and repartitions inputs that are
// not partitioned yet.
func IntervalLeftJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, lower, upper time.Duration,
) (results topology.Stream[K, Joined[L, R]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return intervalJoin("IntervalLeftJoin", name, left, right, lower, upper, outerSides{left: true}, asJoined[L, R])
}

// IntervalRightJoin is [IntervalJoin], and also emits each right record that has no match,
// under its own time, once none can arrive. It keeps state, and repartitions inputs that are
// not partitioned yet.
func IntervalRightJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, lower, upper time.Duration,
) (results topology.Stream[K, Paired[L, R]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return intervalJoin("IntervalRightJoin", name, left, right, lower, upper, outerSides{right: true}, pairAsIs[L, R])
}

// IntervalFullJoin is [IntervalJoin], and also emits each record that has no match,
// under its own time, once none can arrive. It keeps state, and repartitions inputs that are
// not partitioned yet.
func IntervalFullJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, lower, upper time.Duration,
) (results topology.Stream[K, Paired[L, R]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return intervalJoin("IntervalFullJoin", name, left, right, lower, upper, outerSides{true, true}, pairAsIs[L, R])
}

func intervalJoin[K comparable, L, R, Out any](
	kind, name string, left topology.Stream[K, L], right topology.Stream[K, R], lower, upper time.Duration, outer outerSides, shape func(Paired[L, R]) Out,
) (topology.Stream[K, Out], topology.Stream[K, L], topology.Stream[K, R]) {
	left, right = left.Partitioned(name+"-left"), right.Partitioned(name+"-right")
	o := topology.NewOperator(left.Builder(), topology.Spec{
		Kind: kind, Name: name, Settings: []string{topology.Setting("lower", lower), topology.Setting("upper", upper)},
		Stateful: true, UsesTime: true, KeepsKeys: true,
	})
	o.Require(lower <= upper, "lower is %v, which is above upper, %v", lower, upper)
	requireMilliseconds(o, "lower", lower)
	requireMilliseconds(o, "upper", upper)
	o.Check(codec.Check(topology.RecordCodec[K, L]()))
	o.Check(codec.Check(topology.RecordCodec[K, R]()))
	leftIn, rightIn := o.AddInput(left), o.AddInput(right)
	out := o.AddOutput[K, Out]("results")
	lateLeft, lateRight := o.AddOutput[K, L]("late left records"), o.AddOutput[K, R]("late right records")
	o.OnOpen(func(ctx *topology.Context) {
		line, emitter := newTimeline[intervalTimer[K], K, struct{}](ctx), out.Open(ctx)
		l := &intervalSide[K, L]{
			line: line, isLeft: true, outer: outer.left, from: lower.Milliseconds(), to: upper.Milliseconds(),
			rows: changelog.NewOrderedTable[rowKey[K], intervalRow[L]](ctx.State(), "left"), lateOut: lateLeft.Open(ctx),
		}
		r := &intervalSide[K, R]{
			line: line, outer: outer.right, from: -l.to, to: -l.from,
			rows: changelog.NewOrderedTable[rowKey[K], intervalRow[R]](ctx.State(), "right"), lateOut: lateRight.Open(ctx),
		}
		var result topology.Record[K, Out]
		emit := func(p Paired[L, R], at int64, of rowKey[K], headers []topology.Header) {
			result.Key, result.Value, result.Meta = of.Key, shape(p), topology.Meta{Time: at, Watermark: at, Origin: of.Origin, Headers: headers}
			forwardAlone(ctx, emitter, &result)
		}
		leftIn.Open(ctx, probe(l, r, func(at int64, of rowKey[K], left intervalRow[L], _ rowKey[K], right intervalRow[R]) {
			emit(Paired[L, R]{left.Value, right.Value, true, true}, at, of, left.Headers)
		}))
		rightIn.Open(ctx, probe(r, l, func(at int64, _ rowKey[K], right intervalRow[R], of rowKey[K], left intervalRow[L]) {
			emit(Paired[L, R]{left.Value, right.Value, true, true}, at, of, left.Headers)
		}))
		l.emitAlone = func(of rowKey[K], row intervalRow[L]) {
			emit(Paired[L, R]{Left: row.Value, HasLeft: true}, of.Time, of, row.Headers)
		}
		r.emitAlone = func(of rowKey[K], row intervalRow[R]) {
			emit(Paired[L, R]{Right: row.Value, HasRight: true}, of.Time, of, row.Headers)
		}
		sideOf := func(t intervalTimer[K]) intervalRows[K] {
			if t.IsLeft {
				return l
			}
			return r
		}
		line.inForce = func(_ int64, t intervalTimer[K]) bool { return sideOf(t).isUnmatched(t.Row) }
		line.onTimer = func(_ int64, t intervalTimer[K]) { sideOf(t).giveUp(t.Row) }
		line.onExpiry = func(_ int64, t intervalTimer[K]) { sideOf(t).expire(t.Row) }
		if outer.left {
			line.lag = l.life()
		}
		if outer.right {
			line.lag = max(line.lag, r.life())
		}
		line.drainTo = func(greatest int64) int64 { return greatest + line.lag }
	})
	return out.Stream(), lateLeft.Stream(), lateRight.Stream()
}

type intervalTimer[K any] struct {
	IsLeft bool
	Row    rowKey[K]
}

type intervalRow[V any] struct {
	Value   V
	Headers []topology.Header
	Matched bool
}

// intervalRows is an intervalSide of either type.
type intervalRows[K any] interface {
	isUnmatched(rowKey[K]) bool
	giveUp(rowKey[K])
	expire(rowKey[K])
}

// An intervalSide keeps one input's records while they can be matched. Each has a timer while it
// may yet be emitted unmatched, and an expiry otherwise.
type intervalSide[K comparable, V any] struct {
	line          *timeline[intervalTimer[K], K, struct{}]
	isLeft, outer bool
	from, to      int64 // where a record's matches lie, counted from its time
	rows          changelog.OrderedTable[rowKey[K], intervalRow[V]]
	lateOut       *topology.Emitter[K, V]
	emitAlone     func(rowKey[K], intervalRow[V])
}

// life is how long after a record's time any match for it would be late.
func (s *intervalSide[K, V]) life() int64 { return max(s.to, 0) + 1 }

func (s *intervalSide[K, V]) schedule(at rowKey[K], matched bool) {
	queue := s.line.expiries
	if s.outer && !matched {
		queue = s.line.timers
	}
	queue.put(at.Time+s.life(), intervalTimer[K]{s.isLeft, at})
}

func (s *intervalSide[K, V]) isUnmatched(at rowKey[K]) bool {
	row, found := s.rows.Get(at)
	return found && !row.Matched
}

func (s *intervalSide[K, V]) giveUp(at rowKey[K]) {
	if row, found := s.rows.Get(at); found && !row.Matched {
		s.rows.Delete(at)
		s.emitAlone(at, row)
	}
}

func (s *intervalSide[K, V]) expire(at rowKey[K]) {
	if !s.outer && s.isUnmatched(at) {
		s.line.ctx.CountFiltered()
	}
	s.rows.Delete(at)
}

// probe returns the handler of one side's records.
func probe[K comparable, V, W any](
	own *intervalSide[K, V], other *intervalSide[K, W], pair func(int64, rowKey[K], intervalRow[V], rowKey[K], intervalRow[W]),
) func(*topology.Record[K, V]) error {
	line := own.line
	return func(r *topology.Record[K, V]) error {
		if r.Time == topology.NoTime {
			emitWindowless(line.ctx, own.lateOut, r, 0)
			return nil
		}
		if r.Time < max(r.Watermark, line.now) {
			emitLate(line.ctx, own.lateOut, r, Window{r.Time, r.Time + 1}, ReasonLate)
			return nil
		}
		at, row := rowKey[K]{r.Key, r.Time, r.Origin, line.nextArrival()}, intervalRow[V]{Value: r.Value, Headers: r.Headers}
		for matchAt, match := range rowsBefore(other.rows, rowsAt(r.Key, r.Time+own.from), r.Time+own.to+1) {
			if row.Matched = true; !match.Matched {
				match.Matched = true
				if other.rows.Put(matchAt, match); other.outer {
					other.schedule(matchAt, true)
				}
			}
			pair(max(at.Time, matchAt.Time), at, row, matchAt, match)
		}
		own.rows.Put(at, row)
		own.schedule(at, row.Matched)
		return nil
	}
}

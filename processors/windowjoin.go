package processors

import (
	"github.com/millrace-go/millrace/topology"
)

// Joined is a left value with its match. Right is zero unless Matched.
type Joined[L, R any] struct {
	Left    L
	Right   R
	Matched bool
}

// Paired is a result of a right or full join. A side is zero unless the result has it.
type Paired[L, R any] struct {
	Left              L
	Right             R
	HasLeft, HasRight bool
}

// Matched reports whether the result has both sides.
func (p Paired[L, R]) Matched() bool { return p.HasLeft && p.HasRight }

func asJoined[L, R any](p Paired[L, R]) Joined[L, R] {
	return Joined[L, R]{p.Left, p.Right, p.HasRight}
}
func pairAsIs[L, R any](p Paired[L, R]) Paired[L, R] { return p }

// outerSides says whose unmatched records a join emits.
type outerSides struct{ left, right bool }

// Join pairs each left record with every right record of its key and window, which must
// be tumbling or hopping. Results come when the window closes, and late records follow
// them. A record without a match is counted as filtered.
//
// Records on either side of a window's edge do not meet, however close they are: in
// windows of 5s, 4.999s does not meet 5.001s. To join by distance, use [IntervalJoin].
//
// It keeps state, and repartitions inputs that are not partitioned yet.
func Join[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (results topology.Stream[K, Windowed[Joined[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return windowJoin("Join", name, left, right, windows, outerSides{}, asJoined[L, R])
}

// LeftJoin is [Join], and also emits each left record that has no match, once its window
// has closed. It keeps state, and repartitions inputs that are not partitioned yet.
func LeftJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (results topology.Stream[K, Windowed[Joined[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return windowJoin("LeftJoin", name, left, right, windows, outerSides{left: true}, asJoined[L, R])
}

// RightJoin is [Join], and also emits each right record that has no match, once its window
// has closed. It keeps state, and repartitions inputs that are not partitioned yet.
func RightJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (results topology.Stream[K, Windowed[Paired[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return windowJoin("RightJoin", name, left, right, windows, outerSides{right: true}, pairAsIs[L, R])
}

// FullJoin is [Join], and also emits each record that has no match, once its window has
// closed. It keeps state, and repartitions inputs that are not partitioned yet.
func FullJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (results topology.Stream[K, Windowed[Paired[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	return windowJoin("FullJoin", name, left, right, windows, outerSides{true, true}, pairAsIs[L, R])
}

func windowJoin[K comparable, L, R, Out any](
	kind, name string, left topology.Stream[K, L], right topology.Stream[K, R], windows Windows, outer outerSides, shape func(Paired[L, R]) Out,
) (results topology.Stream[K, Windowed[Out]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	pair := newWindowedPair(kind, name, left, right, windows)
	out := pair.AddOutput[K, Windowed[Out]]("results")
	lateLeft, lateRight = pair.run(func(ctx *topology.Context) groupEmitter[K, L, R] {
		emitter := out.Open(ctx)
		return func(g *group[K, L, R], step int) bool {
			p := Paired[L, R]{HasLeft: len(g.lefts) > 0, HasRight: len(g.rights) > 0}
			columns := max(len(g.rights), 1)
			var meta topology.Meta
			if p.HasRight {
				r := g.rights[step%columns]
				p.Right, meta = r.Value, g.window.resultMeta(&r.Meta)
			}
			if p.HasLeft {
				l := g.lefts[step/columns]
				p.Left, meta = l.Value, g.window.resultMeta(&l.Meta)
			}
			if (p.HasLeft || outer.right) && (p.HasRight || outer.left) {
				emitter.Emit(g.key, Windowed[Out]{Window: g.window, Value: shape(p)}, &meta)
			} else {
				ctx.CountFiltered()
			}
			return step+1 < max(len(g.lefts), 1)*columns
		}
	})
	return out.Stream(), lateLeft, lateRight
}

// Grouped is what two streams hold for one key and window, each in event-time order. One
// side may be empty.
type Grouped[L, R any] struct {
	Lefts  []L
	Rights []R
}

// CoGroup emits both streams' values for each key and window together, when the window
// closes; Map or FlatMap then makes of them what no join does. Windows and late records
// are as for [Join]. It keeps state, and repartitions inputs that are not partitioned yet.
func CoGroup[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (groups topology.Stream[K, Windowed[Grouped[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	pair := newWindowedPair("CoGroup", name, left, right, windows)
	out := pair.AddOutput[K, Windowed[Grouped[L, R]]]("results")
	lateLeft, lateRight = pair.run(func(ctx *topology.Context) groupEmitter[K, L, R] {
		emitter := out.Open(ctx)
		return func(g *group[K, L, R], _ int) bool {
			var meta topology.Meta
			if len(g.lefts) > 0 {
				meta = g.window.summaryMeta(g.lefts[0].Origin)
			} else {
				meta = g.window.summaryMeta(g.rights[0].Origin)
			}
			emitter.Emit(g.key, Windowed[Grouped[L, R]]{Window: g.window, Value: Grouped[L, R]{valuesOf(g.lefts), valuesOf(g.rights)}}, &meta)
			return false
		}
	})
	return out.Stream(), lateLeft, lateRight
}

// JoinNewest joins events to versions of a row. Each left record is paired with one
// right record of its key and window: the one that came last in its source partition.
// If there is none, or deleted says that it is a deletion, the left record goes to
// unmatched, with the headers of a late record. deleted may be nil.
//
// Results come when the window closes, and late records follow them. It keeps state, and
// repartitions inputs that are not partitioned yet.
func JoinNewest[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows, deleted func(R) bool,
) (matched topology.Stream[K, Joined[L, R]], unmatched, lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	pair := newWindowedPair("JoinNewest", name, left, right, windows)
	matchedOut := pair.AddOutput[K, Joined[L, R]]("results")
	unmatchedOut := pair.AddOutput[K, L]("unmatched records")
	lateLeft, lateRight = pair.run(func(ctx *topology.Context) groupEmitter[K, L, R] {
		emitMatched, emitUnmatched := matchedOut.Open(ctx), unmatchedOut.Open(ctx)
		var newest *topology.Record[K, R]
		var newestOf struct {
			key    K
			window Window
		}
		return func(g *group[K, L, R], step int) bool {
			if len(g.lefts) == 0 {
				return false
			}
			if newestOf.key != g.key || newestOf.window != g.window {
				newest, newestOf.key, newestOf.window = newestVersion(g.rights), g.key, g.window
			}
			l := g.lefts[step]
			ctx.Attempt(l, func() error {
				if newest == nil || deleted != nil && deleted(newest.Value) {
					emitLate(ctx, emitUnmatched, l, g.window, ReasonUnmatched)
					return nil
				}
				meta := g.window.resultMeta(&l.Meta)
				emitMatched.Emit(g.key, Joined[L, R]{l.Value, newest.Value, true}, &meta)
				return nil
			})
			return step+1 < len(g.lefts)
		}
	})
	return matchedOut.Stream(), unmatchedOut.Stream(), lateLeft, lateRight
}

// newestVersion takes records in event-time order. Within one partition the offset
// decides instead, because an update may move a row's time back.
func newestVersion[K, R any](versions []*topology.Record[K, R]) (newest *topology.Record[K, R]) {
	for _, r := range versions {
		if newest == nil || r.Origin.Partition != newest.Origin.Partition || r.Origin.Offset >= newest.Origin.Offset {
			newest = r
		}
	}
	return newest
}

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

// LeftJoin pairs each left record with every right record of its key and window, or
// emits it once, unmatched, if there is none. Results come when the window closes, and
// late records follow them. Records that lie close together on either side of a window's
// edge do not meet. It keeps state, and repartitions inputs that are not partitioned yet.
func LeftJoin[K comparable, L, R any](
	left topology.Stream[K, L], right topology.Stream[K, R], name string, windows Windows,
) (results topology.Stream[K, Windowed[Joined[L, R]]], lateLeft topology.Stream[K, L], lateRight topology.Stream[K, R]) {
	pair := newWindowedPair("LeftJoin", name, left, right, windows)
	out := topology.AddOutput[K, Windowed[Joined[L, R]]](pair.Operator, "results")
	lateLeft, lateRight = pair.run(func(ctx *topology.Context) groupEmitter[K, L, R] {
		emitter := out.Open(ctx)
		return func(g *group[K, L, R], step int) bool {
			if len(g.lefts) == 0 {
				return false
			}
			matches := max(len(g.rights), 1)
			l := g.lefts[step/matches]
			joined := Joined[L, R]{Left: l.Value, Matched: len(g.rights) > 0}
			if joined.Matched {
				joined.Right = g.rights[step%matches].Value
			}
			meta := g.window.resultMeta(&l.Meta)
			emitter.Emit(g.key, Windowed[Joined[L, R]]{g.window, joined}, &meta)
			return step+1 < len(g.lefts)*matches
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
	matchedOut := topology.AddOutput[K, Joined[L, R]](pair.Operator, "results")
	unmatchedOut := topology.AddOutput[K, L](pair.Operator, "unmatched records")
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
			topology.Attempt(ctx, l, func() error {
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

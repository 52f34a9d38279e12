package processors

import (
	"errors"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// Count counts each key's records in each window. Records that come too late for their
// window go to the second stream, after that window's result.
//
// It keeps state, and repartitions a stream that is not partitioned yet. In tumbling and
// hopping windows that give one result, it counts before it repartitions.
func Count[K comparable, V any](stream topology.Stream[K, V], name string, windows Windows) (counts topology.Stream[K, Windowed[int64]], late topology.Stream[K, V]) {
	return foldWindows(stream, "Count", name, windows, true, windowFold[V, int64]{
		add:   func(count int64, _ bool, _ V) int64 { return count + 1 },
		merge: func(a, b int64) int64 { return a + b },
	})
}

// WindowTotal is [WindowAggregate] for amounts that merge exactly, in any order and grouping:
// integers and decimals under addition, minima and maxima, but not floats under addition. It
// keeps one total for a window instead of its records. merge must not change what its
// arguments point to. It keeps state and repartitions as [Count] does.
func WindowTotal[K comparable, V, A any](
	stream topology.Stream[K, V], name string, windows Windows, amountOf func(V) A, merge func(A, A) A,
) (totals topology.Stream[K, Windowed[A]], late topology.Stream[K, V]) {
	add := func(total A, exists bool, value V) A {
		if !exists {
			return amountOf(value)
		}
		return merge(total, amountOf(value))
	}
	return foldWindows(stream, "WindowTotal", name, windows, amountOf != nil && merge != nil, windowFold[V, A]{add, merge})
}

// WindowReduce is [WindowAggregate] starting from the window's first value. It keeps state,
// and repartitions a stream that is not partitioned yet.
func WindowReduce[K comparable, V any](
	stream topology.Stream[K, V], name string, windows Windows, reduce func(V, V) V,
) (results topology.Stream[K, Windowed[V]], late topology.Stream[K, V]) {
	return foldWindows(stream, "WindowReduce", name, windows, reduce != nil, windowFold[V, V]{add: func(result V, exists bool, value V) V {
		if !exists {
			return value
		}
		return reduce(result, value)
	}})
}

// WindowAggregate folds each key's values in each window into a result, which starts as the
// zero value. It folds in event-time order, so a replay gives the same result whatever add
// does, and sessions need no function to merge them. Outside sessions, a record within allowed
// lateness is folded onto the result that was given. A record on which add panics is a dead
// letter, and the window goes on without it.
//
// It keeps each open window's records as state, which [WindowTotal] avoids, and repartitions
// a stream that is not partitioned yet.
func WindowAggregate[K comparable, V, A any](
	stream topology.Stream[K, V], name string, windows Windows, add func(A, V) A,
) (results topology.Stream[K, Windowed[A]], late topology.Stream[K, V]) {
	return foldWindows(stream, "WindowAggregate", name, windows, add != nil, windowFold[V, A]{add: func(result A, _ bool, value V) A { return add(result, value) }})
}

// A windowFold makes a result of a window's values.
type windowFold[V, A any] struct {
	add   func(result A, exists bool, value V) A
	merge func(A, A) A // nil if order matters
}

// attemptFold folds in one record, which fails alone.
func attemptFold[K, V, A any](ctx *topology.Context, fold windowFold[V, A], r *topology.Record[K, V], result *A, exists *bool) bool {
	return ctx.Attempt(r, func() error {
		*result, *exists = fold.add(*result, *exists, r.Value), true
		return nil
	})
}

func foldWindows[K comparable, V, A any](
	stream topology.Stream[K, V], kind, name string, windows Windows, hasFunction bool, fold windowFold[V, A],
) (topology.Stream[K, Windowed[A]], topology.Stream[K, V]) {
	o := windows.newOperator(stream.Builder(), kind, name)
	o.Require(hasFunction, "the function is nil")
	o.Check(codec.Check(topology.RecordCodec[K, V]()))
	o.Check(codec.Check(codec.Binary[A]()))
	var partials topology.Input[K, windowPartial[A]]
	var in topology.Input[K, V]
	combines := fold.merge != nil && windows.firesOnce()
	if combines {
		stream, _ = stream.BeforeRepartition()
		partials = o.AddInput(combineWindows(stream, windows, fold).Partitioned(name))
	} else {
		in = o.AddInput(stream.Partitioned(name))
	}
	out, late := o.AddOutput[K, Windowed[A]]("results"), o.AddOutput[K, V]("late records")
	o.OnOpen(func(ctx *topology.Context) {
		emitter, lateOut := out.Open(ctx), late.Open(ctx)
		var result topology.Record[K, Windowed[A]]
		emit := func(key K, value Windowed[A], meta topology.Meta) {
			result.Key, result.Value, result.Meta = key, value, meta
			forwardAlone(ctx, emitter, &result)
		}
		switch {
		case combines:
			partials.Open(ctx, openWindowTotals(ctx, windows, fold, emitter, lateOut).add)
		case windows.firesOnce() && windows.slide >= windows.size:
			b := openWindowBuffer(ctx, windows, foldGroups(ctx, fold, emitter))
			b.left.lateOut = lateOut
			in.Open(ctx, b.left.add)
		case windows.slidesOnce():
			in.Open(ctx, openSlidingQueues(ctx, windows, fold, emit, lateOut))
		default:
			w := openKeyedWindows(ctx, windows, fold, lateOut)
			w.emit = emit
			in.Open(ctx, w.add)
		}
	})
	return out.Stream(), late.Stream()
}

// forwardAlone sends a result that fails without the record in hand.
func forwardAlone[K, V any](ctx *topology.Context, out *topology.Emitter[K, V], r *topology.Record[K, V]) {
	ctx.Attempt(r, func() error {
		out.Forward(r)
		return nil
	})
}

func foldGroups[K comparable, V, A any](ctx *topology.Context, fold windowFold[V, A], out *topology.Emitter[K, Windowed[A]]) groupEmitter[K, V, struct{}] {
	return func(g *group[K, V, struct{}], _ int) bool {
		var result A
		var exists bool
		for _, r := range g.lefts {
			attemptFold(ctx, fold, r, &result, &exists)
		}
		if exists {
			meta := g.window.summaryMeta(g.lefts[len(g.lefts)-1].Origin)
			out.Emit(g.key, Windowed[A]{Window: g.window, Value: result}, &meta)
		}
		return false
	}
}

// WindowApply calls a function with each key's values in each window, in event-time order,
// when the window closes; within allowed lateness, again for each record. A key's windows come
// in the order of their ends. setup opens keyed state, which outlives the windows, as for
// [Process], and returns the function. That emits through [Keyed.Emit], and cannot set timers.
// If it fails, all that it did is undone, and the window's values are one dead letter.
//
// It keeps state, and repartitions a stream that is not partitioned yet.
func WindowApply[K comparable, V, Out any](
	stream topology.Stream[K, V], name string, windows Windows, setup func(*Keyed[K, Out]) func(Window, []V) error,
) (results topology.Stream[K, Out], late topology.Stream[K, V]) {
	var mistakes []error
	var trial Keyed[K, Out]
	trial.log = changelog.NewLog(new(changelog.Journal), func(err error) { mistakes = append(mistakes, err) })
	hasFunction := setup != nil && setup(&trial) != nil

	o := windows.newOperator(stream.Builder(), "WindowApply", name)
	o.Require(hasFunction, "setup must return a function")
	o.Require(!windows.updates, "it cannot give Updates, which would change its state at every commit; use WindowAggregate")
	o.Require(len(trial.sweepers)+len(trial.declarations) == 0, "it takes no TTL or side output; feed a Process from the windows")
	o.Check(errors.Join(append(mistakes, codec.Check(topology.RecordCodec[K, V]()))...))
	in := o.AddInput(stream.Partitioned(name))
	out, lateOut := o.AddOutput[K, Out]("results"), o.AddOutput[K, V]("late records")
	o.OnOpen(func(ctx *topology.Context) {
		keyed := &Keyed[K, Out]{out: out.Open(ctx)}
		keyed.log, keyed.ctx = ctx.State(), ctx
		apply := setup(keyed)
		keyed.isSetUp = true
		call := func(key K, window Window, values []V, meta topology.Meta) {
			keyed.key, keyed.meta, keyed.watermark = key, meta, max(meta.Watermark, window.End)
			subject := topology.Record[K, Windowed[[]V]]{Key: key, Value: Windowed[[]V]{Window: window, Value: values}, Meta: meta}
			ctx.Attempt(&subject, func() error { return apply(window, values) })
		}
		if windows.firesOnce() {
			b := openWindowBuffer(ctx, windows, func(g *group[K, V, struct{}], _ int) bool {
				call(g.key, g.window, valuesOf(g.lefts), g.window.summaryMeta(g.lefts[len(g.lefts)-1].Origin))
				return false
			})
			b.left.lateOut = lateOut.Open(ctx)
			in.Open(ctx, b.left.add)
			return
		}
		if windows.slidesOnce() {
			collect := windowFold[V, []V]{add: func(values []V, _ bool, value V) []V { return append(values, value) }}
			emit := func(key K, all Windowed[[]V], meta topology.Meta) { call(key, all.Window, all.Value, meta) }
			in.Open(ctx, openSlidingQueues(ctx, windows, collect, emit, lateOut.Open(ctx)))
			return
		}
		w := openKeyedWindows(ctx, windows, windowFold[V, struct{}]{}, lateOut.Open(ctx))
		w.emit = func(key K, empty Windowed[struct{}], meta topology.Meta) {
			var values []V
			for row, value := range rowsBefore(w.rows, rowsAt(key, empty.Start), empty.End) {
				values, meta.Origin = append(values, value), row.Origin
			}
			if len(values) > 0 {
				call(key, empty.Window, values, meta)
			}
		}
		in.Open(ctx, w.add)
	})
	return out.Stream(), lateOut.Stream()
}

package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Aggregate keeps a running result for each key, which starts as the zero value. Each
// key that has changed is emitted once a commit, so readers see every committed result
// but not every step. It keeps state, and repartitions a stream that is not partitioned
// yet.
func Aggregate[K comparable, V, A any](stream topology.Stream[K, V], name string, add func(A, V) A) topology.Stream[K, A] {
	return running(stream, "Aggregate", name, add != nil, func(total A, _ bool, value V) A { return add(total, value) })
}

// Reduce is [Aggregate] for a result that starts as its key's first value.
func Reduce[K comparable, V any](stream topology.Stream[K, V], name string, reduce func(V, V) V) topology.Stream[K, V] {
	return running(stream, "Reduce", name, reduce != nil, fromFirst(reduce))
}

func fromFirst[V any](merge func(V, V) V) func(V, bool, V) V {
	return func(total V, exists bool, value V) V {
		if !exists {
			return value
		}
		return merge(total, value)
	}
}

// Total is a running aggregate for values that merge exactly, in any order and grouping:
// integers and decimals under addition, but not floats. It merges them before they are
// repartitioned, which saves most of the shuffle when keys repeat. merge must not change
// what its arguments point to. Results are emitted as by [Aggregate].
func Total[K comparable, V any](stream topology.Stream[K, V], name string, merge func(V, V) V) topology.Stream[K, V] {
	fold := fromFirst(merge)
	if unplaced, ok := stream.BeforeRepartition(); ok {
		stream = combine(unplaced, fold)
	}
	return running(stream, "Total", name, merge != nil, fold)
}

func combine[K comparable, V any](stream topology.Stream[K, V], fold func(V, bool, V) V) topology.Stream[K, V] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "Combine"})
	in, out := o.AddInput(stream), o.AddOutput[K, V]("results")
	o.OnOpen(func(ctx *topology.Context) {
		partials := holdUntilCommit(ctx, out.Open(ctx).Forward)
		in.Open(ctx, func(r *topology.Record[K, V]) error {
			partial, exists := partials.update(r.Key, &r.Meta)
			*partial = fold(*partial, exists, r.Value)
			return nil
		})
	})
	return out.Stream()
}

func running[K comparable, V, A any](stream topology.Stream[K, V], kind, name string, hasFunction bool, fold func(A, bool, V) A) topology.Stream[K, A] {
	stream = stream.Partitioned(name)
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: kind, Name: name, Stateful: true, KeepsKeys: true})
	o.Require(hasFunction, "the function is nil")
	o.Check(changelog.Check[K, A]())
	in, out := o.AddInput(stream), o.AddOutput[K, A]("results")
	o.OnOpen(func(ctx *topology.Context) {
		totals := changelog.NewTable[K, A](ctx.State(), "totals")
		changed := holdUntilCommit(ctx, out.Open(ctx).Forward)
		in.Open(ctx, func(r *topology.Record[K, V]) error {
			total, exists := totals.Get(r.Key)
			total = fold(total, exists, r.Value)
			totals.Put(r.Key, total)
			latest, _ := changed.update(r.Key, &r.Meta)
			*latest = total
			return nil
		})
	})
	return out.Stream()
}

package topology

import (
	"github.com/millrace-go/millrace/internal/graph"
)

// A Stream is an unbounded sequence of records. Any number of operators may read one,
// which is how a stream fans out; each sees every record. At least one must.
type Stream[K, V any] struct {
	builder *Builder
	port    *graph.Port
	// partitioned says that the engine has placed each record by its key.
	partitioned bool
	// unshuffled is what fed the repartition that this stream comes straight from.
	unshuffled *graph.Port
}

// Builder returns the builder that the stream belongs to.
func (s Stream[K, V]) Builder() *Builder { return s.builder }

// Filter passes on the records for which keep is true, and counts the others. It keeps
// no state and does not repartition.
func (s Stream[K, V]) Filter(keep func(K, V) bool) Stream[K, V] {
	return s.pass("Filter", keep != nil, func(ctx *Context, r *Record[K, V]) bool {
		kept := keep(r.Key, r.Value)
		if !kept {
			ctx.CountFiltered()
		}
		return kept
	})
}

// Peek shows each record to look, for logs and metrics. After a crash it sees records
// again. It keeps no state and does not repartition.
func (s Stream[K, V]) Peek(look func(K, V)) Stream[K, V] {
	return s.pass("Peek", look != nil, func(_ *Context, r *Record[K, V]) bool {
		look(r.Key, r.Value)
		return true
	})
}

func (s Stream[K, V]) pass(kind string, hasFunction bool, passes func(*Context, *Record[K, V]) bool) Stream[K, V] {
	o := NewOperator(s.builder, Spec{Kind: kind, KeepsKeys: true})
	o.Require(hasFunction, "the function is nil")
	in, out := AddInput(o, s), AddOutput[K, V](o, "results")
	o.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		in.Open(ctx, func(r *Record[K, V]) error {
			if passes(ctx, r) {
				emitter.Forward(r)
			}
			return nil
		})
	})
	return out.Stream()
}

// Merge interleaves streams. Each keeps its own order, and the watermark is the least
// of theirs. It keeps no state and does not repartition.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	o := NewOperator(s.builder, Spec{Kind: "Merge", KeepsKeys: true})
	inputs := []Input[K, V]{AddInput(o, s)}
	for _, other := range others {
		inputs = append(inputs, AddInput(o, other))
	}
	out := AddOutput[K, V](o, "results")
	o.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		for _, in := range inputs {
			in.Open(ctx, func(r *Record[K, V]) error {
				emitter.Forward(r)
				return nil
			})
		}
	})
	return out.Stream()
}

// Discard drops the stream's records on purpose, and counts them.
func (s Stream[K, V]) Discard() {
	o := NewOperator(s.builder, Spec{Kind: "Discard"})
	in := AddInput(o, s)
	o.OnOpen(func(ctx *Context) {
		in.Open(ctx, func(*Record[K, V]) error {
			ctx.CountFiltered()
			return nil
		})
	})
}

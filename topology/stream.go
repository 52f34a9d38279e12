package topology

import (
	"github.com/millrace-go/millrace/internal/graph"
)

// A Stream is an unbounded sequence of records. Any number of operators may read one,
// which is how a stream fans out; each sees every record. At least one must.
//
// Its methods keep no state, and only [Stream.KeyBy], [Stream.Repartition] and
// [Stream.Partitioned] repartition. Package processors has the operators with state.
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

// Merge interleaves streams. Each keeps its own order, and the watermark is the least
// of theirs.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	o := NewOperator(s.builder, Spec{Kind: "Merge", KeepsKeys: true})
	inputs := []Input[K, V]{o.AddInput(s)}
	for _, other := range others {
		inputs = append(inputs, o.AddInput(other))
	}
	out := o.AddOutput[K, V]("results")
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
	in := o.AddInput(s)
	o.OnOpen(func(ctx *Context) {
		in.Open(ctx, func(*Record[K, V]) error {
			ctx.CountFiltered()
			return nil
		})
	})
}

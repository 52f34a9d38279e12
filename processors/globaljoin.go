package processors

import (
	"github.com/millrace-go/millrace/topology"
)

// JoinGlobal pairs each record with the row that a global table has for keyOf its value, and
// drops and counts those that have none. It keeps no state and does not repartition.
func JoinGlobal[K, V any, G comparable, R any](stream topology.Stream[K, V], table topology.GlobalTable[G, R], keyOf func(V) G) topology.Stream[K, Joined[V, R]] {
	return joinGlobal("JoinGlobal", stream, table, keyOf, false)
}

// LeftJoinGlobal is [JoinGlobal], but passes on the records without a row, unmatched.
func LeftJoinGlobal[K, V any, G comparable, R any](stream topology.Stream[K, V], table topology.GlobalTable[G, R], keyOf func(V) G) topology.Stream[K, Joined[V, R]] {
	return joinGlobal("LeftJoinGlobal", stream, table, keyOf, true)
}

func joinGlobal[K, V any, G comparable, R any](
	kind string, stream topology.Stream[K, V], table topology.GlobalTable[G, R], keyOf func(V) G, keepUnmatched bool,
) topology.Stream[K, Joined[V, R]] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: kind, KeepsKeys: true})
	o.Require(keyOf != nil, "the function is nil")
	in, rows := o.AddInput(stream), o.AddGlobal(table)
	out := o.AddOutput[K, Joined[V, R]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		find, emitter := rows.Open(ctx), out.Open(ctx)
		in.Open(ctx, func(r *topology.Record[K, V]) error {
			if row, found := find(keyOf(r.Value)); found || keepUnmatched {
				emitter.Emit(r.Key, Joined[V, R]{Left: r.Value, Right: row, Matched: found}, &r.Meta)
			} else {
				ctx.CountFiltered()
			}
			return nil
		})
	})
	return out.Stream()
}

package processors

import (
	"errors"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// JoinTables has a row for each key that both tables have, and follows changes to either.
// It keeps both tables as state, and repartitions those that are not partitioned yet.
func JoinTables[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, Joined[L, R]] {
	return joinedRows(joinTables("JoinTables", left, right, name, func(l, r bool) bool { return l && r }))
}

// LeftJoinTables is [JoinTables] with a row for each key of the left table.
func LeftJoinTables[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, Joined[L, R]] {
	return joinedRows(joinTables("LeftJoinTables", left, right, name, func(l, _ bool) bool { return l }))
}

// FullJoinTables is [JoinTables] with a row for each key of either table.
func FullJoinTables[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, Paired[L, R]] {
	return joinTables("FullJoinTables", left, right, name, func(l, r bool) bool { return l || r })
}

func joinedRows[K comparable, L, R any](pairs Table[K, Paired[L, R]]) Table[K, Joined[L, R]] {
	return pairs.Map(func(_ K, p Paired[L, R]) Joined[L, R] { return asJoined(p) })
}

func joinTables[K comparable, L, R any](kind string, left Table[K, L], right Table[K, R], name string, shows func(hasLeft, hasRight bool) bool) Table[K, Paired[L, R]] {
	lefts, rights := left.changes.Partitioned(name+"-left"), right.changes.Partitioned(name+"-right")
	o := topology.NewOperator(lefts.Builder(), topology.Spec{Kind: kind, Name: name, Stateful: true, KeepsKeys: true})
	o.Check(errors.Join(changelog.Check[K, L](), changelog.Check[K, R]()))
	leftIn, rightIn := o.AddInput(lefts), o.AddInput(rights)
	out := o.AddOutput[K, Change[Paired[L, R]]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		leftRows, rightRows := changelog.NewTable[K, L](ctx.State(), "left"), changelog.NewTable[K, R](ctx.State(), "right")
		emitter := out.Open(ctx)
		// emit needs to know whether the result was there before only if it is not now.
		emit := func(key K, p Paired[L, R], showed bool, meta *topology.Meta) {
			if shows(p.HasLeft, p.HasRight) {
				emitter.Emit(key, Change[Paired[L, R]]{Value: p}, meta)
			} else if showed {
				emitter.Emit(key, Change[Paired[L, R]]{Deleted: true}, meta)
			}
		}
		leftIn.Open(ctx, func(r *topology.Record[K, Change[L]]) error {
			var p Paired[L, R]
			if p.Left, p.HasLeft = r.Value.row(); changeRow(leftRows, r.Key, r.Value) {
				p.Right, p.HasRight = rightRows.Get(r.Key)
				emit(r.Key, p, shows(r.Value.Deleted, p.HasRight), &r.Meta)
			}
			return nil
		})
		rightIn.Open(ctx, func(r *topology.Record[K, Change[R]]) error {
			var p Paired[L, R]
			if p.Right, p.HasRight = r.Value.row(); changeRow(rightRows, r.Key, r.Value) {
				p.Left, p.HasLeft = leftRows.Get(r.Key)
				emit(r.Key, p, shows(p.HasLeft, r.Value.Deleted), &r.Meta)
			}
			return nil
		})
	})
	return TableOfChanges(out.Stream())
}

func (c Change[V]) row() (value V, exists bool) {
	if c.Deleted {
		return value, false
	}
	return c.Value, true
}

// changeRow applies a change, unless it deletes a row that is not there.
func changeRow[K, V any](rows *changelog.Table[K, V], key K, change Change[V]) (applied bool) {
	if change.Deleted {
		if _, found := rows.Get(key); !found {
			return false
		}
	}
	applyChange(rows, key, change)
	return true
}

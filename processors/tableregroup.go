package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Regroup aggregates a table's current rows by another key. When a row changes, moves to
// another group or is deleted, subtract takes back what add did for it. An aggregate starts
// as the zero value, and a group is deleted with its last row. Each group that has changed
// is emitted once a commit. The two groups of a move can show it in different commits.
//
// It keeps every row as state. It repartitions by group, and before that by key unless the
// table is partitioned already.
func Regroup[K, G comparable, V, A any](table Table[K, V], name string, groupOf func(K, V) G, add, subtract func(A, V) A) Table[G, A] {
	members := assignGroups(table, name+"-groups", groupOf).Repartition(name)
	o := topology.NewOperator(members.Builder(), topology.Spec{Kind: "Regroup", Name: name, Stateful: true, KeepsKeys: true})
	o.Require(add != nil && subtract != nil, "add or subtract is nil")
	o.Check(changelog.Check[G, A]())
	in, out := o.AddInput(members), o.AddOutput[G, Change[A]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		// Rows are kept beside their total, so one on which add failed is never subtracted.
		rows := changelog.NewTable[changelog.GroupKey[G, K], V](ctx.State(), "rows")
		totals := changelog.NewTable[G, groupTotal[A]](ctx.State(), "totals")
		changed := holdUntilCommit(ctx, out.Open(ctx).Forward)
		in.Open(ctx, func(r *topology.Record[G, groupMember[K, V]]) error {
			place, change := changelog.GroupKey[G, K]{Group: r.Key, Entry: r.Value.Key}, r.Value.Change
			total, _ := totals.Get(r.Key)
			if old, found := rows.Get(place); found {
				total = groupTotal[A]{subtract(total.Value, old), total.Rows - 1}
			}
			if !change.Deleted {
				total = groupTotal[A]{add(total.Value, change.Value), total.Rows + 1}
			}
			applyChange(rows, place, change)
			applyChange(totals, r.Key, Change[groupTotal[A]]{total, total.Rows == 0})
			latest, _ := changed.update(r.Key, &r.Meta)
			if *latest = (Change[A]{Deleted: true}); total.Rows > 0 {
				*latest = Change[A]{Value: total.Value}
			}
			return nil
		})
	})
	return TableOfChanges(out.Stream())
}

type groupTotal[A any] struct {
	Value A
	Rows  int64
}

// A groupMember is a change to one row, as its group sees it.
type groupMember[K, V any] struct {
	Key    K
	Change Change[V]
}

// assignGroups keys each change by its row's group, and deletes the row from the one it left.
func assignGroups[K, G comparable, V any](table Table[K, V], name string, groupOf func(K, V) G) topology.Stream[G, groupMember[K, V]] {
	changes := table.changes.Partitioned(name)
	o := topology.NewOperator(changes.Builder(), topology.Spec{Kind: "AssignGroups", Name: name, Stateful: true})
	o.Require(groupOf != nil, "the function is nil")
	in, out := o.AddInput(changes), o.AddOutput[G, groupMember[K, V]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		groups, emitter := changelog.NewTable[K, G](ctx.State(), "groups"), out.Open(ctx)
		in.Open(ctx, func(r *topology.Record[K, Change[V]]) error {
			group := Change[G]{Deleted: true}
			if !r.Value.Deleted {
				group = Change[G]{Value: groupOf(r.Key, r.Value.Value)}
			}
			if old, left := moveRow(groups, r.Key, group); left {
				emitter.Emit(old, groupMember[K, V]{r.Key, Change[V]{Deleted: true}}, &r.Meta)
			}
			if !group.Deleted {
				emitter.Emit(group.Value, groupMember[K, V]{r.Key, r.Value}, &r.Meta)
			}
			return nil
		})
	})
	return out.Stream()
}

// moveRow notes where a row belongs now, and returns the place that it has left, if any.
func moveRow[K, G comparable](places *changelog.Table[K, G], key K, to Change[G]) (old G, left bool) {
	old, found := places.Get(key)
	if found && !to.Deleted && old == to.Value {
		return old, false
	}
	applyChange(places, key, to)
	return old, found
}

func applyChange[K, V any](rows *changelog.Table[K, V], key K, change Change[V]) {
	if change.Deleted {
		rows.Delete(key)
	} else {
		rows.Put(key, change.Value)
	}
}

package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A foreign-key join is three operators. The first numbers each change of a left row, and
// subscribes the row to its foreign key. The second, in the task of that key, answers with
// the foreign row, then and whenever it changes. The third is in the left row's task again,
// where it has seen every change at once, and so can drop answers to all but the last.

// JoinForeignKey has a row for each left row whose foreign key is in the right table, under
// the left row's key, and follows changes to either. foreignKey returns false for a row that
// refers to nothing. Changes in quick succession may show as one, and no result ever pairs
// a left row with a row that it no longer refers to.
//
// It keeps both tables as state. It repartitions keys to the right table and its rows back,
// and before that each table that is not partitioned yet.
func JoinForeignKey[K, F comparable, L, R any](left Table[K, L], right Table[F, R], name string, foreignKey func(L) (F, bool)) Table[K, Joined[L, R]] {
	return joinForeignKey(topology.Spec{Kind: "JoinForeignKey", Name: name}, left, right, foreignKey, false)
}

// LeftJoinForeignKey is [JoinForeignKey] with a row for every left row.
func LeftJoinForeignKey[K, F comparable, L, R any](left Table[K, L], right Table[F, R], name string, foreignKey func(L) (F, bool)) Table[K, Joined[L, R]] {
	return joinForeignKey(topology.Spec{Kind: "LeftJoinForeignKey", Name: name}, left, right, foreignKey, true)
}

// A referrer is a left row's subscription to a foreign key. Version zero ends it.
type referrer[K any] struct {
	Key     K
	Version uint64
}

// A versioned change is of a left row, or answers one. Version zero awaits no answer.
type versioned[V any] struct {
	Change  Change[V]
	Version uint64
}

// A referringRow is a left row. Shown says that the result has a row for its key.
type referringRow[L any] struct {
	Row     L
	Version uint64
	Shown   bool
}

func joinForeignKey[K, F comparable, L, R any](
	spec topology.Spec, left Table[K, L], right Table[F, R], foreignKey func(L) (F, bool), keepUnmatched bool,
) Table[K, Joined[L, R]] {
	name := spec.Name
	lefts, referrers := subscribeRows(left.changes.Partitioned(name+"-left"), name+"-keys", foreignKey)
	answers := answerReferrers(referrers.Repartition(name+"-referrers"), right.changes.Partitioned(name+"-right"), name+"-referrers")

	spec.Stateful, spec.KeepsKeys = true, true
	answers = answers.Repartition(name + "-answers")
	o := topology.NewOperator(answers.Builder(), spec)
	o.Check(changelog.Check[K, L]())
	answerIn, leftIn := o.AddInput(answers), o.AddInput(lefts)
	out := o.AddOutput[K, Change[Joined[L, R]]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		rows, emitter := changelog.NewTable[K, referringRow[L]](ctx.State(), "rows"), out.Open(ctx)
		show := func(key K, row *referringRow[L], match Change[R], shown bool, meta *topology.Meta) {
			if right, matched := match.row(); shown {
				emitter.Emit(key, Change[Joined[L, R]]{Value: Joined[L, R]{row.Row, right, matched}}, meta)
			} else if row.Shown {
				emitter.Emit(key, Change[Joined[L, R]]{Deleted: true}, meta)
			}
			row.Shown = shown
		}
		leftIn.Open(ctx, func(r *topology.Record[K, versioned[L]]) error {
			change := r.Value.Change
			row, _ := rows.Get(r.Key)
			if row.Row, row.Version = change.Value, r.Value.Version; row.Version == 0 {
				show(r.Key, &row, Change[R]{Deleted: true}, keepUnmatched && !change.Deleted, &r.Meta)
			}
			applyChange(rows, r.Key, Change[referringRow[L]]{row, change.Deleted})
			return nil
		})
		answerIn.Open(ctx, func(r *topology.Record[K, versioned[R]]) error {
			row, _ := rows.Get(r.Key)
			if row.Version != r.Value.Version {
				return nil
			}
			showed := row.Shown
			if show(r.Key, &row, r.Value.Change, keepUnmatched || !r.Value.Change.Deleted, &r.Meta); row.Shown != showed {
				rows.Put(r.Key, row)
			}
			return nil
		})
	})
	return TableOfChanges(out.Stream())
}

func subscribeRows[K, F comparable, L any](
	changes topology.Stream[K, Change[L]], name string, foreignKey func(L) (F, bool),
) (topology.Stream[K, versioned[L]], topology.Stream[F, referrer[K]]) {
	// Only the first output keeps its keys; the second is repartitioned regardless.
	o := topology.NewOperator(changes.Builder(), topology.Spec{Kind: "Subscribe", Name: name, Stateful: true, KeepsKeys: true})
	o.Require(foreignKey != nil, "the function is nil")
	in := o.AddInput(changes)
	rowsOut, referrersOut := o.AddOutput[K, versioned[L]]("rows"), o.AddOutput[F, referrer[K]]("referrers")
	o.OnOpen(func(ctx *topology.Context) {
		keys, counter := changelog.NewTable[K, F](ctx.State(), "keys"), changelog.NewTable[struct{}, uint64](ctx.State(), "version")
		rows, referrers := rowsOut.Open(ctx), referrersOut.Open(ctx)
		in.Open(ctx, func(r *topology.Record[K, Change[L]]) error {
			var key F
			var refers bool
			var version uint64
			if !r.Value.Deleted {
				key, refers = foreignKey(r.Value.Value)
			}
			if old, left := moveRow(keys, r.Key, Change[F]{key, !refers}); left {
				referrers.Emit(old, referrer[K]{Key: r.Key}, &r.Meta)
			}
			if refers {
				version, _ = counter.Get(struct{}{})
				version++
				counter.Put(struct{}{}, version)
				referrers.Emit(key, referrer[K]{r.Key, version}, &r.Meta)
			}
			rows.Emit(r.Key, versioned[L]{r.Value, version}, &r.Meta)
			return nil
		})
	})
	return rowsOut.Stream(), referrersOut.Stream()
}

func answerReferrers[K, F comparable, R any](
	referrers topology.Stream[F, referrer[K]], changes topology.Stream[F, Change[R]], name string,
) topology.Stream[K, versioned[R]] {
	o := topology.NewOperator(referrers.Builder(), topology.Spec{Kind: "Answer", Name: name, Stateful: true})
	changeIn, referrerIn := o.AddInput(changes), o.AddInput(referrers)
	out := o.AddOutput[K, versioned[R]]("answers")
	o.OnOpen(func(ctx *topology.Context) {
		t := &foreignRows[K, F, R]{
			ctx: ctx, out: out.Open(ctx), rows: changelog.NewTable[F, R](ctx.State(), "rows"),
			referrers: changelog.NewGroupedTable[F, K, uint64](ctx.State(), "referrers"),
			rounds:    changelog.NewOrderedTable[F, answerRound[K]](ctx.State(), "rounds"),
		}
		changeIn.Open(ctx, t.change)
		referrerIn.Open(ctx, t.subscribe)
		ctx.OnAdvance(t.advance)
	})
	return out.Stream()
}

// An answerRound tells the referrers from Next on of a foreign row's change.
type answerRound[K any] struct {
	Next K
	Meta topology.Meta
}

type foreignRows[K, F comparable, R any] struct {
	ctx       *topology.Context
	out       *topology.Emitter[K, versioned[R]]
	rows      *changelog.Table[F, R]
	referrers changelog.GroupedTable[F, K, uint64]
	rounds    changelog.OrderedTable[F, answerRound[K]]
}

func (t *foreignRows[K, F, R]) current(key F) Change[R] {
	row, found := t.rows.Get(key)
	return Change[R]{row, !found}
}

func (t *foreignRows[K, F, R]) subscribe(r *topology.Record[F, referrer[K]]) error {
	ref := r.Value
	applyChange(t.referrers.Table, changelog.GroupKey[F, K]{Group: r.Key, Entry: ref.Key}, Change[uint64]{ref.Version, ref.Version == 0})
	if ref.Version != 0 {
		t.out.Emit(ref.Key, versioned[R]{t.current(r.Key), ref.Version}, &r.Meta)
	}
	return nil
}

// change only starts a round, so that a batch of changes to one row costs one round.
func (t *foreignRows[K, F, R]) change(r *topology.Record[F, Change[R]]) error {
	if changeRow(t.rows, r.Key, r.Value) {
		for first := range t.referrers.Ascend(r.Key, nil) {
			t.rounds.Put(r.Key, answerRound[K]{first, r.Meta})
			break
		}
	}
	return nil
}

func (t *foreignRows[K, F, R]) advance(topology.Progress) topology.Standing {
	for key, round := range t.rounds.All() {
		row, first := t.current(key), round.Next
		for next, version := range t.referrers.Ascend(key, &first) {
			if t.ctx.Yield() {
				t.rounds.Put(key, answerRound[K]{next, round.Meta})
				return topology.Standing{Reached: topology.NoTime, Hold: topology.NoTime}
			}
			t.out.Emit(next, versioned[R]{row, version}, &round.Meta)
		}
		t.rounds.Delete(key)
	}
	return topology.Standing{Reached: topology.NoTime, Hold: topology.Never}
}

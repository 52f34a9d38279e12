package processors

import (
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// JoinTable pairs each record with the row that its key has as the record arrives, and
// drops and counts one that has none. Which row that is depends on how the two inputs are
// fetched, above all in a replay; [JoinTableAsOf] does not. It keeps the table as state, and
// repartitions inputs that are not partitioned yet.
func JoinTable[K comparable, V, R any](stream topology.Stream[K, V], table Table[K, R], name string) topology.Stream[K, Joined[V, R]] {
	return onlyMatched(joinLatestRow("JoinTable", stream, table, name))
}

// LeftJoinTable is [JoinTable], but emits a record without a row as unmatched.
func LeftJoinTable[K comparable, V, R any](stream topology.Stream[K, V], table Table[K, R], name string) topology.Stream[K, Joined[V, R]] {
	return joinLatestRow("LeftJoinTable", stream, table, name)
}

func onlyMatched[K, V, R any](joined topology.Stream[K, Joined[V, R]]) topology.Stream[K, Joined[V, R]] {
	return joined.Filter(func(_ K, j Joined[V, R]) bool { return j.Matched })
}

func joinLatestRow[K comparable, V, R any](kind string, stream topology.Stream[K, V], table Table[K, R], name string) topology.Stream[K, Joined[V, R]] {
	changes := table.changes.Partitioned(name + "-table")
	stream = stream.Partitioned(name + "-stream")
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: kind, Name: name, Stateful: true, KeepsKeys: true})
	o.Check(changelog.Check[K, R]())
	tableIn, streamIn := o.AddInput(changes), o.AddInput(stream)
	out := o.AddOutput[K, Joined[V, R]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		rows, emitter := changelog.NewTable[K, R](ctx.State(), "rows"), out.Open(ctx)
		tableIn.Open(ctx, func(r *topology.Record[K, Change[R]]) error {
			applyChange(rows, r.Key, r.Value)
			return nil
		})
		streamIn.Open(ctx, func(r *topology.Record[K, V]) error {
			row, found := rows.Get(r.Key)
			emitter.Emit(r.Key, Joined[V, R]{r.Value, row, found}, &r.Meta)
			return nil
		})
	})
	return out.Stream()
}

// JoinTableAsOf pairs each record with the row that its key had at the record's event time,
// changes at that very time included, and drops and counts one that had none. Both inputs
// need event time, and records wait until both watermarks have passed them, so a replay gives
// the same results.
//
// A row's earlier versions are kept for history after they were replaced. A record that is
// further than that behind its partition's watermark goes to the late stream. A change that
// is behind its own partition's watermark counts only for records whose turn is not before
// that watermark (see [Handlers]). A delete is forgotten after history too, so a version from
// before it that comes later still brings the row back.
//
// It keeps state, and repartitions inputs that are not partitioned yet.
func JoinTableAsOf[K comparable, V, R any](
	stream topology.Stream[K, V], table Table[K, R], name string, history time.Duration,
) (joined topology.Stream[K, Joined[V, R]], late topology.Stream[K, V]) {
	joined, late = joinRowAsOf("JoinTableAsOf", stream, table, name, history)
	return onlyMatched(joined), late
}

// LeftJoinTableAsOf is [JoinTableAsOf], but emits a record without a row as unmatched.
func LeftJoinTableAsOf[K comparable, V, R any](
	stream topology.Stream[K, V], table Table[K, R], name string, history time.Duration,
) (joined topology.Stream[K, Joined[V, R]], late topology.Stream[K, V]) {
	return joinRowAsOf("LeftJoinTableAsOf", stream, table, name, history)
}

// An asOfInput is a change to the table or, if IsRecord, a value of the stream.
type asOfInput[V, R any] struct {
	Value    V
	Change   Change[R]
	IsRecord bool
}

func changesFirst[V, R any](a, b asOfInput[V, R]) int {
	switch {
	case a.IsRecord == b.IsRecord:
		return 0
	case a.IsRecord:
		return 1
	}
	return -1
}

func joinRowAsOf[K comparable, V, R any](
	kind string, stream topology.Stream[K, V], table Table[K, R], name string, history time.Duration,
) (topology.Stream[K, Joined[V, R]], topology.Stream[K, V]) {
	type input = asOfInput[V, R]
	records := stream.Partitioned(name + "-stream").Map(func(_ K, value V) input { return input{Value: value, IsRecord: true} })
	changes := table.changes.Partitioned(name + "-table").Map(func(_ K, change Change[R]) input { return input{Change: change} })

	var late SideOutput[K, V]
	spec := topology.Spec{Kind: kind, Name: name, Settings: []string{topology.Setting("history", history)}}
	joined := processAs(records.Merge(changes), spec, func(k *Keyed[K, Joined[V, R]]) Handlers[input] {
		k.require(history >= 0 && history%time.Millisecond == 0, "history is %v; want whole milliseconds, zero or more", history)
		j := &asOfJoin[K, V, R]{k, history.Milliseconds(), k.NewOrderedMap[int64, Change[R]]("versions"), k.OpenSide(&late, "late records")}
		return Handlers[input]{OnRecord: j.handle, OnTimer: j.prune, BreakTie: changesFirst[V, R]}
	})
	return joined, late.Stream()
}

type asOfJoin[K comparable, V, R any] struct {
	*Keyed[K, Joined[V, R]]
	history  int64
	versions OrderedMap[K, int64, Change[R]]
	late     SideEmitter[K, V]
}

func (j *asOfJoin[K, V, R]) handle(in asOfInput[V, R]) error {
	switch at := j.Time(); {
	case !in.IsRecord:
		j.versions.Put(at, in.Change)
		j.SetTimer(at + j.history)
	case at == topology.NoTime:
		j.late.EmitLate(in.Value, Window{})
	case at+j.history < j.Watermark():
		j.late.EmitLate(in.Value, Window{Start: at, End: at + j.history + 1})
	default:
		joined := Joined[V, R]{Left: in.Value}
		for _, version := range j.versions.DownFrom(at) {
			joined.Right, joined.Matched = version.row()
			break
		}
		j.Emit(joined)
	}
	return nil
}

// prune keeps, of the versions from before the history, only a row that was still in force.
func (j *asOfJoin[K, V, R]) prune(at int64) error {
	newest := true
	for since, version := range j.versions.DownFrom(max(at, j.Watermark()) - j.history) {
		if !newest || version.Deleted {
			j.versions.Delete(since)
		}
		newest = false
	}
	return nil
}

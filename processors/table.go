package processors

import (
	"errors"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A Table has at most one row for each key, and changes over time. It is known by its
// changes alone: the operators that need its rows, such as joins, keep them.
type Table[K comparable, V any] struct {
	changes topology.Stream[K, Change[V]]
}

// A Change sets a key's row to Value or, if Deleted, removes it. A change may repeat the
// one before it, and may delete a row that was not there.
type Change[V any] struct {
	Value   V
	Deleted bool
}

// ReadTable reads a topic as a table: a key's last record is its row, and a tombstone
// deletes it. A record without a key is a dead letter. Each key must stay in one
// partition, but any hash will do. It keeps no state and does not repartition.
func ReadTable[K comparable, V any](b *topology.Builder, topic topology.Topic[K, V]) Table[K, V] {
	var nullableKeys codec.Codec[*K]
	keys, values := topology.WithTombstones(topic).Codecs()
	if keys != nil {
		nullableKeys = codec.Nullable(keys)
	}
	records := topology.Read(b, topology.NewTopic(topic.Name(), nullableKeys, values))
	return TableOfChanges(topology.NewOperator(b, topology.Spec{Kind: "ReadTable"}).Transform(records,
		func(_ *topology.Context, r *topology.Record[*K, *V], out *topology.Emitter[K, Change[V]]) error {
			switch {
			case r.Key == nil:
				return errors.New("the key is null, and a table's rows are known by their keys")
			case r.Value == nil:
				out.Emit(*r.Key, Change[V]{Deleted: true}, &r.Meta)
			default:
				out.Emit(*r.Key, Change[V]{Value: *r.Value}, &r.Meta)
			}
			return nil
		}))
}

// ToTable takes each record of a stream, such as the results of an aggregate, as the new
// row of its key. It keeps no state and does not repartition.
func ToTable[K comparable, V any](stream topology.Stream[K, V]) Table[K, V] {
	return TableOfChanges(stream.Map(func(_ K, value V) Change[V] { return Change[V]{Value: value} }))
}

// TableOfChanges is [ToTable] for a stream that can delete rows too.
func TableOfChanges[K comparable, V any](changes topology.Stream[K, Change[V]]) Table[K, V] {
	return Table[K, V]{changes}
}

// Changes returns the table as a stream.
func (t Table[K, V]) Changes() topology.Stream[K, Change[V]] { return t.changes }

// To writes the table to a compacted topic, with a tombstone for each delete.
func (t Table[K, V]) To(topic topology.Topic[K, V]) {
	t.changes.Map(func(_ K, change Change[V]) *V {
		if change.Deleted {
			return nil
		}
		return &change.Value
	}).To(topology.WithTombstones(topic.Compacted()))
}

// Repartition places the table's rows by key, under name, so that the operators that read
// the result share one shuffle. It keeps no state.
func (t Table[K, V]) Repartition(name string) Table[K, V] {
	return TableOfChanges(t.changes.Repartition(name))
}

// Filter keeps the rows for which keep is true: a change to any other row deletes it. It
// keeps no state and does not repartition.
func (t Table[K, V]) Filter(keep func(K, V) bool) Table[K, V] {
	return t.changeRows("FilterTable", keep != nil, func(key K, row V) Change[V] {
		if !keep(key, row) {
			return Change[V]{Deleted: true}
		}
		return Change[V]{Value: row}
	})
}

// Map replaces each row's value. It keeps no state and does not repartition.
func (t Table[K, V]) Map[W any](convert func(K, V) W) Table[K, W] {
	return t.changeRows("MapTable", convert != nil, func(key K, row V) Change[W] { return Change[W]{Value: convert(key, row)} })
}

func (t Table[K, V]) changeRows[W any](kind string, hasFunction bool, convert func(K, V) Change[W]) Table[K, W] {
	o := topology.NewOperator(t.changes.Builder(), topology.Spec{Kind: kind, KeepsKeys: true})
	o.Require(hasFunction, "the function is nil")
	return TableOfChanges(o.Transform(t.changes,
		func(_ *topology.Context, r *topology.Record[K, Change[V]], out *topology.Emitter[K, Change[W]]) error {
			change := Change[W]{Deleted: true}
			if !r.Value.Deleted {
				change = convert(r.Key, r.Value.Value)
			}
			out.Emit(r.Key, change, &r.Meta)
			return nil
		}))
}

// EventTime is topology.Stream.EventTime for a table that was read from a topic. A delete
// has no value to date it, so it takes its record's Kafka timestamp. Where those are not
// event times, mark deleted rows in their value instead, and Filter after EventTime.
func (t Table[K, V]) EventTime(timeOf func(V) time.Time, delay time.Duration, options ...topology.TimeOption) Table[K, V] {
	o := topology.NewOperator(t.changes.Builder(), topology.Spec{Kind: "DateChanges"})
	o.Require(timeOf != nil, "the function is nil")
	dated := o.Transform(t.changes,
		func(_ *topology.Context, r *topology.Record[K, Change[V]], out *topology.Emitter[K, datedChange[V]]) error {
			at := time.UnixMilli(r.Time)
			if !r.Value.Deleted {
				at = timeOf(r.Value.Value)
			}
			out.Emit(r.Key, datedChange[V]{r.Value, at}, &r.Meta)
			return nil
		})
	timed := dated.EventTime(func(d datedChange[V]) time.Time { return d.at }, delay, options...)
	return TableOfChanges(timed.Map(func(_ K, d datedChange[V]) Change[V] { return d.change }))
}

type datedChange[V any] struct {
	change Change[V]
	at     time.Time
}

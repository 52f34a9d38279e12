package topology

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A GlobalTable is a table that every instance holds whole, so that any task can look up any key
// without repartitioning. No record meets it before it is loaded. It plays no part in event time:
// a record sees the table as it is when the record is processed.
type GlobalTable[K comparable, V any] struct {
	builder  *Builder
	declared *graph.Global
}

type globalRow[V any] struct {
	Value V
	// Unreadable says why the key's latest value could not be decoded.
	Unreadable string
	// Where the value came from, in a table that is read from a topic.
	Partition int32
	Timestamp int64
	// Deleted keeps a tombstone from the load, in which partitions are read in no order of time.
	Deleted bool
}

// A TableEditor changes one instance's copy of a global table.
type TableEditor[K comparable, V any] struct {
	global *flow.Global
	rows   *changelog.Table[K, globalRow[V]]
	err    error
}

// Get returns key's value.
func (e *TableEditor[K, V]) Get(key K) (value V, found bool) {
	row, found := e.rows.Get(key)
	return row.Value, found
}

// Put sets key's value.
func (e *TableEditor[K, V]) Put(key K, value V) { e.rows.Put(key, globalRow[V]{Value: value}) }

// Delete removes key.
func (e *TableEditor[K, V]) Delete(key K) { e.rows.Delete(key) }

// Clear removes every key.
func (e *TableEditor[K, V]) Clear() {
	e.global.Log = changelog.NewLog(new(changelog.Journal), func(err error) { e.err = errors.Join(e.err, err) })
	e.rows = changelog.NewTable[K, globalRow[V]](e.global.Log, "rows")
	e.global.Table = e.rows
}

// edit runs change as one step, and turns what goes wrong in it into an error.
func (e *TableEditor[K, V]) edit(change func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = flow.PanicError(value)
		}
	}()
	err = change()
	e.global.Log.Flush(func(_, _ []byte) {}) // there is no changelog: the source is the truth
	return errors.Join(err, e.err)
}

func declareGlobal[K comparable, V any](b *Builder, name string, topic *graph.Topic, open func(*TableEditor[K, V])) GlobalTable[K, V] {
	mistake := func(err error) {
		b.mistakes = append(b.mistakes, fmt.Errorf("%s: global table %q: %w", callSite(), name, err))
	}
	if err := changelog.Check[K, globalRow[V]](); err != nil {
		mistake(err)
	}
	if b.globals[name] {
		mistake(errors.New("it is declared twice; declare it once, and share it"))
	}
	b.globals[name] = true
	return GlobalTable[K, V]{b, &graph.Global{Name: name, Topic: topic, Open: func(global *flow.Global) {
		editor := &TableEditor[K, V]{global: global}
		editor.Clear()
		open(editor)
	}}}
}

// ReadGlobalTable loads every partition of a topic, whatever hash its producer used, and keeps
// up with it. A tombstone deletes its key. If a key is in several partitions, the later Kafka
// timestamp wins. A value that cannot be decoded makes dead letters of the records that look its
// key up, until a good one replaces it; a record whose key cannot be decoded can match none, and
// is passed over.
func ReadGlobalTable[K comparable, V any](b *Builder, topic Topic[K, V]) GlobalTable[K, V] {
	checks := &Operator{builder: b, node: &graph.Node{Kind: "ReadGlobalTable", Name: topic.name, Site: callSite()}}
	return foldTopic(b, topic.declare(checks), func(e *TableEditor[K, V]) func(*kgo.Record) error {
		var key K
		var value V
		return func(r *kgo.Record) error {
			if err := topic.key.Decode(r.Key, &key); isCodecFault(err) {
				return err
			} else if err != nil {
				return nil //nolint:nilerr // no lookup can name this key
			}
			row := globalRow[V]{Partition: r.Partition, Timestamp: r.Timestamp.UnixMilli()}
			if old, found := e.rows.Get(key); found && old.Partition != row.Partition && old.Timestamp > row.Timestamp {
				return nil
			}
			switch err := topic.value.Decode(r.Value, &value); {
			case r.Value == nil || errors.Is(err, codec.ErrNull):
				if row.Deleted = true; e.global.Current {
					e.rows.Delete(key)
					return nil
				}
			case isCodecFault(err):
				return err
			case err != nil:
				row.Unreadable = fmt.Sprintf("its row at %s cannot be decoded: %v", flow.OriginText(r.Topic, r.Partition, r.Offset), err)
			default:
				row.Value = value
			}
			e.rows.Put(key, row)
			return nil
		}
	})
}

// isCodecFault reports whether a codec failed through no fault of the record.
func isCodecFault(err error) bool {
	return errors.Is(err, codec.ErrUnavailable) || errors.Is(err, codec.ErrMisconfigured)
}

// FoldGlobalTable is [ReadGlobalTable] for a topic whose records are not simply rows. start runs
// once on each instance, and returns the function that applies a record. An error from that stops
// the service.
func FoldGlobalTable[K comparable, V any](b *Builder, topic string, start func(*TableEditor[K, V]) func(key, value []byte) error) GlobalTable[K, V] {
	return foldTopic(b, &graph.Topic{Name: topic, Codecs: "bytes"}, func(e *TableEditor[K, V]) func(*kgo.Record) error {
		fold := start(e)
		return func(r *kgo.Record) error { return fold(r.Key, r.Value) }
	})
}

func foldTopic[K comparable, V any](b *Builder, topic *graph.Topic, start func(*TableEditor[K, V]) func(*kgo.Record) error) GlobalTable[K, V] {
	return declareGlobal(b, topic.Name, topic, func(e *TableEditor[K, V]) {
		fold := start(e)
		e.global.Fold = func(records []*kgo.Record) error {
			return e.edit(func() error {
				for _, r := range records {
					if err := fold(r); err != nil {
						return fmt.Errorf("%w (at %s)", err, flow.OriginText(r.Topic, r.Partition, r.Offset))
					}
				}
				return nil
			})
		}
	})
}

// A TableSource feeds a global table from another system until ctx ends. It runs on a goroutine
// of its own on each instance, starts with an empty table that is not current, and waits out
// outages itself: an error stops the service.
type TableSource[K comparable, V any] = func(ctx context.Context, feed TableFeed[K, V]) error

// A TableFeed takes a [TableSource]'s changes. Its methods return once the change has taken
// effect, or with an error that the source should return.
type TableFeed[K comparable, V any] struct {
	editor *TableEditor[K, V]
	apply  func(func() error) error
}

// Edit runs change while no record is being processed, so records see all of it or none. It
// should take no more than a few milliseconds.
func (f TableFeed[K, V]) Edit(change func(*TableEditor[K, V])) error {
	return f.apply(func() error {
		return f.editor.edit(func() error {
			change(f.editor)
			return nil
		})
	})
}

// SetCurrent says whether the table is loaded and keeping up. While it is not, records wait.
func (f TableFeed[K, V]) SetCurrent(current bool) error {
	return f.Edit(func(e *TableEditor[K, V]) { e.global.Current = current })
}

// NewGlobalTable declares a global table that source feeds.
func NewGlobalTable[K comparable, V any](b *Builder, name string, source TableSource[K, V]) GlobalTable[K, V] {
	return declareGlobal(b, name, nil, func(e *TableEditor[K, V]) {
		e.global.Follow = func(ctx context.Context, apply func(func() error) error) error {
			return source(ctx, TableFeed[K, V]{e, apply})
		}
	})
}

// A GlobalInput is a global table that an operator reads.
type GlobalInput[K comparable, V any] struct {
	name string
}

// AddGlobal has an operator read a global table. Its whole stage waits while the table is not current.
func (o *Operator) AddGlobal[K comparable, V any](table GlobalTable[K, V]) GlobalInput[K, V] {
	if table.builder != o.builder {
		o.Require(false, "its global table is a zero GlobalTable, or belongs to another topology")
		return GlobalInput[K, V]{}
	}
	o.node.Globals = append(o.node.Globals, table.declared)
	return GlobalInput[K, V]{table.declared.Name}
}

// Open returns the function that looks a key up.
func (in GlobalInput[K, V]) Open(ctx *Context) func(K) (value V, found bool) {
	global := ctx.op.Scope.Globals[in.name]
	var log *changelog.Log
	var get func(K) (globalRow[V], bool)
	return func(key K) (V, bool) {
		if log != global.Log {
			log, get = global.Log, global.Table.(*changelog.Table[K, globalRow[V]]).Reader(ctx.Fail)
		}
		row, found := get(key)
		if row.Unreadable != "" {
			ctx.Fail(fmt.Errorf("key %v of global table %s: %s", key, in.name, row.Unreadable))
		}
		return row.Value, found && !row.Deleted
	}
}

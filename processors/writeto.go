package processors

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

const (
	// A batch is closed at either limit, or as soon as the sink is free.
	sinkBatchRecords, sinkBatchBytes = 2000, 1 << 20
	// A task reads no more input while this many batches wait.
	maxWaitingBatches = 4
)

// WriteTo hands the committed records of a topic to another system, in batches, in order for
// each partition. The topic is an input, or one that the topology writes: so nothing reaches
// the sink that a crash could take back. A tombstone is skipped and counted, unless the topic
// is [topology.WithTombstones].
//
// Calls run beside the task. While they are slow or failing, the topic's other readers in this
// topology wait too, as does a drain, and all else keeps flowing. A record that cannot be
// decoded, or that the sink refuses, is a dead letter with its original bytes.
//
// Records on their way are state, which a later deploy may drop by leaving the operator out. It
// does not repartition.
func WriteTo[K, V any](b *topology.Builder, topic topology.Topic[K, V], name string, sink topology.Sink[K, V]) {
	keys, values := topic.Codecs()
	source := topology.Read(b, topology.NewTopic(topic.Name(), undecoded(keys), undecoded(values)))
	o := topology.NewOperator(b, topology.Spec{Kind: "WriteTo", Name: name, Stateful: true, Removable: true})
	o.Require(sink != nil, "the sink is nil")
	if keys != nil && values != nil {
		o.Check(errors.Join(codec.Check(keys), codec.Check(values)))
	}
	in := o.AddInput(source)
	o.OnOpen(func(ctx *topology.Context) {
		w := &sinkTask[K, V]{
			ctx: ctx, sink: sink, keys: keys, values: values, stored: topology.RecordCodec[struct{}, rawPair](),
			feed:    topology.Feed{Incarnation: ctx.Incarnation(), Sink: name, Topic: ctx.TopicName(topic.Name()), Partition: ctx.Partition()},
			caller:  caller{ctx: ctx, trouble: "the sink failed, and its records wait until it works"},
			batches: changelog.NewBuffer(ctx.State(), "batches"),
			replays: changelog.NewTable[struct{}, uint64](ctx.State(), "replays"),
		}
		if replacer, ok := sink.(topology.Replacer); ok && replacer.Replaces() {
			ctx.OnIdentify(identifyByKey)
		}
		ctx.OnStart(w.load)
		in.Open(ctx, w.store)
		ctx.OnAdvance(w.advance)
	})
}

func identifyByKey(key, _ []byte, found func(id []byte)) {
	if key != nil {
		found(key)
	}
}

// A rawField is a key or value as the topic has it. Records wait in this form, so that their
// Go types may change between deploys.
type rawField struct {
	Data []byte
	Null bool
}

func (f *rawField) bytes() []byte {
	switch {
	case f.Null:
		return nil
	case f.Data == nil:
		return []byte{}
	}
	return f.Data
}

// undecoded keeps a codec's name, by which a deploy is checked, and puts its work off.
func undecoded[T any](c codec.Codec[T]) codec.Codec[rawField] {
	if c == nil {
		return nil
	}
	return codec.New(c.Name(),
		func(dst []byte, f *rawField) ([]byte, error) { return append(dst, f.Data...), nil },
		func(data []byte, f *rawField) error { *f = rawField{data, data == nil}; return nil })
}

type rawPair struct{ Key, Value rawField }

type rawRecord = topology.Record[struct{}, rawPair]

type sinkTask[K, V any] struct {
	ctx    *topology.Context
	sink   topology.Sink[K, V]
	feed   topology.Feed
	keys   codec.Codec[K]
	values codec.Codec[V]
	stored codec.Codec[rawRecord]
	caller caller

	// Each bucket is a batch. Those from oldest up to open are closed. A row is
	// uvarint(replay number, or 0) | record, and a batch holds either replays or none.
	batches                *changelog.Buffer
	oldest, open           int64
	openRecords, openBytes int
	openReplays            bool
	record                 rawRecord
	scratch                []byte
	// replays is the last replay number.
	replays *changelog.Table[struct{}, uint64]
}

func (w *sinkTask[K, V]) load() {
	if buckets := w.batches.Buckets(); len(buckets) > 0 {
		w.oldest, w.open = buckets[0], buckets[len(buckets)-1]+1
	}
}

func (w *sinkTask[K, V]) store(r *topology.Record[rawField, rawField]) (err error) {
	var number uint64
	if w.ctx.Replaying() {
		number, _ = w.replays.Get(struct{}{})
		number++
		w.replays.Put(struct{}{}, number)
		if w.ctx.PassOver(r.Key.Data) {
			return nil
		}
	}
	w.record = rawRecord{Value: rawPair{r.Key, r.Value}, Meta: r.Meta}
	if w.scratch, err = w.stored.Append(binary.AppendUvarint(w.scratch[:0], number), &w.record); err != nil {
		return err
	}
	if w.openRecords > 0 && w.openReplays != (number > 0) {
		w.closeBatch()
	}
	w.openReplays = number > 0
	w.batches.Append(w.open, w.scratch)
	w.openRecords, w.openBytes = w.openRecords+1, w.openBytes+len(w.scratch)
	if w.openRecords >= sinkBatchRecords || w.openBytes >= sinkBatchBytes {
		w.closeBatch()
	}
	return nil
}

func (w *sinkTask[K, V]) closeBatch() {
	w.open, w.openRecords, w.openBytes = w.open+1, 0, 0
	w.ctx.SetFull(w.open-w.oldest >= maxWaitingBatches)
}

func (w *sinkTask[K, V]) advance(topology.Progress) topology.Standing {
	if w.oldest == w.open && w.openRecords > 0 {
		w.closeBatch()
	}
	waiting := w.open - w.oldest
	if waiting > 0 && w.caller.ready() {
		d := &delivery[K, V]{task: w, rows: slices.Collect(w.batches.Rows(w.oldest))}
		w.caller.start(d.write, d.settle)
	}
	w.ctx.SetFull(waiting >= maxWaitingBatches)
	return topology.Standing{Reached: topology.NoTime, Hold: topology.Never, Waiting: waiting > 0}
}

// A delivery is one attempt at one batch.
type delivery[K, V any] struct {
	task    *sinkTask[K, V]
	rows    [][]byte
	records []rawRecord
	// offsets has each record's place in its feed.
	offsets  []int64
	failures map[int64]error
}

var errTombstone = errors.New("a tombstone")

// write runs beside the task.
func (d *delivery[K, V]) write(ctx context.Context) error {
	w, feed := d.task, d.task.feed
	d.records, d.offsets, d.failures = make([]rawRecord, len(d.rows)), make([]int64, len(d.rows)), map[int64]error{}
	decoded, count := make([]topology.Record[K, V], len(d.rows)), 0
	for i, row := range d.rows {
		raw := &d.records[i]
		number, length := binary.Uvarint(row)
		if err := w.stored.Decode(row[length:], raw); err != nil {
			return topology.Stop(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
		}
		if d.offsets[i] = raw.Origin.Offset; number > 0 {
			d.offsets[i], feed.Topic = int64(number), w.feed.Topic+"/replayed"
		}
		switch err := w.decode(raw, &decoded[count]); {
		case errors.Is(err, codec.ErrUnavailable):
			return err
		case errors.Is(err, codec.ErrMisconfigured):
			return topology.Stop(err)
		case err != nil:
			d.failures[d.offsets[i]] = err
		default:
			decoded[count].Origin.Offset = d.offsets[i]
			count++
		}
	}
	if count == 0 {
		return nil
	}
	refused, err := w.sink.Write(ctx, topology.Batch[K, V]{Feed: feed, Records: decoded[:count]})
	maps.Copy(d.failures, refused)
	return err
}

func (w *sinkTask[K, V]) decode(raw *rawRecord, r *topology.Record[K, V]) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("decode: panic: %v", value)
		}
	}()
	*r = topology.Record[K, V]{Meta: raw.Meta}
	if err := w.keys.Decode(raw.Value.Key.bytes(), &r.Key); err != nil && !errors.Is(err, codec.ErrNull) {
		return fmt.Errorf("decode key: %w", err)
	}
	if err := w.values.Decode(raw.Value.Value.bytes(), &r.Value); raw.Value.Value.Null && errors.Is(err, codec.ErrNull) {
		return errTombstone
	} else if err != nil {
		return fmt.Errorf("decode value: %w", err)
	}
	return nil
}

// settle forgets the batch in the same transaction as writes its dead letters.
func (d *delivery[K, V]) settle() {
	w := d.task
	for i, offset := range d.offsets {
		switch r, failure := &d.records[i], d.failures[offset]; {
		case failure == nil:
			w.ctx.CountWritten()
		case errors.Is(failure, errTombstone):
			w.ctx.CountSkipped()
		default:
			letter := topology.Record[[]byte, []byte]{Key: r.Value.Key.bytes(), Value: r.Value.Value.bytes(), Meta: r.Meta}
			w.ctx.DeadLetter(&letter, failure)
		}
	}
	w.batches.Drop(w.oldest)
	w.oldest++
}

package topology

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// Read returns the committed records of a topic, from the earliest on first start.
// A record that cannot be decoded is a dead letter. A null key is the zero key. A
// tombstone is skipped and counted, unless the value's codec takes null.
//
// Nothing is assumed about how the topic is partitioned: stateful operators
// repartition it first.
func Read[K, V any](b *Builder, topic Topic[K, V]) Stream[K, V] {
	o := NewOperator(b, Spec{Kind: "Read", Name: topic.name})
	return read(o, topic.declare(o), topic.holdsRows(), func(m *kgo.Record, r *Record[K, V]) error {
		if err := topic.key.Decode(m.Key, &r.Key); errors.Is(err, codec.ErrNull) {
			r.Key = *new(K)
		} else if err != nil {
			return fmt.Errorf("decode key: %w", err)
		}
		if err := topic.value.Decode(m.Value, &r.Value); err != nil {
			return fmt.Errorf("decode value: %w", err)
		}
		return nil
	})
}

// ReadBytes is [Read] for operators that do their own decoding. Null is nil, and the
// bytes are not copied, so they are valid only while the record is in hand.
func ReadBytes(b *Builder, topic string) Stream[[]byte, []byte] {
	o := NewOperator(b, Spec{Kind: "Read", Name: topic})
	return read(o, &graph.Topic{Name: topic, Codecs: "bytes"}, false, func(m *kgo.Record, r *Record[[]byte, []byte]) error {
		r.Key, r.Value = m.Key, m.Value
		return nil
	})
}

func read[K, V any](o *Operator, topic *graph.Topic, holdsRows bool, decode func(*kgo.Record, *Record[K, V]) error) Stream[K, V] {
	o.node.Reads = topic
	out := o.AddOutput[K, V]("records")
	o.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		r := Record[K, V]{Origin: Origin{source: flow.SourceIDOf(topic.Name)}}
		if holdsRows {
			ctx.OnIdentify(func(key, _ []byte, found func([]byte)) { found(key) })
		}
		ctx.op.Consume = func(m *kgo.Record) {
			if holdsRows && ctx.Replaying() && ctx.PassOver(m.Key) {
				return
			}
			err := decode(m, &r)
			switch {
			case err == nil:
				r.Time, r.Watermark, r.Headers = m.Timestamp.UnixMilli(), NoTime, m.Headers
				r.Origin.Partition, r.Origin.Offset = m.Partition, m.Offset
				emitter.Forward(&r)
			case m.Value == nil && errors.Is(err, codec.ErrNull):
				ctx.CountSkipped()
			default:
				ctx.Fail(err)
			}
		}
	})
	return out.Stream()
}

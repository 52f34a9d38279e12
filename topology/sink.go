package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
)

// To writes the stream to a topic, with its headers. Keys are placed as the Java
// client places them, unless [Topic.PartitionedBy] says otherwise. Readers must use
// isolation level read_committed. A record that cannot be encoded, or is too large for
// the topic, is a dead letter.
func (s Stream[K, V]) To(topic Topic[K, V]) {
	o := NewOperator(s.builder, Spec{Kind: "To", Name: topic.name})
	in := o.AddInput(s)
	o.node.Writes = append(o.node.Writes, topic.declare(o))
	o.OnOpen(func(ctx *Context) { in.Open(ctx, newWriter(ctx, topic).write) })
}

// Route writes each record to the topic that choose returns for it. That must be one
// of topics, so that all can be created and described in advance.
func (s Stream[K, V]) Route(choose func(K, V) Topic[K, V], topics ...Topic[K, V]) {
	o := NewOperator(s.builder, Spec{Kind: "Route"})
	o.Require(choose != nil, "the function is nil")
	o.Require(len(topics) > 0, "list the topics that it may choose")
	in := o.AddInput(s)
	for _, topic := range topics {
		o.node.Writes = append(o.node.Writes, topic.declare(o))
	}
	o.OnOpen(func(ctx *Context) {
		writers := map[string]*writer[K, V]{}
		for _, topic := range topics {
			writers[topic.name] = newWriter(ctx, topic)
		}
		in.Open(ctx, func(r *Record[K, V]) error {
			name := choose(r.Key, r.Value).name
			if w := writers[name]; w != nil {
				return w.write(r)
			}
			return fmt.Errorf("topic %q was chosen, but is not among those given to Route", name)
		})
	})
}

type writer[K, V any] struct {
	topic      Topic[K, V]
	op         *flow.Operator
	to         *flow.Destination
	key, value []byte // scratch space
}

func newWriter[K, V any](ctx *Context, topic Topic[K, V]) *writer[K, V] {
	scope := ctx.op.Scope
	return &writer[K, V]{topic: topic, op: ctx.op, to: scope.Destinations[scope.Topic(topic.name)], key: make([]byte, 0, 64), value: make([]byte, 0, 64)}
}

func (w *writer[K, V]) write(r *Record[K, V]) (err error) {
	scope := w.op.Scope
	m := kgo.Record{Partition: flow.ByKey, Headers: r.Headers}
	if m.Key, err = encode(w.topic.key, &r.Key, &w.key); err != nil {
		return fmt.Errorf("encode key: %w", err)
	}
	if m.Value, err = encode(w.topic.value, &r.Value, &w.value); err != nil {
		return fmt.Errorf("encode value: %w", err)
	}
	if m.Key == nil && w.topic.compacted {
		return errors.New("the key is null, which a compacted topic refuses")
	}
	if size := flow.RecordSize(&m); size > w.to.Limit {
		return fmt.Errorf("the record takes %d bytes, and topic %s accepts %d", size, w.to.Topic, w.to.Limit)
	}
	if w.topic.partitioner != nil && m.Key != nil {
		partitions := int(w.to.Partitions)
		partition := w.topic.partitioner(m.Key, partitions)
		if partition < 0 || partition >= partitions {
			return Stop(fmt.Errorf("the partitioner of topic %s chose partition %d; want 0 to %d", w.to.Topic, partition, partitions-1))
		}
		m.Partition = int32(partition)
	}
	if w.topic.stamped && r.Time > 0 {
		m.Timestamp = time.UnixMilli(min(r.Time, scope.Now))
	}
	scope.Send(w.to, &m)
	w.op.Count(flow.Written)
	return nil
}

// encode returns nil for Kafka's null, and otherwise bytes in the scratch space.
func encode[T any](c codec.Codec[T], value *T, scratch *[]byte) ([]byte, error) {
	encoded, err := c.Append((*scratch)[:0], value)
	switch {
	case errors.Is(err, codec.ErrNull):
		return nil, nil
	case err != nil:
		return nil, err
	case encoded != nil:
		*scratch = encoded
	}
	return (*scratch)[:len(encoded)], nil
}

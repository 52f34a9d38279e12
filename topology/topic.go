package topology

import (
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Topic is a Kafka topic with the codecs of its keys and values.
type Topic[K, V any] struct {
	name      string
	key       codec.Codec[K]
	value     codec.Codec[V]
	compacted bool
	stamped   bool
	// partitioner is nil for the Java client's.
	partitioner Partitioner
}

// NewTopic declares a topic. A service creates the topics that it writes, unless
// they exist, and waits for those that it only reads.
func NewTopic[K, V any](name string, key codec.Codec[K], value codec.Codec[V]) Topic[K, V] {
	return Topic[K, V]{name: name, key: key, value: value}
}

// Compacted has the topic created with log compaction, as suits running totals.
func (t Topic[K, V]) Compacted() Topic[K, V] {
	t.compacted = true
	return t
}

// StampedWithEventTime has records written with their event time as their Kafka
// timestamp, but never a future one. By default they get the time of writing, so that
// retention cannot delete a replay of old events unread.
func (t Topic[K, V]) StampedWithEventTime() Topic[K, V] {
	t.stamped = true
	return t
}

// PartitionedBy has keys placed by partitioner instead of as the Java client places them, for a
// topic that is shared with programs that use another hash. It matters only to writing.
func (t Topic[K, V]) PartitionedBy(partitioner Partitioner) Topic[K, V] {
	t.partitioner = partitioner
	return t
}

// WithTombstones returns the same topic with values that can be nil, which is a tombstone.
func WithTombstones[K, V any](topic Topic[K, V]) Topic[K, *V] {
	nullable := Topic[K, *V]{name: topic.name, key: topic.key, compacted: topic.compacted, stamped: topic.stamped, partitioner: topic.partitioner}
	if topic.value != nil {
		nullable.value = codec.Nullable(topic.value)
	}
	return nullable
}

// Name returns the topic's name, without any namespace.
func (t Topic[K, V]) Name() string { return t.name }

// Codecs returns the codecs of the topic's keys and values.
func (t Topic[K, V]) Codecs() (codec.Codec[K], codec.Codec[V]) { return t.key, t.value }

// holdsRows reports whether a later record replaces an earlier one of its key, as in a topic that
// is compacted or has tombstones. A pointer type alone is no sign of that: Protobuf events are pointers.
func (t Topic[K, V]) holdsRows() bool {
	return t.compacted || t.value != nil && strings.HasPrefix(t.value.Name(), "nullable(")
}

func (t Topic[K, V]) declare(o *Operator) *graph.Topic {
	declared := &graph.Topic{Name: t.name, Compacted: t.compacted}
	if t.key == nil || t.value == nil {
		o.Require(false, "topic %q lacks a codec; make it with NewTopic", t.name)
		return declared
	}
	o.Check(errors.Join(codec.Check(t.key), codec.Check(t.value)))
	declared.Codecs = fmt.Sprintf("%s,%s", t.key.Name(), t.value.Name())
	return declared
}

package topology

import "github.com/millrace-go/millrace/codec"

// WithTombstones returns the same topic with values that can be nil, which is a tombstone.
func WithTombstones[K, V any](topic Topic[K, V]) Topic[K, *V] {
	nullable := Topic[K, *V]{name: topic.name, key: topic.key, compacted: topic.compacted, stamped: topic.stamped, partitioner: topic.partitioner}
	if topic.value != nil {
		nullable.value = codec.Nullable(topic.value)
	}
	return nullable
}

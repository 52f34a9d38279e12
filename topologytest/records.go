package topologytest

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/topology"
)

// A Record is a committed record of a topic.
type Record[K, V any] struct {
	Key       K
	Value     V
	Headers   map[string]string
	Partition int
	Timestamp time.Time
	// Tombstone says that the value is null.
	Tombstone bool
}

// Send writes values to an input under one key, placed as the Java client places it, and
// stamped with the cluster's clock.
func Send[K, V any](c *Cluster, topic topology.Topic[K, V], key K, values ...V) {
	c.t.Helper()
	SendTo(c, topic, flow.ByKey, key, values...)
}

// SendTo is [Send] to a partition of the test's choice.
func SendTo[K, V any](c *Cluster, topic topology.Topic[K, V], partition int, key K, values ...V) {
	c.t.Helper()
	keyCodec, valueCodec := topic.Codecs()
	for _, value := range values {
		c.SendBytes(topic.Name(), partition, encode(c, keyCodec, key), encode(c, valueCodec, value))
	}
}

// Delete writes a tombstone for a key, placed as by [Send].
func Delete[K, V any](c *Cluster, topic topology.Topic[K, V], key K) {
	c.t.Helper()
	Send(c, topology.WithTombstones(topic), key, nil)
}

func encode[T any](c *Cluster, with codec.Codec[T], value T) []byte {
	c.t.Helper()
	data, err := with.Append([]byte{}, &value)
	if errors.Is(err, codec.ErrNull) {
		return nil
	}
	if err != nil {
		c.t.Fatalf("encode %v: %v", value, err)
	}
	return data
}

// SendBytes writes a record as it is. Nil is Kafka's null.
func (c *Cluster) SendBytes(topic string, partition int, key, value []byte, headers ...topology.Header) {
	c.t.Helper()
	c.requireTopic(topic)
	if partitions := len(c.logs[topic]); partition >= partitions {
		c.t.Fatalf("topic %q has no partition %d here, only %d in all; Options.InputPartitions gives it more", topic, partition, partitions)
	}
	r := &kgo.Record{Topic: topic, Partition: int32(partition), Key: slices.Clone(key), Value: slices.Clone(value)}
	for _, h := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
	c.append(r)
}

func (c *Cluster) requireTopic(name string) {
	c.t.Helper()
	if c.logs[name] == nil {
		c.t.Fatalf("the topology neither reads nor writes topic %q; its inputs are %q", name, c.env.Plan.InputNames())
	}
}

// Read returns all that has been committed to a topic so far, in order.
func Read[K, V any](c *Cluster, topic topology.Topic[K, V]) []Record[K, V] {
	c.t.Helper()
	c.requireTopic(topic.Name())
	keyCodec, valueCodec := topic.Codecs()
	var records []Record[K, V]
	for _, m := range c.written[topic.Name()] {
		r := Record[K, V]{Partition: int(m.Partition), Timestamp: m.Timestamp, Tombstone: m.Value == nil, Headers: map[string]string{}}
		for _, err := range []error{keyCodec.Decode(m.Key, &r.Key), valueCodec.Decode(m.Value, &r.Value)} {
			if err != nil && !errors.Is(err, codec.ErrNull) {
				c.t.Fatalf("decode %s: %v", flow.OriginText(m.Topic, m.Partition, m.Offset), err)
			}
		}
		for _, h := range m.Headers {
			r.Headers[h.Key] = string(h.Value)
		}
		records = append(records, r)
	}
	return records
}

// Values returns the values of [Read].
func Values[K, V any](c *Cluster, topic topology.Topic[K, V]) []V {
	c.t.Helper()
	var values []V
	for _, r := range Read(c, topic) {
		values = append(values, r.Value)
	}
	return values
}

// Latest returns the last value of each key, as a compacted topic ends up: a tombstone
// removes its key.
func Latest[K comparable, V any](c *Cluster, topic topology.Topic[K, V]) map[K]V {
	c.t.Helper()
	latest := map[K]V{}
	for _, r := range Read(c, topic) {
		if r.Tombstone {
			delete(latest, r.Key)
		} else {
			latest[r.Key] = r.Value
		}
	}
	return latest
}

// DeadLetters returns the records that have failed so far.
func (c *Cluster) DeadLetters() []Record[string, string] {
	c.t.Helper()
	text := codec.New("text", codec.String.Append, func(data []byte, value *string) error {
		*value = string(data)
		return nil
	})
	return Read(c, topology.NewTopic(c.env.Plan.DeadLetters(), text, text))
}

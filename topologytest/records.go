package topologytest

import (
	"cmp"
	"errors"
	"fmt"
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
func (c *Cluster) Send[K, V any](topic topology.Topic[K, V], key K, values ...V) {
	if err := c.send(topic, flow.ByKey, key, values); err != nil {
		c.t.Helper() // which costs more than sending, and so waits for a failure
		c.t.Fatalf("%v", err)
	}
}

// SendTo is [Cluster.Send] to a partition of the test's choice.
func (c *Cluster) SendTo[K, V any](topic topology.Topic[K, V], partition int, key K, values ...V) {
	if err := c.send(topic, partition, key, values); err != nil {
		c.t.Helper()
		c.t.Fatalf("%v", err)
	}
}

// SendTombstone writes a tombstone for a key, placed as by [Cluster.Send].
func (c *Cluster) SendTombstone[K, V any](topic topology.Topic[K, V], key K) {
	c.t.Helper()
	c.Send(topology.WithTombstones(topic), key, nil)
}

// SendBytes writes a record as it is. Nil is Kafka's null.
func (c *Cluster) SendBytes(topic string, partition int, key, value []byte, headers ...topology.Header) {
	r := &kgo.Record{Topic: topic, Partition: int32(partition), Key: slices.Clone(key), Value: slices.Clone(value), Headers: slices.Clone(headers)}
	if err := c.write(r); err != nil {
		c.t.Helper()
		c.t.Fatalf("%v", err)
	}
}

func (c *Cluster) send[K, V any](topic topology.Topic[K, V], partition int, key K, values []V) (err error) {
	keyCodec, valueCodec := topic.Codecs()
	for i := 0; i < len(values) && err == nil; i++ {
		r := &kgo.Record{Topic: topic.Name(), Partition: int32(partition)}
		if err = cmp.Or(encode(keyCodec, &key, &r.Key), encode(valueCodec, &values[i], &r.Value)); err == nil {
			err = c.write(r)
		}
	}
	return err
}

func encode[T any](with codec.Codec[T], value *T, to *[]byte) error {
	data, err := with.Append([]byte{}, value)
	switch {
	case err == nil:
		*to = data
	case !errors.Is(err, codec.ErrNull):
		return fmt.Errorf("encode %v: %w", *value, err)
	}
	return nil
}

func (c *Cluster) write(r *kgo.Record) error {
	if err := c.checkTopic(r.Topic); err != nil {
		return err
	}
	if partitions := len(c.logs[r.Topic]); int(r.Partition) >= partitions {
		return fmt.Errorf("topic %q has no partition %d here, only %d in all; Options.InputPartitions gives it more", r.Topic, r.Partition, partitions)
	}
	c.append(r)
	return nil
}

func (c *Cluster) checkTopic(name string) error {
	if c.logs[name] == nil {
		return fmt.Errorf("the topology neither reads nor writes topic %q; its inputs are %q", name, c.env.Plan.InputNames())
	}
	return nil
}

// Read returns all that has been committed to a topic so far, in order.
func (c *Cluster) Read[K, V any](topic topology.Topic[K, V]) []Record[K, V] {
	c.t.Helper()
	if err := c.checkTopic(topic.Name()); err != nil {
		c.t.Fatalf("%v", err)
	}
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

// Values returns the values of [Cluster.Read].
func (c *Cluster) Values[K, V any](topic topology.Topic[K, V]) []V {
	c.t.Helper()
	var values []V
	for _, r := range c.Read(topic) {
		values = append(values, r.Value)
	}
	return values
}

// Latest returns the last value of each key, as a compacted topic ends up: a tombstone
// removes its key.
func (c *Cluster) Latest[K comparable, V any](topic topology.Topic[K, V]) map[K]V {
	c.t.Helper()
	latest := map[K]V{}
	for _, r := range c.Read(topic) {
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
	return c.Read(topology.NewTopic(c.env.Plan.DeadLetters(), text, text))
}

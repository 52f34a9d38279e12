// Package gokacompat lets a topology share topics and codecs with programs built on
// github.com/lovoo/goka, which it does not import.
package gokacompat

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A Codec is anything with the methods of goka.Codec. It must be safe for concurrent use.
type Codec interface {
	Encode(value any) ([]byte, error)
	Decode(data []byte) (any, error)
}

// Adapt makes a typed codec of a goka codec. T is the type that it takes and returns, often a
// pointer; a value of another type is an error. It is never given Kafka's null to decode, and null
// is written if it encodes to nil.
func Adapt[T any](c Codec) codec.Codec[T] {
	if c == nil {
		return nil // which building the topology reports
	}
	return codec.New("goka", func(dst []byte, value *T) ([]byte, error) {
		data, err := c.Encode(*value)
		if err == nil && data == nil {
			err = codec.ErrNull
		}
		if dst == nil {
			return bytes.Clone(data), err // an empty encoding is not null
		}
		return append(dst, data...), err
	}, func(data []byte, value *T) error {
		if data == nil {
			return codec.ErrNull
		}
		decoded, err := c.Decode(bytes.Clone(data)) // goka's codecs may keep their input
		if err != nil {
			return err
		}
		var fits bool
		if *value, fits = decoded.(T); !fits {
			return fmt.Errorf("%T decoded a %T, not a %v; give gokacompat.Adapt the type that it returns", c, decoded, reflect.TypeFor[T]())
		}
		return nil
	})
}

// Stream declares a topic as goka has it: keys are strings, and are placed by Sarama's hash.
// goka must be set to read it with isolation level read_committed.
func Stream[V any](topic string, values codec.Codec[V]) topology.Topic[string, V] {
	return topology.NewTopic(topic, codec.String, values).PartitionedBy(topology.SaramaPartitioner)
}

// GroupTable declares the table of a goka group, to be read with processors.ReadTable or
// [topology.ReadGlobalTable]. Do not write it: goka never finishes loading a table that ends in a
// transaction marker.
func GroupTable[V any](group string, values codec.Codec[V]) topology.Topic[string, V] {
	return Stream(group+"-table", values).Compacted()
}

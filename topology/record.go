package topology

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
)

// Event times are epoch milliseconds. NoTime is before all of them, and Never after.
const (
	NoTime = flow.NoTime
	Never  = flow.Never
)

// A Record is one element of a stream.
type Record[K, V any] struct {
	Key   K
	Value V
	Meta
}

// Meta is what travels with a key and value.
type Meta struct {
	// Time is the event time: the Kafka timestamp, until [Stream.EventTime] sets it.
	// It is NoTime for a record that [UndatedIsLate] let through.
	Time int64
	// Watermark is that of the record's own source partition just before it was read,
	// or NoTime. Lateness is judged by it, so that it does not depend on fetch order.
	Watermark int64
	Origin    Origin
	// Headers are shared between records: replace the slice, never change it.
	Headers []Header
}

// Header returns the value of the last header called name.
func (m *Meta) Header(name string) (value []byte, found bool) {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == name {
			return h.Value, true
		}
	}
	return nil, false
}

// WithHeader returns a copy that has the header called name, in place of any that it had.
func (m *Meta) WithHeader(name string, value []byte) Meta {
	changed := m.WithoutHeaders(name)
	changed.Headers = append(changed.Headers, Header{Key: name, Value: value})
	return changed
}

// WithoutHeaders returns a copy that lacks the named headers. Its slice is its own.
func (m *Meta) WithoutHeaders(names ...string) Meta {
	changed := *m
	changed.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool { return slices.Contains(names, h.Key) })
	return changed
}

// Compare orders records by event time, then source partition, then offset.
func (m *Meta) Compare(other *Meta) int {
	if m.Time != other.Time {
		return cmp.Compare(m.Time, other.Time)
	}
	return m.Origin.Compare(other.Origin)
}

// An Origin is the input record that a record came from. [Context.OriginText] adds
// the name of its topic.
type Origin struct {
	// The order of the fields is the order of origins, also as part of a table's key.
	Partition int32
	Offset    int64
	source    flow.SourceID
}

// Compare orders origins by partition, then offset, and topics arbitrarily but
// always alike.
func (o Origin) Compare(other Origin) int {
	return cmp.Or(cmp.Compare(o.Partition, other.Partition), cmp.Compare(o.Offset, other.Offset), cmp.Compare(o.source, other.source))
}

// A Header is a Kafka record header: a string Key and a []byte Value.
type Header = kgo.RecordHeader

// RecordCodec returns the form in which whole records are repartitioned and buffered:
//
//	uvarint(len(key)) | key in codec.Key's form
//	varint(time) | varint(time - watermark)
//	uvarint(partition) | uvarint(offset) | uvarint(source)
//	uvarint(headers) | { uvarint(len) | name | uvarint(len) | value }
//	value in codec.Binary's form
func RecordCodec[K, V any]() codec.Codec[Record[K, V]] {
	return &recordCodec[K, V]{codec.Key[K](), codec.Binary[V]()}
}

type recordCodec[K, V any] struct {
	key   codec.Codec[K]
	value codec.Codec[V]
}

func (c *recordCodec[K, V]) Name() string { return c.key.Name() + "," + c.value.Name() }

func (c *recordCodec[K, V]) Err() error {
	return errors.Join(codec.Check(c.key), codec.Check(c.value))
}

func (c *recordCodec[K, V]) Append(dst []byte, r *Record[K, V]) ([]byte, error) {
	start := len(dst)
	dst, err := c.key.Append(append(dst, 0), &r.Key)
	if err != nil {
		return nil, fmt.Errorf("encode key: %w", err)
	}
	if length := len(dst) - start - 1; length < 0x80 {
		dst[start] = byte(length)
	} else {
		dst = slices.Replace(dst, start, start+1, binary.AppendUvarint(nil, uint64(length))...)
	}
	dst = binary.AppendVarint(binary.AppendVarint(dst, r.Time), r.Time-r.Watermark)
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(r.Origin.Partition)), uint64(r.Origin.Offset))
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(r.Origin.source)), uint64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = flow.AppendBytes(flow.AppendBytes(dst, h.Key), h.Value)
	}
	return c.value.Append(dst, &r.Value)
}

func (c *recordCodec[K, V]) Decode(data []byte, r *Record[K, V]) error {
	in := flow.Reader{Data: data}
	key := in.Bytes()
	r.Time = in.Varint()
	r.Watermark = r.Time - in.Varint()
	r.Origin = Origin{int32(in.Uvarint()), int64(in.Uvarint()), flow.SourceID(in.Uvarint())}
	r.Headers = nil
	for n := in.Uvarint(); n > 0 && in.Err == nil; n-- {
		r.Headers = append(r.Headers, Header{Key: string(in.Bytes()), Value: slices.Clone(in.Bytes())})
	}
	if in.Err != nil {
		return in.Err
	}
	if err := c.key.Decode(key, &r.Key); err != nil {
		return err
	}
	return c.value.Decode(in.Data, &r.Value)
}

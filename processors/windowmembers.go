package processors

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A memberCodec packs the records of a partial, without their key. Each is
//
//	uvarint(2*len(row) + 1) | row, as topology.RecordCodec writes it
//
// or, if it has no headers and comes from the same partition as the one before,
//
//	uvarint(2*len(row)) | varint(time) | varint(watermark) | varint(offset) | value
//
// where the three numbers are differences from that one's.
type memberCodec[V any] struct {
	whole  codec.Codec[topology.Record[struct{}, V]]
	value  codec.Codec[V]
	record topology.Record[struct{}, V]
	row    []byte
}

func newMemberCodec[V any]() memberCodec[V] {
	return memberCodec[V]{whole: topology.RecordCodec[struct{}, V](), value: codec.Binary[V](), row: make([]byte, 0, 64)}
}

// A memberMark is what the next member is counted from.
type memberMark struct {
	time, watermark int64
	origin          topology.Origin
}

// append adds a record to members, whose last is at the mark.
func (m *memberCodec[V]) append(members []byte, last *memberMark, value *V, meta *topology.Meta) (_ []byte, err error) {
	form, sameSource := 0, last.origin
	if sameSource.Offset = meta.Origin.Offset; len(members) > 0 && sameSource == meta.Origin && len(meta.Headers) == 0 {
		m.row = binary.AppendVarint(binary.AppendVarint(m.row[:0], meta.Time-last.time), meta.Watermark-last.watermark)
		m.row, err = m.value.Append(binary.AppendVarint(m.row, meta.Origin.Offset-last.origin.Offset), value)
	} else {
		form, m.record.Value, m.record.Meta = 1, *value, *meta
		m.row, err = m.whole.Append(m.row[:0], &m.record)
	}
	if err == nil && len(m.row) > maxMemberBytes {
		err = fmt.Errorf("the record takes %d bytes, and the limit is %d", len(m.row), maxMemberBytes)
	}
	if err != nil {
		return members, err
	}
	*last = memberMark{meta.Time, meta.Watermark, meta.Origin}
	return append(binary.AppendUvarint(members, uint64(2*len(m.row)+form)), m.row...), nil
}

// maxMemberBytes leaves room in a repartitioned row for a full partial besides.
const maxMemberBytes = changelog.MaxEntryBytes

// next decodes the first of members over the one before it.
func (m *memberCodec[V]) next(members []byte) (rest []byte, err error) {
	header, n := binary.Uvarint(members)
	if n <= 0 || header/2 > uint64(len(members)-n) {
		return nil, changelog.ErrUnreadable
	}
	row, rest := members[n:][:header/2], members[n:][header/2:]
	if header%2 == 1 {
		return rest, m.whole.Decode(row, &m.record)
	}
	for _, field := range [...]*int64{&m.record.Time, &m.record.Watermark, &m.record.Origin.Offset} {
		difference, n := binary.Varint(row)
		if n <= 0 {
			return nil, changelog.ErrUnreadable
		}
		*field, row = *field+difference, row[n:]
	}
	m.record.Headers = nil
	return rest, m.value.Decode(row, &m.record.Value)
}

// unpack yields a partial's records. Each is valid until the next.
func unpack[K, V any](ctx *topology.Context, m *memberCodec[V], r *topology.Record[K, V], members []byte) iter.Seq[*topology.Record[K, V]] {
	return func(yield func(*topology.Record[K, V]) bool) {
		for err := error(nil); len(members) > 0; {
			if members, err = m.next(members); !readable(ctx, err) {
				return
			}
			if r.Value, r.Meta = m.record.Value, m.record.Meta; !yield(r) {
				return
			}
		}
	}
}

// readable stops the service if stored bytes did not decode.
func readable(ctx *topology.Context, err error) bool {
	if err != nil {
		ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
	}
	return err == nil
}

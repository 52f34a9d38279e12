// Package recordbatch writes and reads Kafka's record batches, format 2.
//
// franz-go's producer and consumer keep a struct of 160 bytes for each record, and all bytes
// uncompressed. Here records wait compressed and free of pointers, so a commit can hold a second's
// work in little memory, and a record is unpacked just before it is handled.
package recordbatch

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in a batch's header.
const (
	lengthEnd   = 12
	magicAt     = 16
	checksumEnd = 21
	headerSize  = 61
)

// Bits of a batch's attributes.
const (
	compressionMask = 0x07
	brokerTime      = 0x08
	transactional   = 0x10
	control         = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// AppendBody appends the part of a record that does not depend on its place in a batch.
func AppendBody(dst, key, value []byte, headers []kgo.RecordHeader) []byte {
	dst = appendNullable(appendNullable(dst, key), value)
	dst = binary.AppendVarint(dst, int64(len(headers)))
	for _, h := range headers {
		dst = appendNullable(append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...), h.Value)
	}
	return dst
}

func appendNullable(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// A Builder collects the records of one batch. The zero value is empty.
type Builder struct {
	records               []byte
	pooled                *[FullSize]byte // under records, once they are many
	count                 int32
	firstTime, latestTime int64
}

// FullSize is the most that a batch of several records should take, uncompressed.
const FullSize = 256 << 10

var recordBuffers = sync.Pool{New: func() any { return new([FullSize]byte) }}

// Size returns the bytes of the records, uncompressed.
func (b *Builder) Size() int { return len(b.records) }

// MaxFraming is the most that Add puts around a body.
const MaxFraming = 21

// Add copies a record, given its time in epoch milliseconds and what AppendBody made of it.
func (b *Builder) Add(at int64, body []byte) {
	if b.count == 0 {
		b.firstTime, b.latestTime = at, at
	}
	if b.pooled == nil && len(b.records)+len(body) > FullSize/8 {
		b.pooled = recordBuffers.Get().(*[FullSize]byte)
		b.records = append(b.pooled[:0], b.records...)
	}
	var space [MaxFraming]byte
	place := binary.AppendVarint(binary.AppendVarint(space[:1], at-b.firstTime), int64(b.count))
	b.records = append(append(binary.AppendVarint(b.records, int64(len(place)+len(body))), place...), body...)
	b.count, b.latestTime = b.count+1, max(b.latestTime, at)
}

// A Batch is finished but for its producer's identity.
type Batch struct {
	Count int32
	// Data is what a produce request takes, once Sign has put the header at its start.
	Data   []byte
	header kmsg.RecordBatch
}

var compressBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Finish empties a builder that has records. A nil compressor leaves them as they are.
func (b *Builder) Finish(compressor kgo.Compressor) Batch {
	records, codec := b.records, kgo.CodecNone
	if compressor != nil {
		buffer := compressBuffers.Get().(*bytes.Buffer)
		defer compressBuffers.Put(buffer)
		buffer.Reset()
		if compressed, used := compressor.Compress(buffer, records); used > kgo.CodecNone && len(compressed) < len(records) {
			records, codec = compressed, used
		}
	}
	batch := Batch{Count: b.count, Data: append(slices.Clip(noHeader[:]), records...), header: kmsg.RecordBatch{
		Length: int32(headerSize + len(records) - lengthEnd), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec) | transactional,
		LastOffsetDelta: b.count - 1, FirstTimestamp: b.firstTime, MaxTimestamp: b.latestTime, NumRecords: b.count,
	}}
	if b.pooled != nil {
		recordBuffers.Put(b.pooled)
	}
	*b = Builder{}
	return batch
}

var noHeader [headerSize]byte

// Sign makes the batch part of a producer's transaction.
func (b *Batch) Sign(producerID int64, epoch int16, sequence int32) {
	b.header.ProducerID, b.header.ProducerEpoch, b.header.FirstSequence = producerID, epoch, sequence
	b.header.AppendTo(b.Data[:0])
	binary.BigEndian.PutUint32(b.Data[magicAt+1:], crc32.Checksum(b.Data[checksumEnd:], castagnoli))
}

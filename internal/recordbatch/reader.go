package recordbatch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Reader unpacks the committed records of one partition of a fetch response, a few at a time.
type Reader struct {
	// End is the offset after the last whole batch, which may hold markers or aborted records only.
	End int64
	// Largest is the size of the largest batch, compressed.
	Largest int

	topic     string
	partition int32
	from      int64
	batches   []kmsg.RecordBatch // committed, and not opened yet
	legacy    []*kgo.Record

	open     kmsg.RecordBatch // its Records are those not read yet, uncompressed
	openSize int
	structs  []kgo.Record
	records  []*kgo.Record
}

var (
	errCorrupt   = errors.New("a record batch is corrupt")
	decompressor = kgo.DefaultDecompressor()
)

// NewReader checks the batches of a read_committed fetch that asked for the offset from.
func NewReader(topic string, fetched *kmsg.FetchResponseTopicPartition, from int64) (*Reader, error) {
	r := &Reader{End: from, topic: topic, partition: fetched.Partition, from: from}
	aborts := newAborts(fetched.AbortedTransactions)
	for data := fetched.RecordBatches; len(data) > magicAt; {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))
		if size > len(data) {
			break // a broker may cut the last batch short
		}
		if data[magicAt] < 2 {
			return readLegacy(topic, fetched, from)
		}
		var batch kmsg.RecordBatch
		if batch.ReadFrom(data[:size]) != nil || batch.Magic != 2 || uint32(batch.CRC) != crc32.Checksum(data[checksumEnd:size], castagnoli) {
			return nil, errCorrupt
		}
		end := batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		if aborts.admit(&batch) && end > from && batch.NumRecords > 0 {
			r.batches = append(r.batches, batch)
		}
		r.End, r.Largest, data = max(r.End, end), max(r.Largest, size), data[size:]
	}
	return r, nil
}

// readLegacy has kgo unpack a log from before Kafka 0.11, which brokers before 4.0 may still hold.
func readLegacy(topic string, fetched *kmsg.FetchResponseTopicPartition, from int64) (*Reader, error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: topic, Partition: fetched.Partition}
	r := new(Reader)
	p, end := kgo.ProcessFetchPartition(options, fetched, decompressor, func(m kgo.FetchBatchMetrics) {
		r.Largest, r.openSize = max(r.Largest, m.CompressedBytes), r.openSize+m.UncompressedBytes
	})
	r.End, r.legacy = end, p.Records
	return r, p.Err
}

// aborts tracks which producers are inside an aborted transaction.
type aborts struct {
	ahead []kmsg.FetchResponseTopicPartitionAbortedTransaction // by first offset
	open  map[int64]bool
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) aborts {
	if len(listed) == 0 {
		return aborts{}
	}
	return aborts{open: map[int64]bool{}, ahead: slices.SortedFunc(slices.Values(listed), func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})}
}

// admit sees every batch in order, and reports whether it holds committed records.
func (a *aborts) admit(batch *kmsg.RecordBatch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= batch.FirstOffset+int64(batch.LastOffsetDelta) {
		a.open[a.ahead[0].ProducerID], a.ahead = true, a.ahead[1:]
	}
	if batch.Attributes&control == 0 {
		return batch.Attributes&transactional == 0 || !a.open[batch.ProducerID]
	}
	var marker kmsg.Record
	if a.open[batch.ProducerID] && marker.ReadFrom(batch.Records) == nil && len(marker.Key) >= 4 &&
		kmsg.ControlRecordKeyType(binary.BigEndian.Uint16(marker.Key[2:])) == kmsg.ControlRecordKeyTypeAbort {
		delete(a.open, batch.ProducerID)
	}
	return false
}

// Unpacked returns the size of the batch in hand, uncompressed.
func (r *Reader) Unpacked() int { return r.openSize }

// recordsAtOnce keeps their structs in the processor's nearest cache.
const recordsAtOnce = 64

// Next returns more records, or none at the end. The next call reuses their structs, but never the
// bytes that those point to, so user code that keeps some comes to no harm.
func (r *Reader) Next() ([]*kgo.Record, error) {
	r.records, r.legacy = append(r.records[:0], r.legacy...), nil
	for len(r.records) == 0 && (r.open.NumRecords > 0 || len(r.batches) > 0) {
		var err error
		if r.open.NumRecords == 0 {
			err = r.openNext()
		} else {
			err = r.unpack()
		}
		if err != nil {
			return nil, fmt.Errorf("read %s:%d at offset %d: %w", r.topic, r.partition, r.open.FirstOffset, err)
		}
	}
	return r.records, nil
}

func (r *Reader) openNext() (err error) {
	r.open, r.batches = r.batches[0], r.batches[1:]
	r.open.Records, err = decompressor.Decompress(r.open.Records, kgo.CompressionCodecType(r.open.Attributes&compressionMask))
	r.openSize = len(r.open.Records)
	if wanted := int(min(r.open.NumRecords, recordsAtOnce)); wanted > len(r.structs) {
		r.structs = make([]kgo.Record, wanted)
		for i := range r.structs {
			r.structs[i].Topic, r.structs[i].Partition = r.topic, r.partition
		}
	}
	return err
}

func (r *Reader) unpack() error {
	batch := &r.open
	in := fields{data: batch.Records}
	var stamp time.Time
	stampMillis := int64(-1 << 63)
	for ; batch.NumRecords > 0 && len(r.records) < len(r.structs); batch.NumRecords-- {
		record := &r.structs[len(r.records)]
		length := in.varint()
		start := in.at
		in.at++ // no attribute is in use
		millis := batch.FirstTimestamp + in.varint()
		if batch.Attributes&brokerTime != 0 {
			millis = batch.MaxTimestamp
		}
		if millis != stampMillis {
			stamp, stampMillis = time.UnixMilli(millis), millis
		}
		record.Timestamp, record.Offset = stamp, batch.FirstOffset+in.varint()
		if in.body(record); in.failed || int64(in.at-start) != length {
			return errCorrupt
		}
		if record.Offset >= r.from {
			r.records = append(r.records, record)
		}
	}
	batch.Records = batch.Records[in.at:]
	return nil
}

// ReadBody is the inverse of AppendBody. The record points into body.
func ReadBody(body []byte, record *kgo.Record) { (&fields{data: body}).body(record) }

// fields reads on after a failure, giving zeros, so that a record is checked once.
type fields struct {
	data   []byte
	at     int
	failed bool
}

func (f *fields) varint() int64 {
	var n uint64
	for shift := uint(0); f.at < len(f.data) && shift < 64; shift += 7 {
		b := f.data[f.at]
		f.at++
		if n |= uint64(b&0x7F) << shift; b < 0x80 {
			return int64(n>>1) ^ -int64(n&1)
		}
	}
	f.failed = true
	return 0
}

func (f *fields) nullable() []byte {
	length := f.varint()
	if length < 0 {
		return nil
	}
	if length > int64(len(f.data)-f.at) {
		f.failed = true
		return nil
	}
	start := f.at
	f.at += int(length)
	return f.data[start:f.at:f.at]
}

func (f *fields) body(record *kgo.Record) {
	record.Key, record.Value, record.Headers = f.nullable(), f.nullable(), nil
	count := f.varint()
	if count <= 0 {
		return
	}
	record.Headers = make([]kgo.RecordHeader, 0, min(count, 16))
	for ; count > 0 && !f.failed; count-- {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(f.nullable()), Value: f.nullable()})
	}
}

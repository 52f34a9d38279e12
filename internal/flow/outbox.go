package flow

import (
	"github.com/twmb/franz-go/pkg/kgo"
)

// ByKey is the partition of a record that is to be placed as the Java client would place it.
const ByKey = -1

// DefaultRecordLimit leaves room for batch framing within the 1,000,012 bytes that
// Kafka clients and brokers accept by default.
const DefaultRecordLimit = 999_000

// MaxInputBytes bounds the RecordSize of what is decoded, since decoding takes a multiple of it.
const MaxInputBytes = 64 << 20

// RecordLimit returns the greatest RecordSize that topic accepts.
func (s *Settings) RecordLimit(topic string) int {
	if limit, lower := s.RecordLimits[topic]; lower {
		return limit
	}
	return DefaultRecordLimit
}

// RecordSize bounds the bytes that r takes in a batch.
func RecordSize(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value) + 32
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 8
	}
	return size
}

// An Outbox holds a task's records until the next commit takes them.
type Outbox struct {
	records []*kgo.Record
	bytes   int
	// Records and their bytes are cut from slabs, to spare an allocation for each.
	recordSlab []kgo.Record
	byteSlab   []byte
}

const (
	recordOverhead = 160 // the size of a kgo.Record, near enough
	recordsPerSlab = 128
	bytesPerSlab   = 64 << 10
)

// Bytes estimates the memory that the waiting records take.
func (o *Outbox) Bytes() int { return o.bytes }

// Copy returns a copy of data that lives as long as a record needs it. Nil, which
// is Kafka's null, stays nil.
func (o *Outbox) Copy(data []byte) []byte {
	if data == nil {
		return nil
	}
	if o.byteSlab == nil || len(data) > len(o.byteSlab) {
		if len(data) > bytesPerSlab/4 {
			return append([]byte{}, data...)
		}
		o.byteSlab = make([]byte, bytesPerSlab)
	}
	kept := o.byteSlab[:len(data):len(data)]
	o.byteSlab = o.byteSlab[copy(kept, data):]
	return kept
}

// Send queues a copy of r, and returns it. The bytes that r points to must not change afterwards.
func (s *Scope) Send(r *kgo.Record) *kgo.Record {
	o := &s.Outbox
	if len(o.recordSlab) == 0 {
		o.recordSlab = make([]kgo.Record, recordsPerSlab)
	}
	kept := &o.recordSlab[0]
	*kept, o.recordSlab = *r, o.recordSlab[1:]
	o.records = append(o.records, kept)
	size := RecordSize(r) + recordOverhead
	o.bytes, s.budget.bytes = o.bytes+size, s.budget.bytes-size
	s.Journal.Record(o, 0)
	return kept
}

// Undo takes back the last record.
func (o *Outbox) Undo(uint64) {
	last := len(o.records) - 1
	o.bytes -= RecordSize(o.records[last]) + recordOverhead
	o.records = o.records[:last]
}

// MoveTo empties the outbox onto the end of records.
func (o *Outbox) MoveTo(records []*kgo.Record) []*kgo.Record {
	records = append(records, o.records...)
	clear(o.records)
	o.records, o.bytes = o.records[:0], 0
	return records
}

package flow

import (
	"iter"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/recordbatch"
)

// ByKey is the partition of a record that is to be placed as the Java client would place it.
const ByKey = -1

// DefaultRecordLimit leaves room for batch framing within the 1,000,012 bytes that
// Kafka clients and brokers accept by default.
const DefaultRecordLimit = 999_000

// MaxInputBytes bounds the RecordSize of what is decoded, since decoding takes a multiple of it.
const MaxInputBytes = 64 << 20

// RecordSize bounds the bytes that r takes in a batch.
func RecordSize(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value) + 32
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 8
	}
	return size
}

// A Destination is a topic that tasks can write.
type Destination struct {
	Topic      string
	Partitions int32
	// Limit is the greatest RecordSize that the topic accepts.
	Limit int
	// Index numbers an instance's destinations from zero.
	Index int
}

// An Outgoing is a record in an outbox.
type Outgoing struct {
	To        *Destination
	Partition int32
	// Late says that it has the headers of a late record.
	Late bool
	// Time is in epoch milliseconds, or zero for the time of writing.
	Time int64

	start int // of its body
}

// An Outbox holds a task's records until its host takes them, which is at the end of each turn.
type Outbox struct {
	*mail // nil while empty, so that a quiet task holds no memory
}

type mail struct {
	records []Outgoing
	bodies  []byte
}

var spareMail = sync.Pool{New: func() any { return new(mail) }}

// Bytes returns the size of the waiting records.
func (o *Outbox) Bytes() int {
	if o.mail == nil {
		return 0
	}
	return len(o.bodies)
}

var javaPlacement = kgo.StickyKeyPartitioner(nil).ForTopic("")

// Send queues a copy of r's key, value, headers and timestamp, for r's partition of a topic.
func (s *Scope) Send(to *Destination, r *kgo.Record) {
	o := &s.Outbox
	if o.mail == nil {
		o.mail = spareMail.Get().(*mail)
	}
	out := Outgoing{To: to, Partition: r.Partition, start: len(o.bodies)}
	switch {
	case r.Partition != ByKey:
	case r.Key == nil: // a task's records keep their order
		out.Partition = s.Partition % to.Partitions
	default:
		s.placed.Key = r.Key
		out.Partition = int32(javaPlacement.Partition(&s.placed, int(to.Partitions)))
	}
	if !r.Timestamp.IsZero() {
		out.Time = r.Timestamp.UnixMilli()
	}
	out.Late = slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "watermark" })
	if len(o.bodies)+len(r.Value) >= cap(o.bodies) {
		o.bodies = slices.Grow(o.bodies, len(o.bodies)) // append would grow by only a quarter
	}
	o.records, o.bodies = append(o.records, out), recordbatch.AppendBody(o.bodies, r.Key, r.Value, r.Headers)
	s.budget.bytes -= len(o.bodies) - out.start
	s.Journal.Record(o, 0)
}

// Undo takes back the last record.
func (o *Outbox) Undo(uint64) {
	last := len(o.records) - 1
	o.records, o.bodies = o.records[:last], o.bodies[:o.records[last].start]
}

// All yields the records in order, each with what recordbatch.AppendBody made of it.
func (o *Outbox) All() iter.Seq2[*Outgoing, []byte] {
	return func(yield func(*Outgoing, []byte) bool) {
		for i := range o.records {
			end := len(o.bodies)
			if i+1 < len(o.records) {
				end = o.records[i+1].start
			}
			if !yield(&o.records[i], o.bodies[o.records[i].start:end]) {
				return
			}
		}
	}
}

// Clear empties an outbox that has records.
func (o *Outbox) Clear() {
	o.records, o.bodies = o.records[:0], o.bodies[:0]
	spareMail.Put(o.mail)
	o.mail = nil
}

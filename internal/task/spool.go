package task

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/recordbatch"
)

// A Spool holds what a host's tasks have written, until its driver commits that.
type Spool interface {
	// Add copies an outbox's records. Each worker may call it at any time.
	Add(*flow.Outbox)
	// Bytes estimates the memory that it holds.
	Bytes() int
}

// A RecordList is the Spool of a driver that has one worker and no broker.
type RecordList struct {
	records []*kgo.Record
	bytes   int
}

// Add implements Spool.
func (l *RecordList) Add(outbox *flow.Outbox) {
	for out, body := range outbox.All() {
		r := &kgo.Record{Topic: out.To.Topic, Partition: out.Partition}
		if out.Time != 0 {
			r.Timestamp = time.UnixMilli(out.Time)
		}
		recordbatch.ReadBody(bytes.Clone(body), r)
		l.records, l.bytes = append(l.records, r), l.bytes+len(body)
	}
}

// Bytes implements Spool.
func (l *RecordList) Bytes() int { return l.bytes }

// Take empties the list. After Host.Commit, it gives the records of that commit, in order.
func (l *RecordList) Take() []*kgo.Record {
	records := l.records
	*l = RecordList{}
	return records
}

package flow

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A record on a repartition topic has no key. Its value, format 1:
//
//	0x01 | 'R' | { uvarint(len(row)) | row }
//	0x01 | 'P' | { announcement }
//
// A row goes to partition xxhash64(key in codec.Key's form) mod the partition count.
const (
	shuffleVersion = 1
	// KindRows marks a record of rows.
	KindRows = 'R'
	// KindProgress marks a record of announcements.
	KindProgress = 'P'

	rowsTargetSize = 64 << 10
	// MaxRowBytes is the largest row that fits a record of its own.
	MaxRowBytes = DefaultRecordLimit - 1000
)

// ErrCorrupt marks bytes that are not in one of the engine's own formats.
var ErrCorrupt = errors.New("the record is corrupt, or was not written by this service")

// ShuffleHeader starts the value of a record of the given kind.
func ShuffleHeader(kind byte) []byte { return []byte{shuffleVersion, kind} }

// SplitShuffleRecord checks a record's header and returns what follows it.
func SplitShuffleRecord(value []byte) (kind byte, body []byte, err error) {
	if len(value) < 2 || value[1] != KindRows && value[1] != KindProgress {
		return 0, nil, ErrCorrupt
	}
	if value[0] != shuffleVersion {
		return 0, nil, fmt.Errorf("the record has format %d, and this build reads format %d; run a newer build", value[0], shuffleVersion)
	}
	return value[1], value[2:], nil
}

// A Shuffle packs one task's rows for a repartition topic, many to a record.
type Shuffle struct {
	scope *Scope
	to    *Destination
	lanes []lane
	bytes int
}

// A lane holds the values of the records for one partition.
type lane struct {
	data []byte
	cuts []int // where a new record starts
}

// NewShuffle returns the sending end of topic.
func NewShuffle(scope *Scope, topic string) *Shuffle {
	to := scope.Destinations[topic]
	return &Shuffle{scope: scope, to: to, lanes: make([]lane, to.Partitions)}
}

// Bytes returns the size of the rows that are not in the outbox yet.
func (s *Shuffle) Bytes() int { return s.bytes }

// PartitionOf returns the partition that owns a key.
func PartitionOf(key []byte, partitions int) int { return int(xxhash.Sum64(key) % uint64(partitions)) }

// Add copies a row to the partition that owns key.
func (s *Shuffle) Add(key, row []byte) error {
	if len(row) > MaxRowBytes {
		return fmt.Errorf("the row takes %d bytes, and the limit for repartitioning is %d", len(row), MaxRowBytes)
	}
	partition := uint64(PartitionOf(key, len(s.lanes)))
	l := &s.lanes[partition]
	before, start := len(l.data), 0
	if len(l.cuts) > 0 {
		start = l.cuts[len(l.cuts)-1]
	}
	if before > 0 && before-start+len(row) > rowsTargetSize {
		l.cuts, start = append(l.cuts, before), before
	}
	if before == start {
		l.data = append(l.data, shuffleVersion, KindRows)
	}
	l.data = AppendBytes(l.data, row)
	s.bytes += len(l.data) - before
	s.scope.budget.bytes -= len(row)
	s.scope.Journal.Record(s, partition<<40|uint64(before))
	return nil
}

// Undo takes back one Add.
func (s *Shuffle) Undo(mark uint64) {
	l, before := &s.lanes[mark>>40], int(mark&(1<<40-1))
	if last := len(l.cuts) - 1; last >= 0 && l.cuts[last] == before {
		l.cuts = l.cuts[:last]
	}
	s.bytes -= len(l.data) - before
	l.data = l.data[:before]
}

// Seal moves the rows to the outbox.
func (s *Shuffle) Seal() {
	if s.bytes == 0 {
		return
	}
	for partition := range s.lanes {
		l, start := &s.lanes[partition], 0
		for _, end := range append(l.cuts, len(l.data)) {
			if end > start {
				s.scope.Send(s.to, &kgo.Record{Partition: int32(partition), Value: l.data[start:end]})
			}
			start = end
		}
		l.data, l.cuts = l.data[:0], l.cuts[:0]
	}
	s.bytes = 0
}

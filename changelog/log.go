package changelog

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/codec"
)

const formatVersion = 1

// Limits on one entry of a table, set so that its change record fits Kafka's
// default record size.
const (
	MaxKeyBytes   = 32_000
	MaxEntryBytes = 990_000
)

// ErrUnreadable marks stored state that does not decode. No record is to blame for
// it, so the service stops.
var ErrUnreadable = errors.New("stored state does not fit its Go type; deploy the build that wrote it, or give the operator a new name")

// A Log is the state of one operator in one task: the tables and buffers that share
// a changelog partition. Operators get theirs from topology.Context.State.
type Log struct {
	journal *Journal
	fail    func(error)
	tables  []namedStore
	buffers []*Buffer
}

type namedStore struct {
	name  string
	shape codec.Shape
	*store
}

// NewLog returns empty state. Tables call fail, and change nothing, when a key or
// value cannot be encoded, decoded or logged.
func NewLog(journal *Journal, fail func(error)) *Log {
	return &Log{journal: journal, fail: fail}
}

func (l *Log) open(name string, ordered bool, shape codec.Shape) *store {
	if l.table([]byte(name)) != nil {
		l.fail(fmt.Errorf("two tables are named %q; give each its own name", name))
	}
	s := newStore(l.journal, ordered)
	s.prefix = append(binary.AppendUvarint(nil, uint64(len(name))), name...)
	l.tables = append(l.tables, namedStore{name, shape, s})
	return s
}

func (l *Log) table(name []byte) *store {
	for _, t := range l.tables {
		if t.name == string(name) {
			return t.store
		}
	}
	return nil
}

// Shapes returns the stored form of each table, by name.
func (l *Log) Shapes() map[string]codec.Shape {
	shapes := map[string]codec.Shape{}
	for _, t := range l.tables {
		shapes[t.name] = t.shape
	}
	return shapes
}

// DirtyBytes estimates the memory that the next Flush's records will take.
func (l *Log) DirtyBytes() int {
	total := 0
	for _, t := range l.tables {
		total += t.dirtyBytes
	}
	for _, b := range l.buffers {
		total += b.tailBytes
	}
	return total
}

// Flush writes a change record for each key that has changed since the last Flush.
// The slices are valid during the call only, and a nil value is a tombstone.
func (l *Log) Flush(write func(key, value []byte)) {
	for _, b := range l.buffers {
		b.sealAll()
	}
	var recordKey, recordValue []byte
	for _, t := range l.tables {
		t.flush(func(key, value []byte, deleted bool) {
			recordKey = append(append(recordKey[:0], t.prefix...), key...)
			if deleted {
				write(recordKey, nil)
				return
			}
			recordValue = append(append(recordValue[:0], formatVersion), value...)
			write(recordKey, recordValue)
		})
	}
}

var errCorruptRecord = errors.New("not a change record")

// Restore applies a change record. Tables must be open by then; records of a table
// that the operator no longer has are passed over.
func (l *Log) Restore(key, value []byte) error {
	nameLength, n := binary.Uvarint(key)
	if n <= 0 || nameLength > uint64(len(key)-n) {
		return errCorruptRecord
	}
	name, key := key[n:n+int(nameLength)], key[n+int(nameLength):]
	s := l.table(name)
	switch {
	case s == nil:
		return nil
	case len(key) > MaxKeyBytes:
		return errCorruptRecord
	case value == nil:
		s.write(flagDeleted, key, nil)
	case len(value) == 0 || len(key)+len(value)-1 > MaxEntryBytes:
		return errCorruptRecord
	case value[0] != formatVersion:
		return fmt.Errorf("change record has format %d, and this build reads format %d; run a newer build", value[0], formatVersion)
	default:
		s.put(key, value[1:])
	}
	s.flush(func(_, _ []byte, _ bool) {})
	return nil
}

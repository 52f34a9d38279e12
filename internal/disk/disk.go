// Package disk keeps committed state in Pebble, one database for each instance.
//
// State arrives as sorted tables, which Pebble ingests whole: so there is no write-ahead log
// and no memtable to lose, and a crash leaves every changelog partition exactly as of its mark.
//
// Keys, format 1, where name is uvarint(len(topic)) | topic | partition in 4 bytes, big-endian:
//
//	'd' | xxhash64(name) | change record's key  ->  the value, without its version byte
//	'm' | name                                  ->  a Mark, as JSON
package disk

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"go.uber.org/zap"
)

const format = 1

// A Mark says which version of a changelog partition the disk holds.
type Mark struct {
	Format    int      `json:"format"`
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	TopicID   [16]byte `json:"topic_id"`
	// Next is the offset to restore from.
	Next int64 `json:"next"`
	// CurrentAt is a time since which no deletion can have been missed.
	CurrentAt time.Time `json:"current_at"`
}

func (m Mark) name() string {
	name := append(binary.AppendUvarint(nil, uint64(len(m.Topic))), m.Topic...)
	return string(binary.BigEndian.AppendUint32(name, uint32(m.Partition)))
}

// A DB creates its files when it first has something to save. Its methods belong to one goroutine,
// except where they say otherwise.
type DB struct {
	dir     string
	options *pebble.Options
	log     *zap.Logger

	opening sync.Mutex
	pebble  atomic.Pointer[pebble.DB]
	failure atomic.Pointer[error]
	marks   map[string]Mark

	readersLock sync.Mutex
	readers     []*pebble.Iterator // those of View.Get that are not in use

	compactions atomic.Pointer[scheduler]
	// hastySaves counts those since compactions were last free to run.
	hastySaves int
}

// Open never fails: a database that cannot be read is removed, and the changelogs make up for it.
func Open(dir string, cacheBytes int64, log *zap.Logger) *DB {
	db := &DB{dir: dir, log: log, marks: map[string]Mark{}}
	db.options = &pebble.Options{
		CacheSize: cacheBytes, DisableWAL: true, MemTableSize: 1 << 20, LBaseMaxBytes: 512 << 20,
		FormatMajorVersion: pebble.FormatVirtualSSTables, Logger: pebbleLogger{db},
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { db.fail(info.Details) },
			BackgroundError: db.fail,
		},
	}
	db.options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db.options.TargetFileSizes[0] = 16 << 20
	db.options.EnsureDefaults()
	if _, err := os.Stat(dir); err == nil {
		if err := db.readMarks(); err != nil {
			db.fail(err)
			db.Close()
			log.Warn("the state directory is damaged; restoring from Kafka instead", zap.Error(err))
			db.marks = map[string]Mark{}
			db.failure.Store(nil)
		}
	}
	return db
}

func (db *DB) open() (p *pebble.DB, err error) {
	db.opening.Lock()
	defer db.opening.Unlock()
	if p = db.pebble.Load(); p == nil {
		compactions := newScheduler()
		db.options.Experimental.CompactionScheduler = compactions
		if p, err = pebble.Open(db.dir, db.options); err == nil {
			db.compactions.Store(compactions)
			db.pebble.Store(p)
		}
	}
	return p, err
}

func (db *DB) readMarks() error {
	p, err := db.open()
	if err != nil {
		return err
	}
	marks, err := p.NewIter(&pebble.IterOptions{LowerBound: []byte("m"), UpperBound: []byte("n")})
	if err != nil {
		return err
	}
	for marks.First(); marks.Valid() && err == nil; marks.Next() {
		var mark Mark
		if err = json.Unmarshal(marks.Value(), &mark); err == nil && mark.Format != format {
			err = fmt.Errorf("it has format %d, and this build reads format %d", mark.Format, format)
		}
		db.marks[mark.name()] = mark
	}
	return errors.Join(err, marks.Close())
}

func (db *DB) fail(err error) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, pebble.ErrClosed) && !errors.Is(err, pebble.ErrCancelledCompaction) {
		db.failure.CompareAndSwap(nil, &err)
	}
}

// Err returns the first failure. Reads since then may have been wrong.
func (db *DB) Err() error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// IsDamage reports whether a failure calls for a new database, and not for a person.
func IsDamage(err error) bool {
	return !slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, os.ErrPermission}, func(target error) bool {
		return errors.Is(err, target)
	})
}

// Close removes a database that was found damaged. Close every View and call Refresh first.
func (db *DB) Close() {
	if p := db.pebble.Swap(nil); p != nil {
		db.fail(p.Close())
	}
	if err := db.Err(); err != nil && IsDamage(err) {
		if err := os.RemoveAll(db.dir); err != nil {
			db.log.Warn("cannot remove the damaged state", zap.Error(err))
		}
	}
}

// Mark returns what the disk holds of a changelog partition.
func (db *DB) Mark(topic string, partition int32) (mark Mark, found bool) {
	mark, found = db.marks[Mark{Topic: topic, Partition: partition}.name()]
	return mark, found
}

// Marks returns all that the disk holds.
func (db *DB) Marks() []Mark {
	marks := make([]Mark, 0, len(db.marks))
	for _, mark := range db.marks {
		marks = append(marks, mark)
	}
	return marks
}

// Size returns the bytes that the database takes on disk.
func (db *DB) Size() int64 {
	if p := db.pebble.Load(); p != nil {
		return int64(p.Metrics().DiskSpaceUsage())
	}
	return 0
}

func dataPrefix(m Mark) []byte {
	return binary.BigEndian.AppendUint64([]byte{'d'}, xxhash.Sum64String(m.name()))
}

// prefixEnd is above every key with the prefix, since no change record's key starts with 0xFF 0xFF.
func prefixEnd(prefix []byte) []byte { return append(bytes.Clone(prefix), 0xFF, 0xFF) }

// Drop forgets changelog partitions. None of them may be in a Save.
func (db *DB) Drop(marks ...Mark) {
	p := db.pebble.Load()
	if p == nil || len(marks) == 0 {
		return
	}
	batch := p.NewBatch()
	for _, mark := range marks {
		prefix := dataPrefix(mark)
		db.fail(errors.Join(batch.DeleteRange(prefix, prefixEnd(prefix), nil), batch.Delete([]byte("m"+mark.name()), nil)))
		delete(db.marks, mark.name())
	}
	// If a crash loses the batch, data and mark come back together.
	db.fail(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
}

// maxHastySaves bounds the tables that a read may have to look in, and the space that they waste.
const maxHastySaves = 64

// Pace lets compactions run, unless in haste: a restore that someone waits for is much quicker
// without them. None runs before the first call.
func (db *DB) Pace(haste bool) {
	if !haste {
		db.hastySaves = 0
	}
	if compactions := db.compactions.Load(); compactions != nil {
		compactions.hold(haste && db.hastySaves < maxHastySaves)
	}
}

// pebbleLogger keeps Pebble from writing to standard error, or ending the process in silence.
type pebbleLogger struct{ db *DB }

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) { l.db.log.Sugar().Debugf(format, args...) }

// Fatalf must not return. Nothing is lost: the disk holds committed state only.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.db.log.Sugar().Fatalf("the state directory cannot be written; free some space, or choose another with --state-dir: "+format, args...)
}

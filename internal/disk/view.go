package disk

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A View is one changelog partition of a DB, as a changelog.Disk.
type View struct {
	db     *DB
	prefix []byte
	// keys is kept between seeks, which makes near ones cheap. It sees no later Save.
	keys *pebble.Iterator
}

// View returns a partition's view, which must be closed.
func (db *DB) View(topic string, partition int32) *View {
	return &View{db: db, prefix: dataPrefix(Mark{Topic: topic, Partition: partition})}
}

// Get implements changelog.Disk. Pebble's own Get leaves out the filters of the last level, and so
// reads a block for every key that is new.
func (v *View) Get(key []byte) (value []byte, found bool) {
	reader, err := v.db.takeReader()
	if err != nil {
		v.db.fail(err)
		return nil, false
	}
	defer v.db.returnReader(reader)
	if found = reader.SeekPrefixGE(slices.Concat(v.prefix, key)); found {
		value = bytes.Clone(reader.Value())
	}
	v.db.fail(reader.Error())
	return value, found
}

func (db *DB) takeReader() (*pebble.Iterator, error) {
	db.readersLock.Lock()
	defer db.readersLock.Unlock()
	last := len(db.readers) - 1
	if last < 0 {
		return db.pebble.Load().NewIter(&pebble.IterOptions{UseL6Filters: true})
	}
	reader := db.readers[last]
	db.readers = db.readers[:last]
	return reader, nil
}

func (db *DB) returnReader(reader *pebble.Iterator) {
	db.readersLock.Lock()
	defer db.readersLock.Unlock()
	db.readers = append(db.readers, reader)
}

// Refresh lets go of the version that Get has used, so that it sees every Save so far. No Get may be running.
func (db *DB) Refresh() {
	for _, reader := range db.readers {
		db.fail(reader.Close())
	}
	db.readers = nil
}

// Seek implements changelog.Disk.
func (v *View) Seek(from []byte) ([]byte, bool) { return v.seek((*pebble.Iterator).SeekGE, from) }

// SeekBelow implements changelog.Disk.
func (v *View) SeekBelow(limit []byte) ([]byte, bool) {
	return v.seek((*pebble.Iterator).SeekLT, limit)
}

func (v *View) seek(move func(*pebble.Iterator, []byte) bool, key []byte) ([]byte, bool) {
	if v.keys == nil {
		var err error
		if v.keys, err = v.db.pebble.Load().NewIter(&pebble.IterOptions{LowerBound: v.prefix, UpperBound: prefixEnd(v.prefix)}); err != nil {
			v.db.fail(err)
			return nil, false
		}
	}
	if !move(v.keys, slices.Concat(v.prefix, key)) {
		v.db.fail(v.keys.Error())
		return nil, false
	}
	return bytes.Clone(v.keys.Key()[len(v.prefix):]), true
}

// Close lets go of the version that seeks have used. The view can be used again, and then sees
// every Save so far.
func (v *View) Close() {
	if v.keys != nil {
		v.db.fail(v.keys.Close())
		v.keys = nil
	}
}

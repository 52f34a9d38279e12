package disk

import (
	"bytes"
	"errors"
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

// Get implements changelog.Disk.
func (v *View) Get(key []byte) ([]byte, bool) {
	value, closer, err := v.db.pebble.Load().Get(slices.Concat(v.prefix, key))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			v.db.fail(err)
		}
		return nil, false
	}
	value = bytes.Clone(value)
	v.db.fail(closer.Close())
	return value, true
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

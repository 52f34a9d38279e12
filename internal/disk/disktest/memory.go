// Package disktest has a changelog.Disk in memory, so that tests meet evicted state at no cost.
package disktest

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/millrace-go/millrace/changelog"
)

// A Disk is empty as its zero value.
type Disk struct {
	entries btree.Map[string, []byte]
}

// Save writes a snapshot.
func (d *Disk) Save(snapshot changelog.Snapshot) {
	for key, value := range snapshot.Sorted() {
		if value == nil {
			d.entries.Delete(string(key))
		} else {
			d.entries.Set(string(key), bytes.Clone(value))
		}
	}
}

// Get implements changelog.Disk.
func (d *Disk) Get(key []byte) ([]byte, bool) { return d.entries.Get(string(key)) }

// Seek implements changelog.Disk.
func (d *Disk) Seek(from []byte) (key []byte, found bool) {
	d.entries.Ascend(string(from), func(k string, _ []byte) bool {
		key, found = []byte(k), true
		return false
	})
	return key, found
}

// SeekBelow implements changelog.Disk.
func (d *Disk) SeekBelow(limit []byte) (key []byte, found bool) {
	d.entries.Descend(string(limit), func(k string, _ []byte) bool {
		if k < string(limit) {
			key, found = []byte(k), true
		}
		return !found
	})
	return key, found
}

package changelog

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// A Snapshot is what a Log's disk lacks. It stays as it is while the Log changes.
type Snapshot []tableSnapshot

// A tableSnapshot points into the store's arena. Of an entry that has been flushed only the flags
// still change, so those must not be read here.
type tableSnapshot struct {
	store *store
	arena arena
	// deleted are among entries. Both ascend.
	entries, deleted []ref
	bytes            int
}

// Snapshot must directly follow a Flush or Restore. Once the disk has the result, call its
// Saved. Until then the log must not be evicted, and if that never happens it must be dropped.
func (l *Log) Snapshot() Snapshot {
	var snapshot Snapshot
	for _, t := range l.tables {
		if t.unsavedBytes == 0 {
			continue
		}
		table := tableSnapshot{store: t.store, arena: arena{chunks: slices.Clone(t.arena.chunks)}}
		for at, e := range t.arena.current(refTo(0, 0)) {
			if e.is(flagSaved) {
				continue
			}
			if table.entries = append(table.entries, at); e.is(flagDeleted) {
				table.deleted = append(table.deleted, at)
			}
			e[0] |= flagSaved | flagShadows
			table.bytes += e.end()
		}
		t.unsavedBytes, snapshot = 0, append(snapshot, table)
	}
	slices.SortFunc(snapshot, func(a, b tableSnapshot) int { return bytes.Compare(a.store.prefix, b.store.prefix) })
	return snapshot
}

// Bytes returns roughly the size of its keys and values, which is zero only if there are none.
func (s Snapshot) Bytes() (total int) {
	for _, t := range s {
		total += t.bytes
	}
	return total
}

// A sortItem has a ref in its low half and, above that, four bytes of the entry's key. Sorting plain
// numbers is several times as quick as comparing keys.
type sortItem uint64

// sortFrom sorts items whose keys agree in their first depth bytes.
func (a *arena) sortFrom(depth int, items []sortItem) {
	const few = 6
	longest := 0
	for i := 0; i < len(items) && len(items) > few; i++ {
		var next [4]byte
		key := a.at(ref(items[i])).key()
		copy(next[:], key[min(depth, len(key)):])
		items[i], longest = sortItem(binary.BigEndian.Uint32(next[:]))<<32|sortItem(ref(items[i])), max(longest, len(key))
	}
	if longest <= depth {
		slices.SortFunc(items, func(x, y sortItem) int { return bytes.Compare(a.at(ref(x)).key(), a.at(ref(y)).key()) })
		return
	}
	slices.Sort(items)
	for len(items) > 0 {
		tied := 1
		for tied < len(items) && items[tied]>>32 == items[0]>>32 {
			tied++
		}
		if tied > 1 {
			a.sortFrom(depth+4, items[:tied])
		}
		items = items[tied:]
	}
}

// Sorted yields the entries in key order, with a nil value for a deletion. The key is valid
// until the next. It may run on another goroutine.
func (s Snapshot) Sorted() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var diskKey []byte
		for i := range s {
			t := &s[i]
			items := make([]sortItem, len(t.entries))
			for i, at := range t.entries {
				items[i] = sortItem(at)
			}
			t.arena.sortFrom(0, items)
			for _, item := range items {
				e := t.arena.at(ref(item))
				value := e.value()
				if _, deleted := slices.BinarySearch(t.deleted, ref(item)); deleted {
					value = nil
				}
				if diskKey = append(append(diskKey[:0], t.store.prefix...), e.key()...); !yield(diskKey, value) {
					return
				}
			}
		}
	}
}

// Saved forgets the deletions that the disk now has.
func (s Snapshot) Saved() {
	for _, t := range s {
		for _, deleted := range t.deleted {
			key := t.arena.at(deleted).key()
			at := t.store.index.slots[t.store.index.find(&t.store.arena, key, hashOf(key))].ref
			if at != 0 && t.store.arena.at(at).is(flagSaved) {
				t.store.forget(at)
			}
		}
	}
}

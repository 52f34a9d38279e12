package changelog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

// A Disk holds an earlier, committed version of one Log, under its change records' keys.
// Results are the caller's to keep. A Disk that fails answers "not found" and tells the
// engine, which then commits nothing more.
type Disk interface {
	// Get may be called from several goroutines at once.
	Get(key []byte) (value []byte, found bool)
	// Seek returns the least key that is not below from.
	Seek(from []byte) (key []byte, found bool)
	// SeekBelow returns the greatest key that is below limit.
	SeekBelow(limit []byte) (key []byte, found bool)
}

// backing is a store's relation to its Disk. An entry in memory hides the disk's.
type backing struct {
	disk   Disk
	prefix []byte // of this table's keys in change records and on disk
	// partial says that the disk has keys that memory lacks. Until then it is never read.
	partial                      bool
	unsavedBytes, unsavedEntries int
	// hidden is a range in which every key on disk is in memory too. It keeps a queue from
	// stepping over all that it has removed at every look.
	hidden keyRange
}

// A keyRange has from but not to.
type keyRange struct{ from, to []byte }

func (r keyRange) has(key []byte) bool {
	return bytes.Compare(r.from, key) <= 0 && bytes.Compare(key, r.to) < 0
}

// hide takes in a range that touches the hidden one. Another replaces it if it was costly.
func (b *backing) hide(r keyRange, costly bool) {
	old := b.hidden
	if old.to == nil || bytes.Compare(r.from, old.to) > 0 || bytes.Compare(r.to, old.from) < 0 {
		if costly || old.to == nil {
			b.hidden = keyRange{bytes.Clone(r.from), r.to}
		}
		return
	}
	if bytes.Compare(r.from, old.from) < 0 {
		b.hidden.from = bytes.Clone(r.from)
	}
	if bytes.Compare(r.to, old.to) > 0 {
		b.hidden.to = r.to
	}
}

func (b *backing) diskKey(key []byte) []byte { return slices.Concat(b.prefix, key) }

func (b *backing) readDisk(key []byte) (value []byte, found bool) {
	if !b.partial {
		return nil, false
	}
	return b.disk.Get(b.diskKey(key))
}

func (b *backing) own(diskKey []byte, found bool) ([]byte, bool) {
	key, ours := bytes.CutPrefix(diskKey, b.prefix)
	return key, found && ours
}

func (s *store) cache(key, value []byte) {
	s.index.insert(slot{hashOf(key), s.arena.add(flagLogged|flagShadows|flagSaved, key, value)})
	s.reorder(key, false, true)
}

// seekDisk improves on best, which is memory's answer to seek.
func (s *store) seekDisk(from, best []byte, found bool) ([]byte, bool) {
	if !found {
		best = aboveAllKeys
	}
	for at, skipped := from, 0; ; skipped++ {
		if s.hidden.has(at) {
			at = s.hidden.to
		}
		key, onDisk := at, false
		if bytes.Compare(at, best) < 0 {
			if key, onDisk = s.own(s.disk.Seek(s.diskKey(at))); !onDisk {
				key = aboveAllKeys
			}
		}
		if beyond := bytes.Compare(key, best) >= 0; beyond || s.entry(key) == nil {
			s.hide(keyRange{from, bytes.Clone(key[:min(len(key), hiddenEndBytes)])}, skipped > 0)
			if beyond {
				return best, found
			}
			return key, true
		}
		at = successor(key)
	}
}

// hiddenEndBytes cuts the end of a hidden range short, which only narrows it.
const hiddenEndBytes = 256

// seekDiskBelow improves on best, which is memory's answer to seekBelow.
func (s *store) seekDiskBelow(limit, best []byte, found bool) ([]byte, bool) {
	for at, skipped := limit, 0; ; skipped++ {
		key, onDisk := s.own(s.disk.SeekBelow(s.diskKey(at)))
		beyond := !onDisk || found && bytes.Compare(key, best) <= 0
		if beyond || s.entry(key) == nil {
			if skipped > 0 {
				s.hide(keyRange{at, bytes.Clone(limit[:min(len(limit), hiddenEndBytes)])}, true)
			}
			if beyond {
				return best, found
			}
			return key, true
		}
		if at = key; s.hidden.has(at) {
			at = s.hidden.from
		}
	}
}

// Attach puts a disk under an empty log. If the disk has state, up to preload bytes of each
// table are read at once; a table that fits never needs the disk again.
func (l *Log) Attach(disk Disk, hasState bool, preload int) {
	for _, t := range l.tables {
		t.disk, t.partial = disk, hasState
		for from := []byte(nil); t.partial && t.arena.size <= preload; {
			key, found := t.own(disk.Seek(t.diskKey(from)))
			if t.partial = found; found {
				t.get(key)
				from = successor(key)
			}
		}
	}
}

// MemoryBytes returns the memory that the log's tables take.
func (l *Log) MemoryBytes() (total int) {
	for _, t := range l.tables {
		total += t.memory()
	}
	return total
}

// Compact frees the memory of superseded entries, in each table where they take much of it.
func (l *Log) Compact() {
	for _, t := range l.tables {
		if t.garbage > max(chunkSize, t.arena.size/4) {
			t.compact(0)
		}
	}
}

// UnsavedBytes returns how much was flushed or restored since the last Snapshot.
func (l *Log) UnsavedBytes() (total int) {
	for _, t := range l.tables {
		total += t.unsavedBytes
	}
	return total
}

// A Snapshot is what a Log's disk lacks. It stays as it is while the Log changes.
type Snapshot []tableSnapshot

type tableSnapshot struct {
	store   *store
	chunks  [][]byte
	entries []savedEntry
}

// A savedEntry has its own copy of the header, because the store goes on changing the flags.
type savedEntry struct {
	lead        [2]uint64 // the key's first bytes, which settle most comparisons
	at          ref
	keyLength   uint16
	valueLength int32 // -1 for a deletion
}

func (t *tableSnapshot) keyAndValue(e savedEntry) (key, value []byte) {
	data := t.chunks[e.at.chunk()][e.at.offset()+headerSize:]
	if key = data[:e.keyLength]; e.valueLength < 0 {
		return key, nil
	}
	return key, data[e.keyLength:][:e.valueLength]
}

// Snapshot must directly follow a Flush or Restore. Once the disk has the result, call its
// Saved. Until then the log must not be evicted, and if that never happens it must be dropped.
func (l *Log) Snapshot() Snapshot {
	var snapshot Snapshot
	for _, t := range l.tables {
		if t.unsavedBytes == 0 {
			continue
		}
		table := tableSnapshot{store: t.store, chunks: slices.Clone(t.arena.chunks), entries: make([]savedEntry, 0, min(t.index.used, t.unsavedEntries))}
		for at, e := range t.arena.current(refTo(0, 0)) {
			if e.is(flagSaved) {
				continue
			}
			var lead [16]byte
			copy(lead[:], e.key())
			saved := savedEntry{[2]uint64{binary.BigEndian.Uint64(lead[:]), binary.BigEndian.Uint64(lead[8:])}, at, uint16(len(e.key())), -1}
			if e[0] |= flagSaved | flagShadows; !e.is(flagDeleted) {
				saved.valueLength = int32(len(e.value()))
			}
			table.entries = append(table.entries, saved)
		}
		t.unsavedBytes, t.unsavedEntries, snapshot = 0, 0, append(snapshot, table)
	}
	slices.SortFunc(snapshot, func(a, b tableSnapshot) int { return bytes.Compare(a.store.prefix, b.store.prefix) })
	return snapshot
}

// Sorted yields the entries in key order, with a nil value for a deletion. The key is valid
// until the next. It may run on another goroutine.
func (s Snapshot) Sorted() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var diskKey []byte
		for i := range s {
			t := &s[i]
			slices.SortFunc(t.entries, func(a, b savedEntry) int {
				if a.lead[0] != b.lead[0] {
					return cmp.Compare(a.lead[0], b.lead[0])
				} else if a.lead[1] != b.lead[1] {
					return cmp.Compare(a.lead[1], b.lead[1])
				}
				aKey, _ := t.keyAndValue(a)
				bKey, _ := t.keyAndValue(b)
				return bytes.Compare(aKey, bKey)
			})
			for _, e := range t.entries {
				key, value := t.keyAndValue(e)
				if diskKey = append(append(diskKey[:0], t.store.prefix...), key...); !yield(diskKey, value) {
					return
				}
			}
		}
	}
}

// Saved forgets the deletions that the disk now has.
func (s Snapshot) Saved() {
	for i := range s {
		t := &s[i]
		for _, e := range t.entries {
			if key, value := t.keyAndValue(e); value == nil {
				at := t.store.index.slots[t.store.index.find(&t.store.arena, key, hashOf(key))].ref
				if at != 0 && t.store.arena.at(at).is(flagSaved) {
					t.store.forget(at)
				}
			}
		}
	}
}

// Evict frees the entries that the disk has, in each table that takes over least bytes.
func (l *Log) Evict(least int) {
	for _, t := range l.tables {
		if t.memory() > least {
			before := t.index.used
			t.compact(flagSaved)
			t.partial, t.hidden = t.partial || t.index.used < before, keyRange{}
		}
	}
}

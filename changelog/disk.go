package changelog

import (
	"bytes"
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
	partial      bool
	unsavedBytes int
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

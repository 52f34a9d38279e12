package changelog

import "bytes"

// A store maps bytes to bytes. A change appends an entry or overwrites a dirty one, so the
// entries from firstDirty on are exactly what the next commit has to log.
type store struct {
	journal    *Journal
	lastSeen   uint64 // for Journal.Settled
	arena      arena
	index      index
	replaced   []byte // the values that the record in hand has overwritten
	joined     []byte // scratch space
	garbage    int    // bytes of superseded entries
	firstDirty ref
	dirtyBytes int
	order      *order // the live keys in memory; nil unless the table is ordered
	form       Form   // nil for a buffer
	backing
}

// changeOverhead is what a change record takes besides its key and value.
const changeOverhead = 16

func newStore(journal *Journal, ordered bool) *store {
	s := &store{journal: journal, index: newIndex()}
	if ordered {
		s.order = newOrder()
	}
	return s
}

// entry returns key's entry in memory, which may be a deletion, or nil.
func (s *store) entry(key []byte) entry {
	if at := s.index.slots[s.index.find(&s.arena, key, hashOf(key))].ref; at != 0 {
		return s.arena.at(at)
	}
	return nil
}

func (s *store) get(key []byte) (value []byte, found bool) {
	if e := s.entry(key); e != nil {
		return e.value(), !e.is(flagDeleted)
	}
	if value, found = s.readDisk(key); found {
		s.cache(key, value)
	}
	return value, found
}

// peek is get without a change to the store, so that many may call it at once.
func (s *store) peek(key []byte) (value []byte, found bool) {
	if e := s.entry(key); e != nil {
		return e.value(), !e.is(flagDeleted)
	}
	return s.readDisk(key)
}

// seek returns the least key that is not below from.
func (s *store) seek(from []byte) (key []byte, found bool) {
	for least := range s.order.from(from) {
		key, found = append(make([]byte, 0, len(least)+1), least...), true // with room for its successor
		break
	}
	if s.partial {
		return s.seekDisk(from, key, found)
	}
	return key, found
}

// seekBelow returns the greatest key that is below limit.
func (s *store) seekBelow(limit []byte) (key []byte, found bool) {
	if key, found = s.order.below(limit); s.partial {
		return s.seekDiskBelow(limit, key, found)
	}
	return key, found
}

func (s *store) put(key, value []byte) { s.write(0, key, value) }

// delete never logs a tombstone for what is not there. Only the disk has to be asked first.
func (s *store) delete(key []byte) {
	if s.partial {
		if _, found := s.get(key); !found {
			return
		}
	}
	s.write(flagDeleted, key, nil)
}

// settle comes before each change. It moves entries only while no undo refers to them.
func (s *store) settle() {
	if s.journal.Settled(&s.lastSeen) {
		if s.replaced = s.replaced[:0]; s.garbage > max(chunkSize, s.arena.size/2) {
			s.compact(0)
		}
	}
}

func (s *store) write(flags byte, key, value []byte) {
	s.settle()
	hash := hashOf(key)
	position := s.index.find(&s.arena, key, hash)
	previous := s.index.slots[position].ref
	wasLive, isLive := false, flags&flagDeleted == 0
	switch {
	case previous != 0:
		old := s.arena.at(previous)
		wasLive = !old.is(flagDeleted)
		if wasLive == isLive && bytes.Equal(old.value(), value) {
			return
		}
		if wasLive && isLive && s.isDirty(previous) {
			if old.fits(len(value)) {
				s.overwrite(previous, value)
				return
			}
			flags |= flagRoomy
		}
		flags |= old[0] & (flagLogged | flagShadows)
		s.supersede(previous)
	case s.partial:
		flags |= flagLogged | flagShadows
	case !isLive:
		return
	}
	added := s.arena.add(flags, key, value)
	if s.firstDirty == 0 {
		s.firstDirty = added
	}
	s.dirtyBytes += s.arena.at(added).size() + changeOverhead
	s.index.set(position, slot{hash, added})
	s.reorder(key, wasLive, isLive)
	s.journal.Record(s, uint64(added)<<32|uint64(previous))
}

// overwritten is a store as the Undoer of its overwrites.
type overwritten store

// overwrite changes an entry in place. That is safe while it is dirty, since no snapshot has it.
func (s *store) overwrite(at ref, value []byte) {
	e := s.arena.at(at)
	s.journal.Record((*overwritten)(s), uint64(at)<<32|uint64(len(s.replaced)))
	s.replaced = append(s.replaced, e.value()...)
	e.setValue(value)
}

// Undo takes back one overwrite.
func (s *overwritten) Undo(mark uint64) {
	start := uint32(mark)
	s.arena.at(ref(mark >> 32)).setValue(s.replaced[start:])
	s.replaced = s.replaced[:start]
}

func (s *store) supersede(at ref) {
	e := s.arena.at(at)
	e[0] |= flagSuperseded
	s.garbage += e.size()
	if s.isDirty(at) {
		s.dirtyBytes -= e.size() + changeOverhead
	}
}

func (s *store) isDirty(at ref) bool {
	return s.firstDirty != 0 && at >= s.firstDirty && !s.arena.at(at).is(flagSaved)
}

func (s *store) reorder(key []byte, wasLive, isLive bool) {
	switch {
	case s.order == nil || wasLive == isLive:
	case isLive:
		s.order.insert(key)
	default:
		s.order.remove(key)
	}
}

// Undo takes back one write.
func (s *store) Undo(mark uint64) {
	added, previous := ref(mark>>32), ref(mark)
	undone := s.arena.at(added)
	position := s.index.find(&s.arena, undone.key(), hashOf(undone.key()))
	s.supersede(added)
	if previous == 0 {
		s.index.remove(position)
		s.reorder(undone.key(), !undone.is(flagDeleted), false)
		s.hidden = keyRange{}
		return
	}
	revived := s.arena.at(previous)
	revived[0] &^= flagSuperseded
	s.garbage -= revived.size()
	if s.isDirty(previous) {
		s.dirtyBytes += revived.size() + changeOverhead
	}
	s.index.slots[position].ref = previous
	s.reorder(undone.key(), !undone.is(flagDeleted), !revived.is(flagDeleted))
}

// flush reports each key that differs from what the changelog has.
func (s *store) flush(log func(key, value []byte, deleted bool)) {
	if s.firstDirty == 0 {
		return
	}
	for at, e := range s.arena.current(s.firstDirty) {
		if e.is(flagSaved) {
			continue // read from disk
		}
		s.unsavedBytes += e.size()
		if !e.is(flagDeleted) {
			log(e.key(), e.value(), false)
			e[0] |= flagLogged
			continue
		}
		if e.is(flagLogged) {
			log(e.key(), nil, true)
			e[0] &^= flagLogged
		}
		if !e.is(flagShadows) {
			s.forget(at)
		}
	}
	s.firstDirty, s.dirtyBytes = 0, 0
}

// forget removes a deletion that has nothing left to hide.
func (s *store) forget(at ref) {
	key := s.arena.at(at).key()
	s.index.remove(s.index.find(&s.arena, key, hashOf(key)))
	s.supersede(at)
}

// compact moves the current entries, in order, to a new arena, but for those with the
// flag dropped. A dense chunk is taken over whole, and what it has besides stays as garbage.
func (s *store) compact(dropped byte) {
	old, oldDirty, slots := s.arena, s.firstDirty, 8
	for dropped == 0 && slots < 2*s.index.used {
		slots *= 2
	}
	s.arena, s.garbage, s.firstDirty, s.index = arena{}, 0, 0, index{slots: make([]slot, slots)}
	if dropped != 0 && s.order != nil {
		s.order = newOrder()
	}
	for n, chunk := range old.chunks {
		whole := isDense(chunk, flagSuperseded|dropped)
		if whole {
			s.arena.adopt(chunk)
		}
		for offset, e := range entriesOf(chunk, 0) {
			if e.is(flagSuperseded | dropped) {
				if whole {
					e[0], s.garbage = e[0]|flagSuperseded, s.garbage+e.size()
				}
				continue
			}
			flags, dirty := e[0], oldDirty != 0 && refTo(n, offset) >= oldDirty
			if !dirty {
				flags &^= flagRoomy
			}
			var moved ref
			if whole {
				moved = refTo(len(s.arena.chunks)-1, offset)
			} else {
				moved = s.arena.add(flags, e.key(), e.value())
			}
			s.index.insert(slot{hashOf(e.key()), moved})
			if s.firstDirty == 0 && dirty {
				s.firstDirty = moved
			}
			if dropped != 0 {
				s.reorder(e.key(), false, !e.is(flagDeleted))
			}
		}
	}
}

func (s *store) memory() int {
	size := s.arena.size + 8*len(s.index.slots)
	if s.order != nil {
		size += s.order.bytes
	}
	return size
}

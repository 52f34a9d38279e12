package changelog

import (
	"bytes"

	"github.com/tidwall/btree"
)

// A store maps bytes to bytes. Every change appends an entry, so the entries from
// firstDirty on are exactly what the next commit has to log.
type store struct {
	journal    *Journal
	lastSeen   uint64 // for Journal.Settled
	arena      arena
	index      index
	garbage    int // bytes of superseded entries
	firstDirty ref
	dirtyBytes int
	order      *btree.Set[string] // the live keys; nil unless the table is ordered
}

func newStore(journal *Journal, ordered bool) *store {
	s := &store{journal: journal, index: newIndex()}
	if ordered {
		s.order = new(btree.Set[string])
	}
	return s
}

func (s *store) get(key []byte) (value []byte, found bool) {
	at := s.index.slots[s.index.find(&s.arena, key, hashOf(key))].ref
	if at == 0 {
		return nil, false
	}
	e := s.arena.at(at)
	return e.value(), !e.is(flagDeleted)
}

// seek returns the least key that is not below from.
func (s *store) seek(from []byte) (key []byte, found bool) {
	s.order.Ascend(string(from), func(k string) bool {
		key, found = []byte(k), true
		return false
	})
	return key, found
}

// seekBelow returns the greatest key that is below limit.
func (s *store) seekBelow(limit []byte) (key []byte, found bool) {
	s.order.Descend(string(limit), func(k string) bool {
		if k < string(limit) {
			key, found = []byte(k), true
		}
		return !found
	})
	return key, found
}

func (s *store) put(key, value []byte) { s.write(0, key, value) }
func (s *store) delete(key []byte)     { s.write(flagDeleted, key, nil) }

func (s *store) write(flags byte, key, value []byte) {
	if s.journal.Settled(&s.lastSeen) && s.garbage > max(chunkSize, s.arena.size/2) {
		s.compact()
	}
	hash := hashOf(key)
	position := s.index.find(&s.arena, key, hash)
	previous := s.index.slots[position].ref
	wasLive, isLive := false, flags&flagDeleted == 0
	if previous != 0 {
		old := s.arena.at(previous)
		wasLive = !old.is(flagDeleted)
		if wasLive == isLive && bytes.Equal(old.value(), value) {
			return
		}
		flags |= old[0] & flagLogged
		s.supersede(previous)
	} else if !isLive {
		return
	}
	added := s.arena.add(flags, key, value)
	if s.firstDirty == 0 {
		s.firstDirty = added
	}
	s.dirtyBytes += s.arena.at(added).size()
	s.index.set(position, slot{hash, added})
	s.reorder(key, wasLive, isLive)
	s.journal.Record(s, uint64(added)<<32|uint64(previous))
}

func (s *store) supersede(at ref) {
	e := s.arena.at(at)
	e[0] |= flagSuperseded
	s.garbage += e.size()
	if s.isDirty(at) {
		s.dirtyBytes -= e.size()
	}
}

func (s *store) isDirty(at ref) bool { return s.firstDirty != 0 && at >= s.firstDirty }

func (s *store) reorder(key []byte, wasLive, isLive bool) {
	switch {
	case s.order == nil || wasLive == isLive:
	case isLive:
		s.order.Insert(string(key))
	default:
		s.order.Delete(string(key))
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
		s.reorder(undone.key(), true, false)
		return
	}
	revived := s.arena.at(previous)
	revived[0] &^= flagSuperseded
	s.garbage -= revived.size()
	if s.isDirty(previous) {
		s.dirtyBytes += revived.size()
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
		if !e.is(flagDeleted) {
			log(e.key(), e.value(), false)
			e[0] |= flagLogged
			continue
		}
		if e.is(flagLogged) {
			log(e.key(), nil, true)
		}
		s.index.remove(s.index.find(&s.arena, e.key(), hashOf(e.key())))
		s.supersede(at)
	}
	s.firstDirty, s.dirtyBytes = 0, 0
}

// compact copies the current entries, in order, to a new arena.
func (s *store) compact() {
	old, oldDirty := s.arena, s.firstDirty
	s.arena, s.garbage, s.firstDirty = arena{}, 0, 0
	slots := 8
	for slots < 2*s.index.used {
		slots *= 2
	}
	s.index = index{slots: make([]slot, slots)}
	for at, e := range old.current(refTo(0, 0)) {
		moved := s.arena.add(e[0], e.key(), e.value())
		s.index.insert(slot{hashOf(e.key()), moved})
		if s.firstDirty == 0 && oldDirty != 0 && at >= oldDirty {
			s.firstDirty = moved
		}
	}
}

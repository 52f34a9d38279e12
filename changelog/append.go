package changelog

import (
	"bytes"
	"reflect"
)

// listHeader is the length of what codec.Binary writes before the elements of a list.
const listHeader = 2

// Append adds elements to the end of key's list, and returns the bytes that the list took before,
// which is 0 for a new key. While the list is under 4 KiB, it is neither decoded nor copied.
func Append[K, E any](t *Table[K, []E], key K, elements ...E) (before int) {
	var err error
	t.value = elements
	if t.valueBytes, err = t.valueCodec.Append(t.valueBytes[:0], &t.value); !t.ok(err) || !t.encodeKey(key) {
		return 0
	}
	stored, found := t.store.get(t.keyBytes)
	if !found {
		t.putEncoded()
		return 0
	}
	// Only Put can tell whether a list of huge elements would still be decoded.
	small := len(stored)+len(t.valueBytes) <= maxRoomyBytes && reflect.TypeFor[E]().Size() <= maxRoomyBytes
	if small && len(t.valueBytes) > listHeader && bytes.HasPrefix(stored, t.valueBytes[:listHeader]) && t.ok(t.checkSize()) {
		t.store.extend(t.keyBytes, t.valueBytes[listHeader:])
	} else if list, ok := t.Get(key); ok {
		t.Put(key, append(list, elements...))
	}
	return len(stored)
}

// extended is a store as the Undoer of its extensions.
type extended store

// extend appends to the value of a key that is in memory.
func (s *store) extend(key, more []byte) {
	s.settle()
	at := s.index.slots[s.index.find(&s.arena, key, hashOf(key))].ref
	e := s.arena.at(at)
	length := len(e.value())
	if !s.isDirty(at) || !e.fits(length+len(more)) {
		s.joined = append(append(s.joined[:0], e.value()...), more...)
		s.write(flagRoomy, key, s.joined)
		return
	}
	s.journal.Record((*extended)(s), uint64(at)<<32|uint64(length))
	copy(e[e.end():], more)
	e.setLength(length + len(more))
}

// Undo takes back one extension in place.
func (s *extended) Undo(mark uint64) { s.arena.at(ref(mark >> 32)).setLength(int(uint32(mark))) }

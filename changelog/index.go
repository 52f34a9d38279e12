package changelog

import (
	"bytes"
	"hash/maphash"
)

// An index finds a key's newest entry in an arena. It is a linear-probing hash
// table rather than a Go map because it holds no pointers and no second copy of
// the keys.
type index struct {
	slots []slot // a power of two long, and never more than three quarters full
	used  int
}

type slot struct {
	hash uint32
	ref  ref
}

var hashSeed = maphash.MakeSeed()

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(hashSeed, key)) }

func newIndex() index { return index{slots: make([]slot, 8)} }

// find returns the position of key's slot, or of the empty slot where it belongs.
func (x *index) find(a *arena, key []byte, hash uint32) int {
	mask := len(x.slots) - 1
	for i := int(hash) & mask; ; i = (i + 1) & mask {
		s := x.slots[i]
		if s.ref == 0 || s.hash == hash && bytes.Equal(a.at(s.ref).key(), key) {
			return i
		}
	}
}

// set fills the slot that find returned. Positions are stale afterwards.
func (x *index) set(position int, s slot) {
	if x.slots[position].ref == 0 {
		x.used++
	}
	x.slots[position] = s
	if x.used*4 > len(x.slots)*3 {
		old := x.slots
		x.slots, x.used = make([]slot, 2*len(old)), 0
		for _, s := range old {
			if s.ref != 0 {
				x.insert(s)
			}
		}
	}
}

// insert adds a key that is known to be absent.
func (x *index) insert(s slot) {
	mask := len(x.slots) - 1
	i := int(s.hash) & mask
	for x.slots[i].ref != 0 {
		i = (i + 1) & mask
	}
	x.set(i, s)
}

// remove empties a slot and shifts its run back, so that no probe stops early.
func (x *index) remove(hole int) {
	mask := len(x.slots) - 1
	for i := (hole + 1) & mask; x.slots[i].ref != 0; i = (i + 1) & mask {
		home := int(x.slots[i].hash) & mask
		if (i-home)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot{}
	x.used--
}

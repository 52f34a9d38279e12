package changelog

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// An arena is a list of entries in pointer-free chunks. Chunks are never reused, so a
// slice of an entry that has been flushed stays readable whatever happens later.
type arena struct {
	chunks [][]byte
	size   int
}

// A ref locates an entry: the chunk's number plus one, then the offset in words.
// Later entries have greater refs, and zero is no entry.
type ref uint32

const (
	wordSize   = 4
	offsetBits = 16
	chunkSize  = wordSize << offsetBits
	maxChunks  = 1<<(32-offsetBits) - 2
	headerSize = 6 // flags, 3 bytes of value length, 2 of key length
)

// An entry starts with its header; the slice may run on past its end.
type entry []byte

const (
	flagDeleted    byte = 1 << iota
	flagSuperseded      // the index no longer points here
	flagLogged          // the changelog may have a value for this key
	flagShadows         // the disk may have a value for this key
	flagSaved           // the disk has this very entry, or is about to
	flagRoomy           // its size changes often, so it has room to spare
)

func (e entry) is(flag byte) bool { return e[0]&flag != 0 }
func (e entry) keyEnd() int       { return headerSize + int(binary.LittleEndian.Uint16(e[4:])) }
func (e entry) end() int          { return e.keyEnd() + int(binary.LittleEndian.Uint32(e[1:])&(1<<24-1)) }
func (e entry) key() []byte       { return e[headerSize:e.keyEnd()] }
func (e entry) value() []byte     { return e[e.keyEnd():e.end():e.end()] }
func (e entry) size() int         { return sizeOf(e[0], e.end()) }

// fits reports whether the entry would keep its size with a value of another length.
func (e entry) fits(length int) bool { return sizeOf(e[0], e.keyEnd()+length) == e.size() }

func (e entry) setLength(length int) {
	binary.LittleEndian.PutUint32(e, uint32(length)<<8|uint32(e[0]))
}

func (e entry) setValue(value []byte) {
	e.setLength(len(value))
	copy(e[e.keyEnd():], value)
}

// sizeOf rounds a length up to whole words or, for a roomy entry, to a power of two.
func sizeOf(flags byte, length int) int {
	if flags&flagRoomy != 0 && length <= maxRoomyBytes {
		return 1 << bits.Len(uint(length-1))
	}
	return (length + wordSize - 1) &^ (wordSize - 1)
}

const maxRoomyBytes = 4 << 10

func refTo(chunk, offset int) ref { return ref((chunk+1)<<offsetBits + offset/wordSize) }
func (r ref) chunk() int          { return int(r>>offsetBits) - 1 }
func (r ref) offset() int         { return int(r&(1<<offsetBits-1)) * wordSize }

func (a *arena) at(r ref) entry { return a.chunks[r.chunk()][r.offset():] }

func (a *arena) full() bool { return len(a.chunks) >= maxChunks }

func (a *arena) add(flags byte, key, value []byte) ref {
	size := sizeOf(flags, headerSize+len(key)+len(value))
	last := len(a.chunks) - 1
	if last < 0 || len(a.chunks[last])+size > min(cap(a.chunks[last]), chunkSize) {
		// Chunks double up to chunkSize, so that a small table stays small.
		a.chunks = append(a.chunks, make([]byte, 0, max(size, min(chunkSize, a.size+512))))
		last++
	}
	offset := len(a.chunks[last])
	a.chunks[last] = a.chunks[last][:offset+size]
	e := a.chunks[last][offset:]
	binary.LittleEndian.PutUint32(e, uint32(len(value))<<8|uint32(flags))
	binary.LittleEndian.PutUint16(e[4:], uint16(len(key)))
	copy(e[headerSize:], key)
	copy(e[headerSize+len(key):], value)
	a.size += size
	return refTo(last, offset)
}

// isDense reports whether entries without the flags fill so much of a chunk that copying them
// would gain little.
func isDense(chunk []byte, flags byte) bool {
	used := 0
	for _, e := range entriesOf(chunk, 0) {
		if !e.is(flags) {
			used += e.end()
		}
	}
	return used >= max(cap(chunk), chunkSize)/8*7
}

// adopt takes over another arena's chunk.
func (a *arena) adopt(chunk []byte) { a.chunks, a.size = append(a.chunks, chunk), a.size+len(chunk) }

// entriesOf yields a chunk's entries with their offsets, from the one at offset on.
func entriesOf(chunk []byte, offset int) iter.Seq2[int, entry] {
	return func(yield func(int, entry) bool) {
		for offset < len(chunk) && yield(offset, chunk[offset:]) {
			offset += entry(chunk[offset:]).size()
		}
	}
}

// current yields the entries that are not superseded, from the one at first on.
func (a *arena) current(first ref) iter.Seq2[ref, entry] {
	return func(yield func(ref, entry) bool) {
		for n, from := first.chunk(), first.offset(); n < len(a.chunks); n, from = n+1, 0 {
			for offset, e := range entriesOf(a.chunks[n], from) {
				if !e.is(flagSuperseded) && !yield(refTo(n, offset), e) {
					return
				}
			}
		}
	}
}

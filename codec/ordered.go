package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// The first byte of an ordered integer is the number itself if that is small,
// and otherwise says how many bytes follow. Longer numbers lie further out.
const (
	lowestSmall  = 0x08
	highestSmall = 0xF7
	smallZero    = 0x80 // of signed integers
)

func appendOrderedUint(dst []byte, n uint64) []byte {
	if n <= highestSmall {
		return append(dst, byte(n))
	}
	size := byteLength(n)
	return appendBigEndian(append(dst, byte(highestSmall+size)), n, size)
}

func cutOrderedUint(data []byte) (n uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	}
	if data[0] <= highestSmall {
		return uint64(data[0]), data[1:], true
	}
	size := int(data[0] - highestSmall)
	n, rest, ok = cutBigEndian(data[1:], size, 0)
	return n, rest, ok && n > highestSmall && byteLength(n) == size
}

func appendOrderedInt(dst []byte, n int64) []byte {
	first, size := orderedIntHeader(n)
	return appendBigEndian(append(dst, first), uint64(n), size)
}

func orderedIntHeader(n int64) (first byte, size int) {
	switch {
	case n > highestSmall-smallZero:
		size = byteLength(uint64(n))
		return byte(highestSmall + size), size
	case n < lowestSmall-smallZero:
		size = byteLength(uint64(^n))
		return byte(lowestSmall - size), size
	}
	return byte(smallZero + n), 0
}

func cutOrderedInt(data []byte) (n int64, rest []byte, ok bool) {
	var raw uint64
	switch {
	case len(data) == 0:
		return 0, nil, false
	case data[0] > highestSmall:
		raw, rest, ok = cutBigEndian(data[1:], int(data[0]-highestSmall), 0)
	case data[0] < lowestSmall:
		raw, rest, ok = cutBigEndian(data[1:], int(lowestSmall-data[0]), math.MaxUint64)
	default:
		return int64(data[0]) - smallZero, data[1:], true
	}
	first, _ := orderedIntHeader(int64(raw))
	return int64(raw), rest, ok && first == data[0]
}

func byteLength(n uint64) int { return (bits.Len64(n) + 7) / 8 }

// appendBigEndian appends the low size bytes of n.
func appendBigEndian(dst []byte, n uint64, size int) []byte {
	return binary.BigEndian.AppendUint64(dst, n<<(64-8*size))[:len(dst)+size]
}

// cutBigEndian reads size bytes, and takes the bytes above them from high.
func cutBigEndian(data []byte, size int, high uint64) (n uint64, rest []byte, ok bool) {
	if len(data) < size {
		return 0, nil, false
	}
	for _, b := range data[:size] {
		high = high<<8 | uint64(b)
	}
	return high, data[size:], true
}

// orderFloat maps the bits of a float of size bytes to an integer of the same order.
func orderFloat(raw uint64, size uintptr) uint64 {
	sign, infinity, _ := floatBits(size)
	switch magnitude := raw &^ sign; {
	case magnitude > infinity:
		return 0
	case raw == magnitude || magnitude == 0:
		return sign | magnitude
	default:
		return sign - 1 - magnitude
	}
}

func unorderFloat(ordered uint64, size uintptr) uint64 {
	switch sign, _, nan := floatBits(size); {
	case ordered == 0:
		return nan
	case ordered >= sign:
		return ordered - sign
	default:
		return sign | (sign - 1 - ordered)
	}
}

// floatBits returns the IEEE 754 patterns for a float of size bytes.
func floatBits(size uintptr) (sign, infinity, nan uint64) {
	if size == 4 {
		return 1 << 31, 0x7F8 << 20, 0x7FC << 20
	}
	return 1 << 63, 0x7FF0 << 48, 0x7FF8 << 48
}

// A string ends with the least byte, so that it sorts before its extensions.
const (
	stringEnd    = 0x00
	stringEscape = 0x01
)

func appendOrderedString(dst []byte, s string) []byte {
	start := 0
	for i := firstToEscape(s); i < len(s); i++ {
		if s[i] <= stringEscape {
			dst = append(append(dst, s[start:i]...), stringEscape, s[i]+1)
			start = i + 1
		}
	}
	return append(append(dst, s[start:]...), stringEnd)
}

// firstToEscape passes over whole words that need no escape.
func firstToEscape(s string) (i int) {
	const ones = 0x0101010101010101
	for ; i+8 <= len(s); i += 8 {
		if w := binary.LittleEndian.Uint64([]byte(s[i : i+8])); (w-(stringEscape+1)*ones)&^w&(0x80*ones) != 0 {
			break
		}
	}
	return i
}

func cutOrderedString(data []byte) (s string, rest []byte, ok bool) {
	end := bytes.IndexByte(data, stringEnd)
	if end < 0 {
		return "", nil, false
	}
	escaped, rest := data[:end], data[end+1:]
	if bytes.IndexByte(escaped, stringEscape) < 0 {
		return string(escaped), rest, true
	}
	plain := make([]byte, 0, len(escaped))
	for i := 0; i < len(escaped); i++ {
		b := escaped[i]
		if b == stringEscape {
			if i++; i == len(escaped) || escaped[i] > stringEscape+1 {
				return "", nil, false
			}
			b = escaped[i] - 1
		}
		plain = append(plain, b)
	}
	return string(plain), rest, true
}

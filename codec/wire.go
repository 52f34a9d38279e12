package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A wire type says how a body is laid out. The numbers are stored.
type wire uint8

const (
	wireNone wire = iota
	wireBool
	wireByte
	wireUint
	wireInt
	wireFloat32
	wireFloat64
	wireString // from here on, a nested body comes after its length
	wireTime
	wireMarshaled
	wireStruct
	wireList
	wireMap
	wirePointer

	wireBits = 4
	wireMask = 1<<wireBits - 1
	tagSize  = 3
)

var wireNames = [...]string{
	wireBool: "bool", wireByte: "uint", wireUint: "uint", wireInt: "int",
	wireFloat32: "float", wireFloat64: "float", wireString: "string", wireTime: "time",
	wireMarshaled: "marshaled", wireStruct: "struct", wireList: "list", wireMap: "map", wirePointer: "pointer",
}

func (w wire) String() string { return wireNames[w] }

func (w wire) isValid() bool   { return wireNone < w && w <= wirePointer }
func (w wire) hasLength() bool { return w >= wireString }

var errCorrupt = errors.New("data is corrupt, or was written by another codec")

// cut splits the nested body that data begins with from what follows. It
// consumes at least one byte.
func (w wire) cut(data []byte) (body, rest []byte, ok bool) {
	size := 0
	switch w {
	case wireBool, wireByte:
		size = 1
	case wireFloat32:
		size = 4
	case wireFloat64:
		size = 8
	case wireUint, wireInt:
		if _, size = binary.Uvarint(data); size <= 0 {
			return nil, nil, false
		}
	default:
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)) || !w.isValid() {
			return nil, nil, false
		}
		data, size = data[n:], int(length)
	}
	if size > len(data) {
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}

// countGroups returns how many times the wire types repeat to make up data.
// Counting, rather than trusting a stored number, bounds what a list allocates.
func countGroups(data []byte, wires ...wire) (count int, ok bool) {
	for ; len(data) > 0; count++ {
		for _, w := range wires {
			if _, data, ok = w.cut(data); !ok {
				return 0, false
			}
		}
	}
	return count, true
}

// setLength fills in the one byte reserved before dst[start:], and moves that
// body up if its length needs more.
func setLength(dst []byte, start int) []byte {
	length := len(dst) - start
	if length < 0x80 {
		dst[start-1] = byte(length)
		return dst
	}
	var buffer [binary.MaxVarintLen64]byte
	size := binary.PutUvarint(buffer[:], uint64(length))
	dst = append(dst, buffer[1:size]...)
	copy(dst[start+size-1:], dst[start:start+length])
	copy(dst[start-1:], buffer[:size])
	return dst
}

// A fieldError says where in a value an error arose.
type fieldError struct {
	path  []string // innermost first
	cause error
}

func inField(name string, err error) error {
	const longestPath = 16
	located, ok := err.(*fieldError) //nolint:errorlint // One that a user's method wrapped has a path of its own.
	if !ok {
		located = &fieldError{cause: err}
	}
	if len(located.path) == longestPath {
		name = "…"
	}
	if len(located.path) <= longestPath {
		located.path = append(located.path, name)
	}
	return located
}

func (e *fieldError) Error() string {
	path := slices.Clone(e.path)
	slices.Reverse(path)
	return fmt.Sprintf("field %s: %v", strings.Join(path, "."), e.cause)
}

func (e *fieldError) Unwrap() error { return e.cause }

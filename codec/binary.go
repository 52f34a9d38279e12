package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// Binary is the compact form of shuffled rows and stored values. It needs no
// code or schema, and data stays readable as T changes. Append does not
// allocate; Decode allocates only strings, slices, maps and pointers.
//
// It serves bools, integers, floats, strings, time.Time, and slices, arrays,
// maps, pointers and structs of them. Nil differs from empty, and from a pointer
// to zero. A time keeps its instant and offset, but not its zone's name. Values
// reached by two pointers are written twice. Interfaces, functions and channels
// fail [Check]. Equal values need not give equal bytes; [Key] is for that.
//
// A type with UnmarshalBinary and either AppendBinary or MarshalBinary encodes
// itself, unless it is a struct that embeds a type with one of those methods:
// a promoted method would leave out the other fields, so it goes field by field.
// A generated Protobuf message takes Protobuf's form, in a program that imports
// package codec/protobuf.
//
// # Changing a type
//
// Struct fields, unexported ones too, are known by their name. The tag
// `millrace:"Old"` keeps the name of a renamed field, and `millrace:"-"` skips one.
//
//   - Fields can be added, removed and reordered. A reader skips those that it
//     does not know, and leaves absent ones zero.
//   - Integers and floats can change width, unsigned can become signed, T and *T
//     can replace each other, and so can arrays and slices. A stored value that
//     does not fit exactly is an error.
//   - Any other change of kind is an error when a stored value meets it.
//
// # Limits
//
// Values nest at most 1,000 deep, which also stops cycles. The slices, maps and
// pointers of a value may take 32 MiB of memory plus 128 times its encoded size,
// so that a little corrupt data cannot claim gigabytes. Append refuses what
// Decode would.
func Binary[T any]() Codec[T] {
	p, err := planFor(binaryForm, reflect.TypeFor[T]())
	if err != nil {
		return unusable[T]{"binary", err}
	}
	return binaryCodec[T]{p}
}

type binaryCodec[T any] struct{ plan *plan }

const binaryVersion = 1

// Name leaves out the fields, because they may change without harm.
func (c binaryCodec[T]) Name() string {
	p := c.plan
	if p.wire == wirePointer {
		p = p.elem
	}
	return "binary(" + p.wire.String() + ")"
}

func (c binaryCodec[T]) Append(dst []byte, value *T) ([]byte, error) {
	var e encoder
	out, err := e.appendBody(append(dst, binaryVersion<<wireBits|byte(c.plan.wire)), c.plan, addressOf(value))
	if err != nil {
		return dst, err
	}
	if e.memory > memoryAllowance(len(out)-len(dst)) {
		return dst, errTooSparse
	}
	return out, nil
}

func (c binaryCodec[T]) Decode(data []byte, value *T) error {
	reset(value)
	if data == nil {
		return ErrNull
	}
	if len(data) == 0 || data[0]>>wireBits != binaryVersion {
		return errVersion
	}
	d := decoder{allowance: memoryAllowance(len(data))}
	return d.decodeWhole(data[1:], wire(data[0]&wireMask), c.plan, addressOf(value))
}

const maxDepth = 1000

// memoryAllowance bounds the memory behind a value that encodes to size bytes.
// Zero fields are left out, so one byte can stand for a struct of any size.
func memoryAllowance(size int) uint64 { return 32<<20 + 128*uint64(size) }

var (
	errVersion   = fmt.Errorf("data is not in version %d of the binary form; it was written by another codec or a newer release", binaryVersion)
	errTooDeep   = fmt.Errorf("value is nested more than %d deep, or is cyclic; keep long chains in a slice", maxDepth)
	errTooSparse = errors.New("value takes more memory than 32 MiB plus 128 times its encoded size; hold large, mostly empty elements by pointer")
)

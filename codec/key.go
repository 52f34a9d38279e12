package codec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Key is the canonical form of shuffle and table keys. Equal keys give equal
// bytes, bytes sort as the values do, and no key is a prefix of another of its
// type, so keys can be concatenated.
//
// It serves bools, integers, floats, strings, time.Time, and arrays and structs
// of them, and never calls a type's methods. Pointers, slices, maps and
// interfaces fail [Check]. Structs sort field by field, unexported ones too,
// apart from those tagged `millrace:"-"`. Floats sort as in [cmp.Compare]: -0 is
// 0, and all NaNs are one key, the first. A time is its instant, and decodes in UTC.
//
// Fields are known by position, so stored keys do not survive a change of shape.
// The codec's name spells the shape out for that reason; the tag `millrace:"Old"`
// keeps the name as it was when a field is renamed.
func Key[T any]() KeyCodec[T] {
	p, err := planFor(keyForm, reflect.TypeFor[T]())
	return KeyCodec[T]{p, err}
}

// A KeyCodec is the [Codec] that [Key] returns.
type KeyCodec[T any] struct {
	plan *plan // nil if unusable
	err  error
}

// Err reports why T cannot be a key; see [Check].
func (c KeyCodec[T]) Err() error {
	if c.plan == nil && c.err == nil {
		return errors.New("KeyCodec is a zero value; make it with codec.Key")
	}
	return c.err
}

// Name spells out the key's shape, as in "key({Region string; ID int64})".
func (c KeyCodec[T]) Name() string {
	if c.plan == nil {
		return "key"
	}
	return "key(" + c.plan.shape() + ")"
}

// Append implements [Codec]. It fails only if [KeyCodec.Err] does.
func (c KeyCodec[T]) Append(dst []byte, value *T) ([]byte, error) {
	if c.plan == nil {
		return dst, c.Err()
	}
	return appendKey(notNull(dst), c.plan, addressOf(value)), nil
}

// Decode implements [Codec]. Data must be exactly one key.
func (c KeyCodec[T]) Decode(data []byte, value *T) error {
	rest, err := c.DecodePrefix(data, value)
	switch {
	case data == nil && c.plan != nil:
		return ErrNull
	case err == nil && len(rest) > 0:
		return c.mismatch()
	}
	return err
}

// DecodePrefix decodes the key that data begins with, and returns what follows it.
func (c KeyCodec[T]) DecodePrefix(data []byte, value *T) (rest []byte, err error) {
	if c.plan == nil {
		return nil, c.Err()
	}
	reset(value)
	rest, ok := decodeKey(data, c.plan, addressOf(value))
	if !ok {
		return nil, c.mismatch()
	}
	return rest, nil
}

func (c KeyCodec[T]) mismatch() error { return fmt.Errorf("not a %s: %w", c.Name(), errCorrupt) }

// shape leaves out the names of types, which can change without harm.
func (p *plan) shape() string {
	switch p.wire {
	case wireStruct:
		fields := make([]string, len(p.fields))
		for i, f := range p.fields {
			fields[i] = f.name + " " + f.plan.shape()
		}
		return "{" + strings.Join(fields, "; ") + "}"
	case wireList:
		return fmt.Sprintf("[%d]%s", p.length, p.elem.shape())
	case wireTime:
		return p.wire.String()
	default:
		return p.typ.Kind().String()
	}
}

func appendKey(dst []byte, p *plan, a address) []byte {
	switch p.wire {
	case wireString:
		return appendOrderedString(dst, *as[string](a))
	case wireInt:
		return appendOrderedInt(dst, a.int(p.size))
	case wireUint:
		return appendOrderedUint(dst, a.uint(p.size))
	case wireFloat32, wireFloat64:
		return appendBigEndian(dst, orderFloat(a.uint(p.size), p.size), int(p.size))
	case wireTime:
		t := as[time.Time](a)
		return appendOrderedUint(appendOrderedInt(dst, t.Unix()), uint64(t.Nanosecond()))
	case wireStruct:
		for i := range p.fields {
			dst = appendKey(dst, p.fields[i].plan, a.add(p.fields[i].offset))
		}
		return dst
	case wireList:
		if p.elem.wire == wireByte {
			return append(dst, a.bytes(p.length)...)
		}
		for i := range p.length {
			dst = appendKey(dst, p.elem, p.index(a, i))
		}
		return dst
	default: // a bool or a byte
		return append(dst, *as[byte](a))
	}
}

// decodeKey accepts only what appendKey writes, so that a key has one spelling.
func decodeKey(data []byte, p *plan, a address) (rest []byte, ok bool) {
	switch p.wire {
	case wireString:
		*as[string](a), rest, ok = cutOrderedString(data)
		return rest, ok
	case wireInt:
		n, rest, ok := cutOrderedInt(data)
		return rest, ok && a.setInt(p.size, n)
	case wireUint:
		n, rest, ok := cutOrderedUint(data)
		return rest, ok && a.setUint(p.size, n)
	case wireFloat32, wireFloat64:
		ordered, rest, ok := cutBigEndian(data, int(p.size), 0)
		bits := unorderFloat(ordered, p.size)
		return rest, ok && orderFloat(bits, p.size) == ordered && a.setUint(p.size, bits)
	case wireTime:
		seconds, rest, ok := cutOrderedInt(data)
		nanoseconds, rest, complete := cutOrderedUint(rest)
		*as[time.Time](a) = time.Unix(seconds, int64(nanoseconds)).UTC()
		return rest, ok && complete && nanoseconds < 1e9
	case wireStruct:
		ok = true
		for i := 0; i < len(p.fields) && ok; i++ {
			data, ok = decodeKey(data, p.fields[i].plan, a.add(p.fields[i].offset))
		}
		return data, ok
	case wireList:
		ok = true
		for i := 0; i < p.length && ok; i++ {
			data, ok = decodeKey(data, p.elem, p.index(a, i))
		}
		return data, ok
	default: // a bool or a byte
		if len(data) == 0 || p.wire == wireBool && data[0] > 1 {
			return nil, false
		}
		*as[byte](a) = data[0]
		return data[1:], true
	}
}

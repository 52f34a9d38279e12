package codec

import (
	"encoding/binary"
	"time"

	"github.com/millrace-go/millrace/codec/internal/messages"
)

// An encoder is the state of one Append.
type encoder struct {
	depth  int
	memory uint64 // what decoding will charge to its allowance
}

// appendNested appends a body so that its end can be found.
func (e *encoder) appendNested(dst []byte, p *plan, a address) ([]byte, error) {
	if !p.wire.hasLength() {
		return e.appendBody(dst, p, a)
	}
	start := len(dst) + 1
	dst, err := e.appendBody(append(dst, 0), p, a)
	if err != nil {
		return nil, err
	}
	return setLength(dst, start), nil
}

func (e *encoder) appendBody(dst []byte, p *plan, a address) (_ []byte, err error) {
	switch p.wire {
	case wireBool, wireByte:
		return append(dst, *as[byte](a)), nil
	case wireUint:
		return binary.AppendUvarint(dst, a.uint(p.size)), nil
	case wireInt:
		return binary.AppendVarint(dst, a.int(p.size)), nil
	case wireFloat32:
		return binary.LittleEndian.AppendUint32(dst, *as[uint32](a)), nil
	case wireFloat64:
		return binary.LittleEndian.AppendUint64(dst, *as[uint64](a)), nil
	case wireString:
		return append(dst, *as[string](a)...), nil
	case wireTime:
		return appendTime(dst, *as[time.Time](a)), nil
	case wireMarshaled:
		if p.appender != nil {
			return bind(p.appender, a).AppendBinary(dst)
		}
		if p.message != nil {
			return messages.Append(dst, bind(p.message, a))
		}
		body, err := bind(p.marshaler, a).MarshalBinary()
		return append(dst, body...), err
	default:
	}
	if e.depth++; e.depth > maxDepth {
		return nil, errTooDeep
	}
	switch {
	case p.wire == wireStruct:
		dst, err = e.appendStruct(dst, p, a)
	case p.isNil(a):
	case p.wire == wireList:
		dst, err = e.appendList(dst, p, a)
	case p.wire == wireMap:
		dst, err = e.appendMap(dst, p, a)
	default:
		e.memory += uint64(p.elem.size)
		dst, err = e.appendBody(append(dst, byte(p.elem.wire)), p.elem, *as[address](a))
	}
	e.depth--
	return dst, err
}

// isNil tests a list, map or pointer. All but arrays begin with an address.
func (p *plan) isNil(a address) bool { return !p.isArray && as[address](a).isNil() }

// appendStruct is the hot loop, so it handles the commonest fields in place.
func (e *encoder) appendStruct(dst []byte, p *plan, base address) (_ []byte, err error) {
	for i := range p.fields {
		f := &p.fields[i]
		a := base.add(f.offset)
		switch f.wire {
		case wireBool:
			if *as[bool](a) {
				dst = append(f.appendTag(dst), 1)
			}
		case wireInt:
			if n := a.int(f.size); n != 0 {
				dst = binary.AppendVarint(f.appendTag(dst), n)
			}
		case wireUint:
			if n := a.uint(f.size); n != 0 {
				dst = binary.AppendUvarint(f.appendTag(dst), n)
			}
		case wireString:
			if s := *as[string](a); s != "" {
				dst = append(binary.AppendUvarint(f.appendTag(dst), uint64(len(s))), s...)
			}
		case wireStruct:
			if e.depth++; e.depth > maxDepth {
				return nil, errTooDeep
			}
			start := len(dst) + tagSize + 1
			if dst, err = e.appendStruct(append(f.appendTag(dst), 0), f.plan, a); err != nil {
				return nil, inField(f.name, err)
			}
			e.depth--
			if len(dst) == start {
				dst = dst[:start-tagSize-1]
			} else {
				dst = setLength(dst, start)
			}
		default:
			if a.isZero(f.size) {
				continue
			}
			if dst, err = e.appendNested(f.appendTag(dst), f.plan, a); err != nil {
				return nil, inField(f.name, err)
			}
		}
	}
	return dst, nil
}

func (f *field) appendTag(dst []byte) []byte {
	return append(dst, byte(f.tag), byte(f.tag>>8), byte(f.tag>>16))
}

func (e *encoder) appendList(dst []byte, p *plan, a address) (_ []byte, err error) {
	first, count := p.elements(a)
	if !p.isArray {
		e.memory += uint64(count) * uint64(p.elem.size)
	}
	dst = append(dst, byte(p.elem.wire))
	if p.elem.wire == wireByte {
		return append(dst, first.bytes(count)...), nil
	}
	for i := 0; i < count && err == nil; i++ {
		dst, err = e.appendNested(dst, p.elem, p.index(first, i))
	}
	return dst, err
}

func (e *encoder) appendMap(dst []byte, p *plan, a address) (_ []byte, err error) {
	c := p.takeCursor()
	defer p.releaseCursor(c)
	dst = append(dst, byte(p.key.wire<<wireBits|p.elem.wire))
	for c.iterator.Reset(a.value(p.typ)); err == nil && c.iterator.Next(); {
		e.memory += uint64(p.key.size + p.elem.size)
		c.key.SetIterKey(&c.iterator)
		c.elem.SetIterValue(&c.iterator)
		if dst, err = e.appendNested(dst, p.key, c.keyAt); err == nil {
			dst, err = e.appendNested(dst, p.elem, c.elemAt)
		}
	}
	return dst, err
}

func appendTime(dst []byte, t time.Time) []byte {
	_, offset := t.Zone()
	dst = binary.AppendVarint(dst, t.Unix())
	dst = binary.AppendVarint(dst, int64(t.Nanosecond()))
	return binary.AppendVarint(dst, int64(offset))
}

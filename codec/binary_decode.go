package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/millrace-go/millrace/codec/internal/messages"
)

// A decoder is the state of one Decode. Its methods fill in zero values. They
// take the stored wire type beside the plan, since the type may have changed.
type decoder struct {
	depth     int
	allowance uint64 // bytes that slices, maps and pointers may still take
}

func (d *decoder) charge(count int, size uintptr) error {
	cost := uint64(count) * uint64(size)
	if cost > d.allowance {
		return errTooSparse
	}
	d.allowance -= cost
	return nil
}

// decodeWhole decodes a body that has no length of its own, but is all of data.
func (d *decoder) decodeWhole(data []byte, w wire, p *plan, a address) error {
	if !w.isValid() {
		return errCorrupt
	}
	if !w.hasLength() {
		if _, rest, ok := w.cut(data); !ok || len(rest) > 0 {
			return errCorrupt
		}
	}
	return d.decodeBody(data, w, p, a)
}

// decodeNested decodes the body that data begins with.
func (d *decoder) decodeNested(data []byte, w wire, p *plan, a address) (rest []byte, err error) {
	body, rest, ok := w.cut(data)
	if !ok {
		return nil, errCorrupt
	}
	return rest, d.decodeBody(body, w, p, a)
}

// decodeBody relies on w being valid, and on a number's body being complete.
func (d *decoder) decodeBody(body []byte, w wire, p *plan, a address) (err error) {
	if w < wireStruct && p.wire != wirePointer {
		return decodeLeaf(body, w, p, a)
	}
	if d.depth++; d.depth > maxDepth {
		return errTooDeep
	}
	switch {
	case w == wirePointer || p.wire == wirePointer:
		err = d.decodePointer(body, w, p, a)
	case w != p.wire:
		err = changedKind(w, p)
	case w == wireStruct:
		err = d.decodeStruct(body, p, a)
	case len(body) == 0: // nil
	case w == wireList:
		err = d.decodeList(body[1:], wire(body[0]), p, a)
	default:
		err = d.decodeMap(body[1:], wire(body[0]>>wireBits), wire(body[0]&wireMask), p, a)
	}
	d.depth--
	return err
}

// decodePointer serves a pointer in the data, in the type, or in both.
func (d *decoder) decodePointer(body []byte, w wire, p *plan, a address) error {
	if w == wirePointer {
		if len(body) == 0 {
			return nil
		}
		w, body = wire(body[0]), body[1:]
	}
	if p.wire == wirePointer {
		if err := d.charge(1, p.elem.size); err != nil {
			return err
		}
		target := allocate(p.elem.typ)
		*as[address](a) = target
		p, a = p.elem, target
	}
	return d.decodeWhole(body, w, p, a)
}

func (d *decoder) decodeStruct(data []byte, p *plan, base address) (err error) {
	next := 0
	for len(data) > 0 {
		if len(data) <= tagSize {
			return errCorrupt
		}
		tag := uint32(data[0]) | uint32(data[1])<<8 | uint32(data[2])<<16
		w, first := wire(tag&wireMask), data[tagSize]
		data = data[tagSize:]
		i := p.findField(tag, next)
		if i < 0 {
			var ok bool
			if _, data, ok = w.cut(data); !ok {
				return errCorrupt
			}
			continue
		}
		f := &p.fields[i]
		a := base.add(f.offset)
		next = i + 1

		// This is the hot loop, so it handles the commonest fields in place. Any
		// doubt, an error too, is left to the general path below.
		switch unchanged, end := w == f.wire, int(first)+1; {
		case !unchanged:
		case w == wireInt:
			if n, size := binary.Uvarint(data); size > 0 && a.setInt(f.size, int64(n>>1)^-int64(n&1)) {
				data = data[size:]
				continue
			}
		case w == wireUint:
			if n, size := binary.Uvarint(data); size > 0 && a.setUint(f.size, n) {
				data = data[size:]
				continue
			}
		case w == wireBool && first == 1:
			*as[bool](a), data = true, data[1:]
			continue
		case first >= 0x80 || end > len(data):
		case w == wireString:
			*as[string](a), data = string(data[1:end]), data[end:]
			continue
		case w == wireStruct && d.depth < maxDepth:
			d.depth++
			if err = d.decodeStruct(data[1:end], f.plan, a); err != nil {
				return inField(f.name, err)
			}
			d.depth--
			data = data[end:]
			continue
		}
		if data, err = d.decodeNested(data, w, f.plan, a); err != nil {
			return inField(f.name, err)
		}
	}
	return nil
}

// findField returns the index of the field that a tag names, or -1. Fields
// mostly come in order, so the search starts after the last one found.
func (p *plan) findField(tag uint32, next int) int {
	for i := next; i < len(p.fields); i++ {
		if p.fields[i].tag^tag <= wireMask {
			return i
		}
	}
	for i := range next {
		if p.fields[i].tag^tag <= wireMask {
			return i
		}
	}
	return -1
}

func (d *decoder) decodeList(data []byte, w wire, p *plan, a address) (err error) {
	count, ok := len(data), true
	if w != wireByte {
		count, ok = countGroups(data, w)
	}
	switch {
	case !ok || !w.isValid():
		return errCorrupt
	case !p.isArray && w == wireByte && p.elem.wire == wireByte:
		*as[[]byte](a) = append([]byte{}, data...)
		return d.charge(count, 1)
	case !p.isArray:
		if err = d.makeSlice(p, a, count); err != nil {
			return err
		}
	case count > p.length:
		return fmt.Errorf("%d stored elements do not fit %v; use a longer array or a slice", count, p.typ)
	}
	first, _ := p.elements(a)
	if w == wireByte && p.elem.wire == wireByte {
		copy(first.bytes(count), data)
		return nil
	}
	for i := 0; i < count && err == nil; i++ {
		data, err = d.decodeNested(data, w, p.elem, p.index(first, i))
	}
	return err
}

func (d *decoder) makeSlice(p *plan, a address, count int) error {
	if err := d.charge(count, p.elem.size); err != nil {
		return err
	}
	*as[[]struct{}](a) = []struct{}{} // empty but not nil, for any element type
	s := a.value(p.typ)
	s.Grow(count)
	s.SetLen(count)
	return nil
}

func (d *decoder) decodeMap(data []byte, keyWire, elemWire wire, p *plan, a address) (err error) {
	count, ok := countGroups(data, keyWire, elemWire)
	if !ok || !keyWire.isValid() || !elemWire.isValid() {
		return errCorrupt
	}
	if err = d.charge(count, p.key.size+p.elem.size); err != nil {
		return err
	}
	m := reflect.MakeMapWithSize(p.typ, count)
	a.value(p.typ).Set(m)
	c := p.takeCursor()
	defer p.releaseCursor(c)
	for range count {
		if data, err = d.decodeNested(data, keyWire, p.key, c.keyAt); err != nil {
			return err
		}
		if data, err = d.decodeNested(data, elemWire, p.elem, c.elemAt); err != nil {
			return err
		}
		m.SetMapIndex(c.key, c.elem)
		c.clear()
	}
	return nil
}

func decodeLeaf(body []byte, w wire, p *plan, a address) error {
	switch {
	case w == wireByte:
		return storeUnsigned(uint64(body[0]), p, a)
	case w == wireUint:
		n, _ := binary.Uvarint(body)
		return storeUnsigned(n, p, a)
	case w == wireFloat32:
		return storeFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(body))), p, a)
	case w == wireFloat64:
		return storeFloat(math.Float64frombits(binary.LittleEndian.Uint64(body)), p, a)
	case w != p.wire:
		return changedKind(w, p)
	case p.message != nil:
		return messages.Decode(body, bind(p.message, a))
	case w == wireMarshaled:
		return bind(p.unmarshaler, a).UnmarshalBinary(body)
	case w == wireTime:
		return decodeTime(body, as[time.Time](a))
	case w == wireString:
		*as[string](a) = string(body)
	case w == wireInt:
		if n, _ := binary.Varint(body); !a.setInt(p.size, n) {
			return overflow(n, p)
		}
	case body[0] > 1:
		return errCorrupt
	default:
		*as[bool](a) = body[0] == 1
	}
	return nil
}

func storeUnsigned(n uint64, p *plan, a address) error {
	var fits bool
	switch p.wire {
	case wireByte, wireUint:
		fits = a.setUint(p.size, n)
	case wireInt:
		fits = n <= math.MaxInt64 && a.setInt(p.size, int64(n))
	default:
		return changedKind(wireUint, p)
	}
	if !fits {
		return overflow(n, p)
	}
	return nil
}

func storeFloat(f float64, p *plan, a address) error {
	switch {
	case p.wire == wireFloat64:
		*as[float64](a) = f
	case p.wire != wireFloat32:
		return changedKind(wireFloat64, p)
	case float64(float32(f)) != f && !math.IsNaN(f):
		return overflow(f, p)
	default:
		*as[float32](a) = float32(f)
	}
	return nil
}

func overflow[N int64 | uint64 | float64](n N, p *plan) error {
	return fmt.Errorf("stored value %v does not fit %v; use a wider type", n, p.typ)
}

func changedKind(w wire, p *plan) error {
	return fmt.Errorf("stored %v value cannot be read as %v; restore the type, or rename the field to drop what is stored", w, p.typ)
}

func decodeTime(body []byte, t *time.Time) error {
	var parts [3]int64
	for i := range parts {
		var size int
		if parts[i], size = binary.Varint(body); size <= 0 {
			return errCorrupt
		}
		body = body[size:]
	}
	seconds, nanoseconds, offset := parts[0], parts[1], parts[2]
	if len(body) > 0 || nanoseconds < 0 || nanoseconds >= 1e9 {
		return errCorrupt
	}
	*t = time.Unix(seconds, nanoseconds).In(zoneAt(int(offset)))
	return nil
}

// Every zone in use today is a whole number of quarter hours from UTC.
const (
	quarterHour = 15 * 60
	maxQuarters = 14 * 4
)

var quarterZones = sync.OnceValue(func() []*time.Location {
	zones := make([]*time.Location, 2*maxQuarters+1)
	for i := range zones {
		zones[i] = time.FixedZone("", (i-maxQuarters)*quarterHour)
	}
	return zones
})

func zoneAt(offset int) *time.Location {
	switch quarters := offset / quarterHour; {
	case offset == 0:
		return time.UTC
	case offset%quarterHour == 0 && -maxQuarters <= quarters && quarters <= maxQuarters:
		return quarterZones()[quarters+maxQuarters]
	}
	return time.FixedZone("", offset)
}

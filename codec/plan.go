package codec

import (
	"encoding"
	"errors"
	"fmt"
	"hash/fnv"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/millrace-go/millrace/codec/internal/messages"
)

// A plan is what reflection found out about one type, so that encoding needs
// only offsets. The plan of a recursive type is cyclic.
type plan struct {
	wire    wire
	isArray bool // of a list
	size    uintptr
	length  int     // of an array
	elem    *plan   // of a list, map or pointer
	key     *plan   // of a map
	fields  []field // of a struct, as declared
	typ     reflect.Type

	// Nil pointers to typ, for bind. One of the first two is set.
	appender    encoding.BinaryAppender
	marshaler   encoding.BinaryMarshaler
	unmarshaler encoding.BinaryUnmarshaler
	// Set in their place if typ is a generated Protobuf message.
	message any

	cursors sync.Pool // of a map: *mapCursor
}

type field struct {
	tag    uint32 // hash of the name<<wireBits | wire
	wire   wire
	offset uintptr
	size   uintptr
	plan   *plan
	name   string
}

// A form is one of the two formats that plans are made for.
type form string

const (
	binaryForm form = "Binary"
	keyForm    form = "Key"
)

type planID struct {
	form form
	typ  reflect.Type
}

var plans sync.Map // planID to *plan

// planFor returns the plan of t, or every reason why it can have none.
func planFor(f form, t reflect.Type) (*plan, error) {
	id := planID{f, t}
	if known, ok := plans.Load(id); ok {
		return known.(*plan), nil
	}
	c := compiler{planID: id, seen: map[reflect.Type]*plan{}}
	p := c.compile(t, "")
	if len(c.faults) > 0 {
		return nil, errors.Join(c.faults...)
	}
	plans.Store(id, p)
	return p, nil
}

type compiler struct {
	planID
	seen   map[reflect.Type]*plan
	faults []error
}

func (c *compiler) fault(path, format string, args ...any) {
	if path != "" {
		path = "field " + strings.TrimPrefix(path, ".") + ": "
	}
	c.faults = append(c.faults, fmt.Errorf("codec.%s[%v]: %s%s", c.form, c.typ, path, fmt.Sprintf(format, args...)))
}

func (c *compiler) compile(t reflect.Type, path string) *plan {
	if p := c.seen[t]; p != nil {
		return p
	}
	p := &plan{wire: wireOf(t), size: t.Size(), typ: t}
	if c.form == binaryForm && t != timeType && p.findMethods() {
		p.wire = wireMarshaled
	}
	switch {
	case c.form == binaryForm && p.wire == wireStruct && messages.IsGenerated(t):
		if p.wire, p.message = wireMarshaled, reflect.Zero(reflect.PointerTo(t)).Interface(); messages.Append == nil {
			c.fault(path, `%v is a Protobuf message; add import _ "github.com/millrace-go/millrace/codec/protobuf"`, t)
		}
	case c.form == keyForm && (p.wire == wireNone || p.wire == wirePointer || p.wire == wireMap || t.Kind() == reflect.Slice):
		c.fault(path, "%v cannot be part of a key; want strings, numbers, bools, times, or arrays and structs of them", t)
		return p
	case p.wire == wireNone:
		c.fault(path, `%v cannot be encoded; use a concrete data type, add MarshalBinary and UnmarshalBinary, or skip the field with the tag millrace:"-"`, t)
		return p
	}
	c.seen[t] = p
	switch p.wire {
	case wireStruct:
		c.compileFields(p, path)
	case wirePointer:
		p.elem = c.compile(t.Elem(), path)
	case wireMap:
		p.key, p.elem = c.compile(t.Key(), path+"[key]"), c.compile(t.Elem(), path+"[]")
	case wireList:
		p.elem = c.compile(t.Elem(), path+"[]")
		if p.isArray = t.Kind() == reflect.Array; p.isArray {
			p.length = t.Len()
		}
	default:
	}
	return p
}

func (c *compiler) compileFields(p *plan, path string) {
	owners := map[uint32]string{}
	for f := range p.typ.Fields() {
		name := f.Tag.Get("millrace")
		if name == "-" || f.Name == "_" {
			continue
		}
		if name == "" {
			name = f.Name
		}
		hash := hashName(name)
		if owner, taken := owners[hash]; taken && c.form == binaryForm {
			c.fault(path+"."+f.Name, `its name has the same hash as that of %s; give the newer field a tag millrace:"anotherName"`, owner)
		}
		owners[hash] = f.Name
		inner := c.compile(f.Type, path+"."+f.Name)
		p.fields = append(p.fields, field{
			tag: hash<<wireBits | uint32(inner.wire), wire: inner.wire,
			offset: f.Offset, size: inner.size, plan: inner, name: name,
		})
	}
}

// hashName is 32-bit FNV-1a, folded to the bits that a tag has left.
func hashName(name string) uint32 {
	const bits = 8*tagSize - wireBits
	h := fnv.New32a()
	_, _ = h.Write([]byte(name)) // a hash never fails
	return (h.Sum32()>>bits ^ h.Sum32()) & (1<<bits - 1)
}

// findMethods reports whether the type encodes itself. Reflection cannot tell a
// struct's own method from one promoted from an embedded field, which would
// leave the other fields out. Going field by field loses nothing either way.
func (p *plan) findMethods() bool {
	t := p.typ
	if embeds[encoding.BinaryAppender](t) || embeds[encoding.BinaryMarshaler](t) || embeds[encoding.BinaryUnmarshaler](t) {
		return false
	}
	pointer := reflect.Zero(reflect.PointerTo(t)).Interface()
	p.appender, _ = pointer.(encoding.BinaryAppender)
	p.marshaler, _ = pointer.(encoding.BinaryMarshaler)
	p.unmarshaler, _ = pointer.(encoding.BinaryUnmarshaler)
	return p.unmarshaler != nil && (p.appender != nil || p.marshaler != nil)
}

// has reports whether an addressable t has the methods of I.
func has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }

// embeds reports whether t may owe the methods of I to an embedded field.
func embeds[I any](t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (has[I](f.Type) || f.Type.Implements(reflect.TypeFor[I]())) {
			return true
		}
	}
	return false
}

var timeType = reflect.TypeFor[time.Time]()

// wireOf returns the wire type that follows from the kind of t, whatever its methods.
func wireOf(t reflect.Type) wire {
	switch kind := t.Kind(); {
	case kind == reflect.Uint8:
		return wireByte
	case isSigned(kind):
		return wireInt
	case isUnsigned(kind):
		return wireUint
	case kind == reflect.Struct && t.ConvertibleTo(timeType):
		return wireTime
	case t == reflect.TypeFor[time.Location](), t.PkgPath() == "unique":
		return wireNone // these mean something by their address, which a copy loses
	default:
		return wireOfKind[kind]
	}
}

var wireOfKind = map[reflect.Kind]wire{
	reflect.Bool: wireBool, reflect.Float32: wireFloat32, reflect.Float64: wireFloat64,
	reflect.String: wireString, reflect.Struct: wireStruct, reflect.Pointer: wirePointer,
	reflect.Slice: wireList, reflect.Array: wireList, reflect.Map: wireMap,
}

func isSigned(k reflect.Kind) bool   { return reflect.Int <= k && k <= reflect.Int64 }
func isUnsigned(k reflect.Kind) bool { return reflect.Uint <= k && k <= reflect.Uintptr }

// elements returns where the elements of the list at a begin, and their number.
func (p *plan) elements(a address) (first address, count int) {
	if p.isArray {
		return a, p.length
	}
	s := as[slice](a)
	return s.first, s.len
}

// index returns the address of element i of a list that begins at first.
func (p *plan) index(first address, i int) address { return first.add(uintptr(i) * p.elem.size) }

// A mapCursor holds one entry of a map at a fixed address. Maps can only be
// reached through reflection, which would otherwise allocate for every entry.
type mapCursor struct {
	iterator      reflect.MapIter
	key, elem     reflect.Value
	keyAt, elemAt address
}

func (p *plan) takeCursor() *mapCursor {
	if c, ok := p.cursors.Get().(*mapCursor); ok {
		return c
	}
	c := &mapCursor{keyAt: allocate(p.key.typ), elemAt: allocate(p.elem.typ)}
	c.key, c.elem = c.keyAt.value(p.key.typ), c.elemAt.value(p.elem.typ)
	return c
}

func (p *plan) releaseCursor(c *mapCursor) {
	c.iterator.Reset(reflect.Value{})
	c.clear()
	p.cursors.Put(c)
}

func (c *mapCursor) clear() {
	c.key.SetZero()
	c.elem.SetZero()
}

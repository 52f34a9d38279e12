package cdc

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/millrace-go/millrace/decimal"
)

// This file holds all of the package's unsafe code. Every offset and size comes
// from reflection on the row type, done once in newField.

// A cell is one column's value as the producer wrote it.
type cell struct {
	kind cellKind
	text []byte // unescaped, and usually part of the message
}

type cellKind uint8

const (
	absentCell cellKind = iota
	nullCell
	stringCell
	literalCell // a number, true or false
	objectCell
	arrayCell
)

// A form is a producer's way of writing values.
type form uint8

const (
	debeziumForm form = iota // bare rows too
	canalForm
	maxwellForm
	sqlForm // MySQL's text protocol, in a session whose zone is UTC
)

// A reading is what one message says about how its cells are written.
type reading struct {
	form  form
	types []columnType // by field
}

var errNull = errors.New("the field cannot hold it; make it a cdc.Null or a pointer")

// fill reads cells, one for each field, into a zero row. It goes on after an
// error, so that the key of a bad row is known, and returns the first.
func fill[T any](p *plan, r reading, cells []cell, row *T) (first error) {
	for i := range cells {
		var err error
		if cells[i].kind != absentCell {
			err = store(p, r, i, &cells[i], row)
		} else if p.fields[i].required {
			err = fmt.Errorf("table %s: column %s is absent; if it has another name, map it", p.name, p.fields[i].column)
		}
		if err != nil && first == nil {
			first = err
		}
	}
	return first
}

// store overwrites field i of row.
func store[T any](p *plan, r reading, i int, c *cell, row *T) error {
	f := &p.fields[i]
	err := p.set(f, value{cell: *c, form: r.form, columnType: &r.types[i]}, unsafe.Pointer(row))
	if err == nil {
		return nil
	}
	shown := "NULL"
	if c.kind != nullCell {
		shown = excerpt(c.text)
	}
	return fmt.Errorf("table %s: column %s is %s: %w", p.name, f.column, shown, err)
}

func (p *plan) set(f *field, v value, row unsafe.Pointer) (err error) {
	at := unsafe.Add(row, f.offset)
	if f.valid != 0 {
		*(*bool)(unsafe.Add(row, f.valid)) = v.kind != nullCell
	}
	if v.kind == nullCell {
		return f.setNull(at)
	}
	if f.pointer {
		target := reflect.New(f.base).UnsafePointer()
		*(*unsafe.Pointer)(at), at = target, target
	}
	if v.form == canalForm && (v.class == enumClass || v.class == setClass) && v.labels != nil {
		v.text = v.label()
	}
	switch f.kind {
	case idKind:
		*(*ID)(at), err = p.integer(f, &v)
	case intKind, uintKind:
		var id ID
		if id, err = p.integer(f, &v); err == nil {
			err = f.setInteger(at, id)
		}
	case decimalKind:
		*(*decimal.Decimal)(at), err = p.decimal(&v)
	case dateTimeKind:
		*(*DateTime)(at), err = v.dateTime(&f.clock)
	case stringKind:
		var text []byte
		text, err = p.text(f, &v)
		*(*string)(at) = string(text)
	case bytesKind:
		var text []byte
		text, err = p.text(f, &v)
		*(*[]byte)(at) = append([]byte{}, text...)
	case timeKind:
		var d DateTime
		d, err = v.dateTime(&f.clock)
		if *(*time.Time)(at) = d.Time(); d.state == realDate {
			*(*time.Time)(at) = d.Time().In(f.clock.zone)
		}
	case floatKind:
		var x float64
		if x, err = p.float(f, &v); f.size == 4 {
			*(*float32)(at) = float32(x)
		} else {
			*(*float64)(at) = x
		}
	default:
		var id ID
		id, err = p.integer(f, &v)
		*(*bool)(at) = id != ID{}
	}
	return err
}

func (f *field) setNull(at unsafe.Pointer) error {
	switch {
	case f.pointer:
		*(*unsafe.Pointer)(at) = nil
	case f.kind == dateTimeKind:
		*(*DateTime)(at) = DateTime{}
	case f.valid != 0 || f.kind == bytesKind:
		reflect.NewAt(f.base, at).Elem().SetZero()
	default:
		return errNull
	}
	return nil
}

func (f *field) setInteger(at unsafe.Pointer, id ID) error {
	spare := 64 - 8*f.size
	kept := UintID(id.low << spare >> spare)
	if f.kind == intKind {
		kept = IntID(int64(id.low) << spare >> spare)
	}
	if kept != id {
		return fmt.Errorf("%w for %v", errRange, f.base)
	}
	switch f.size {
	case 1:
		*(*uint8)(at) = uint8(id.low)
	case 2:
		*(*uint16)(at) = uint16(id.low)
	case 4:
		*(*uint32)(at) = uint32(id.low)
	default:
		*(*uint64)(at) = id.low
	}
	return nil
}

// load returns a pointer to the field's value in row, or false if it is NULL.
func load[T any](f *field, row *T) (reflect.Value, bool) {
	at := unsafe.Add(unsafe.Pointer(row), f.offset)
	if f.pointer {
		at = *(*unsafe.Pointer)(at)
	}
	if at == nil || f.valid != 0 && !*(*bool)(unsafe.Add(unsafe.Pointer(row), f.valid)) {
		return reflect.Value{}, false
	}
	return reflect.NewAt(f.base, at), true
}

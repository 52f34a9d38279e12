package codec

import (
	"reflect"
	"unsafe"
)

// An address locates a value whose type is known from a plan. This file holds
// all of the package's unsafe code. Every offset and size given to it comes from
// package reflect and every index from a slice's own length, never from input.
type address struct{ pointer unsafe.Pointer }

func addressOf[T any](value *T) address { return address{unsafe.Pointer(value)} }

// allocate returns the address of a new zero value.
func allocate(t reflect.Type) address { return address{reflect.New(t).UnsafePointer()} }

// as views the value as a T, which must have its memory layout.
func as[T any](a address) *T { return (*T)(a.pointer) }

func (a address) isNil() bool { return a.pointer == nil }

// add must stay inside the value: a pointer past its end misleads the collector.
func (a address) add(offset uintptr) address { return address{unsafe.Add(a.pointer, offset)} }

func (a address) bytes(size int) []byte { return unsafe.Slice((*byte)(a.pointer), size) }

// value returns the value as settable, even where it is an unexported field.
func (a address) value(t reflect.Type) reflect.Value { return reflect.NewAt(t, a.pointer).Elem() }

// A slice has the memory layout of any slice.
type slice struct {
	first  address
	len, _ int
}

// bind returns method, an interface that holds a pointer, holding a in its
// place. That saves reflection's search for the method table on every call.
func bind[I any](method I, a address) I {
	(*[2]unsafe.Pointer)(unsafe.Pointer(&method))[1] = a.pointer
	return method
}

// isZero reports whether all size bytes are zero. It can miss a zero value that
// has stray padding or an emptied string, which is then merely written out.
func (a address) isZero(size uintptr) bool {
	for _, b := range a.bytes(int(size)) {
		if b != 0 {
			return false
		}
	}
	return true
}

func (a address) int(size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(a.pointer)
	case 4:
		return int64(*(*int32)(a.pointer))
	case 2:
		return int64(*(*int16)(a.pointer))
	}
	return int64(*(*int8)(a.pointer))
}

func (a address) uint(size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(a.pointer)
	case 4:
		return uint64(*(*uint32)(a.pointer))
	case 2:
		return uint64(*(*uint16)(a.pointer))
	}
	return uint64(*(*uint8)(a.pointer))
}

// setInt stores n, and reports whether it fitted.
func (a address) setInt(size uintptr, n int64) bool {
	a.setUint(size, uint64(n))
	return a.int(size) == n
}

// setUint stores n, and reports whether it fitted.
func (a address) setUint(size uintptr, n uint64) bool {
	switch size {
	case 8:
		*(*uint64)(a.pointer) = n
	case 4:
		*(*uint32)(a.pointer) = uint32(n)
	case 2:
		*(*uint16)(a.pointer) = uint16(n)
	default:
		*(*uint8)(a.pointer) = uint8(n)
	}
	return n>>(8*size) == 0
}

package codec

import (
	"errors"
	"fmt"
)

// Check reports why c cannot serve its type, or nil if it can. Constructors
// neither fail nor panic, so that topics can be package variables; building a
// topology checks every codec in it. A codec takes part by having a method
// Err() error.
func Check(c interface{ Name() string }) error {
	switch c := c.(type) {
	case nil:
		return errors.New("codec is nil; want one such as codec.String or codec.JSON")
	case interface{ Err() error }:
		return c.Err()
	}
	return nil
}

// New makes a codec of two functions, which have the duties of [Codec.Append]
// and [Codec.Decode]. The value given to decodeFn is already zero. The name is
// stored with the topology, so change it only when old bytes become unreadable.
func New[T any](
	name string,
	appendFn func(dst []byte, value *T) ([]byte, error),
	decodeFn func(data []byte, value *T) error,
) Codec[T] {
	if name == "" || appendFn == nil || decodeFn == nil {
		return unusable[T]{name, fmt.Errorf("codec.New %q: want a name, an append function and a decode function", name)}
	}
	return &funcs[T]{name, appendFn, decodeFn}
}

type funcs[T any] struct {
	name   string
	append func([]byte, *T) ([]byte, error)
	decode func([]byte, *T) error
}

func (c *funcs[T]) Name() string { return c.name }

func (c *funcs[T]) Append(dst []byte, value *T) ([]byte, error) { return c.append(dst, value) }

func (c *funcs[T]) Decode(data []byte, value *T) error {
	reset(value)
	return c.decode(data, value)
}

// Nullable extends c with Kafka's null, as a nil pointer. Use it for topics
// with tombstones or absent keys.
func Nullable[T any](c Codec[T]) Codec[*T] {
	if err := Check(c); err != nil {
		return unusable[*T]{"nullable", err}
	}
	return nullable[T]{c}
}

type nullable[T any] struct{ inner Codec[T] }

func (c nullable[T]) Name() string { return "nullable(" + c.inner.Name() + ")" }

func (c nullable[T]) Append(dst []byte, value **T) ([]byte, error) {
	if *value == nil {
		return dst, ErrNull
	}
	return c.inner.Append(dst, *value)
}

func (c nullable[T]) Decode(data []byte, value **T) error {
	if data == nil {
		*value = nil
		return nil
	}
	*value = new(T)
	return c.inner.Decode(data, *value)
}

// unusable is what a constructor returns in place of an error.
type unusable[T any] struct {
	name string
	err  error
}

func (c unusable[T]) Name() string                            { return c.name }
func (c unusable[T]) Err() error                              { return c.err }
func (c unusable[T]) Append(dst []byte, _ *T) ([]byte, error) { return dst, c.err }
func (c unusable[T]) Decode([]byte, *T) error                 { return c.err }

func reset[T any](value *T) {
	var zero T
	*value = zero
}

// notNull keeps an empty encoding from being taken for Kafka's null.
func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"strconv"
)

var (
	// String is a string's bytes, unchanged. Null decodes to "" with [ErrNull].
	String Codec[string] = stringCodec[string]{}
	// Bytes is the bytes themselves. A nil slice is Kafka's null.
	Bytes Codec[[]byte] = bytesCodec{}
	// Int64 is decimal text, not the eight bytes of Java's LongSerializer.
	Int64 = Text[int64]()
)

// Text is plain text, for the keys of topics that other programs read. It
// serves types with UnmarshalText and either AppendText or MarshalText, and
// otherwise any kind of string or integer.
func Text[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	appends, marshals := has[encoding.TextAppender](t), has[encoding.TextMarshaler](t)
	problem := "want a string, an integer, or a type with MarshalText and UnmarshalText"
	switch {
	case (appends || marshals) && has[encoding.TextUnmarshaler](t):
		if !embeds[encoding.TextUnmarshaler](t) || t.NumField() == 1 {
			// An AppendText that may be promoted must not bypass the type's own MarshalText.
			return textMethods[T]{appends: appends && (!marshals || !embeds[encoding.TextAppender](t))}
		}
		problem = "the text methods of an embedded field would leave out the other fields; name that field, or use codec.New"
	case t.Kind() == reflect.String:
		return stringCodec[T]{}
	case isSigned(t.Kind()), isUnsigned(t.Kind()):
		return integerText[T]{signed: isSigned(t.Kind()), size: t.Size()}
	}
	return unusable[T]{"text", fmt.Errorf("codec.Text[%v]: %s", t, problem)}
}

// stringCodec serves a T whose kind is string.
type stringCodec[T any] struct{}

func (stringCodec[T]) Name() string { return "string" }

func (stringCodec[T]) Append(dst []byte, value *T) ([]byte, error) {
	return append(notNull(dst), *as[string](addressOf(value))...), nil
}

func (stringCodec[T]) Decode(data []byte, value *T) error {
	*as[string](addressOf(value)) = string(data)
	if data == nil {
		return ErrNull
	}
	return nil
}

type bytesCodec struct{}

func (bytesCodec) Name() string { return "bytes" }

func (bytesCodec) Append(dst []byte, value *[]byte) ([]byte, error) {
	if *value == nil {
		return dst, ErrNull
	}
	return append(notNull(dst), *value...), nil
}

func (bytesCodec) Decode(data []byte, value *[]byte) error {
	*value = bytes.Clone(data)
	return nil
}

// integerText serves a T whose kind is an integer.
type integerText[T any] struct {
	signed bool
	size   uintptr
}

func (integerText[T]) Name() string { return "integer" }

func (c integerText[T]) Append(dst []byte, value *T) ([]byte, error) {
	if c.signed {
		return strconv.AppendInt(dst, addressOf(value).int(c.size), 10), nil
	}
	return strconv.AppendUint(dst, addressOf(value).uint(c.size), 10), nil
}

func (c integerText[T]) Decode(data []byte, value *T) error {
	reset(value)
	if data == nil {
		return ErrNull
	}
	if c.signed {
		if n, err := strconv.ParseInt(string(data), 10, 64); err == nil && addressOf(value).setInt(c.size, n) {
			return nil
		}
	} else if n, err := strconv.ParseUint(string(data), 10, 64); err == nil && addressOf(value).setUint(c.size, n) {
		return nil
	}
	return fmt.Errorf("text is %.40q; want decimal digits that fit %v", data, reflect.TypeFor[T]().Kind())
}

type textMethods[T any] struct{ appends bool }

func (textMethods[T]) Name() string { return "text" }

func (c textMethods[T]) Append(dst []byte, value *T) ([]byte, error) {
	if c.appends {
		return any(value).(encoding.TextAppender).AppendText(notNull(dst))
	}
	text, err := any(value).(encoding.TextMarshaler).MarshalText()
	return append(notNull(dst), text...), err
}

func (textMethods[T]) Decode(data []byte, value *T) error {
	reset(value)
	if data == nil {
		return ErrNull
	}
	return any(value).(encoding.TextUnmarshaler).UnmarshalText(data)
}

package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unicode/utf8"

	"github.com/goccy/go-json"
)

// JSON is one JSON value, with the struct tags and methods of encoding/json.
//
// Output has no HTML escaping and no trailing newline, and invalid UTF-8 in a
// string is written as U+FFFD. Give a field type that writes itself the method of
// [JSONAppender] too, which is much faster than MarshalJSON.
//
// Input may have a UTF-8 byte order mark and surrounding white space; unknown
// fields are ignored. These are errors: anything after the value, nesting deeper
// than 10,000, invalid UTF-8 (repairing it could merge distinct keys), and the
// text null, unless that is how T writes its zero value. Kafka's null is
// [ErrNull] for every T; see [Nullable].
func JSON[T any]() Codec[T] { return jsonCodec[T]{rowOf(reflect.TypeFor[T](), 0)} }

type jsonCodec[T any] struct{ row jsonRow }

func (jsonCodec[T]) Name() string { return "json" }

// Err finds the unsupported types that writing a zero value meets. One behind a
// nil pointer or in an empty slice is left for Append to report.
func (c jsonCodec[T]) Err() error {
	_, err := c.zeroText()
	if _, unsupported := errors.AsType[*json.UnsupportedTypeError](err); unsupported {
		return fmt.Errorf(`codec.JSON[%v]: %w; tag such a field json:"-"`, reflect.TypeFor[T](), err)
	}
	return nil
}

func (c jsonCodec[T]) Append(dst []byte, value *T) ([]byte, error) {
	if c.row != nil {
		return c.row.append(dst, addressOf(value))
	}
	w := jsonWriters.Get().(*jsonWriter)
	w.dst = dst
	err := w.encoder.Encode(value)
	dst, w.dst = w.dst, nil
	jsonWriters.Put(w)
	if err != nil {
		return dst, err
	}
	return dst[:len(dst)-1], nil // without the encoder's newline
}

func (c jsonCodec[T]) Decode(data []byte, value *T) error {
	reset(value)
	if data == nil {
		return ErrNull
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if !utf8.Valid(data) {
		return errors.New("JSON is not valid UTF-8; check the producer's character set")
	}
	if string(bytes.Trim(data, " \t\r\n")) == "null" && !c.zeroIsNull() {
		return fmt.Errorf("JSON is null; want a %v", reflect.TypeFor[T]())
	}
	return json.Unmarshal(data, value)
}

func (c jsonCodec[T]) zeroIsNull() bool {
	text, _ := c.zeroText()
	return string(text) == "null"
}

// zeroText returns nothing if T's methods panic on a zero value, which the
// program itself may never write.
func (c jsonCodec[T]) zeroText() ([]byte, error) {
	defer func() { _ = recover() }()
	return c.Append(nil, new(T))
}

// A jsonWriter has the library append to the caller's buffer, where Marshal
// would allocate one.
type jsonWriter struct {
	encoder *json.Encoder
	dst     []byte
}

func (w *jsonWriter) Write(text []byte) (int, error) {
	w.dst = append(w.dst, text...)
	return len(text), nil
}

var jsonWriters = sync.Pool{New: func() any {
	w := new(jsonWriter)
	w.encoder = json.NewEncoder(w)
	w.encoder.SetEscapeHTML(false)
	return w
}}

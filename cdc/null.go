package cdc

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"

	"github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	jsonv2 "github.com/goccy/go-json/v2"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

const nullText = "null"

// Null is a column that may be NULL, which is its zero value. In JSON, NULL is
// null. As text it is "null", so a Null[string] key cannot hold that word.
type Null[T any] struct {
	V     T
	Valid bool
}

// NotNull returns a Null that holds v.
func NotNull[T any](v T) Null[T] { return Null[T]{V: v, Valid: true} }

// nullType lets the row plan recognise every instance of Null. A struct that
// embeds one has the method too, but is not the type that it returns.
func (Null[T]) nullType() reflect.Type { return reflect.TypeFor[Null[T]]() }

// String returns "null", or V as package fmt prints it.
func (n Null[T]) String() string {
	if !n.Valid {
		return nullText
	}
	return fmt.Sprint(n.V)
}

// AppendText appends "null" or the text of V to dst.
func (n Null[T]) AppendText(dst []byte) ([]byte, error) {
	if !n.Valid {
		return append(dst, nullText...), nil
	}
	// The usual keys, without an allocation.
	switch v := any(n.V).(type) {
	case ID:
		return v.appendDigits(dst), nil
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	case string:
		return append(dst, v...), nil
	}
	return appendText(dst, n.V)
}

func appendText[T any](dst []byte, v T) ([]byte, error) {
	if m, ok := any(&v).(encoding.TextMarshaler); ok {
		text, err := m.MarshalText()
		return append(dst, text...), err
	}
	if value := reflect.ValueOf(v); value.Kind() == reflect.String {
		return append(dst, value.String()...), nil
	}
	text, err := json.Marshal(v)
	return append(dst, text...), err
}

// MarshalText returns "null" or the text of V.
func (n Null[T]) MarshalText() ([]byte, error) { return n.AppendText(nil) }

// UnmarshalText reads what MarshalText wrote.
func (n *Null[T]) UnmarshalText(text []byte) error {
	if *n = (Null[T]{}); string(text) == nullText {
		return nil
	}
	var err error
	if u, ok := any(&n.V).(encoding.TextUnmarshaler); ok {
		err = u.UnmarshalText(text)
	} else if value := reflect.ValueOf(&n.V).Elem(); value.Kind() == reflect.String {
		value.SetString(string(text))
	} else {
		err = json.Unmarshal(text, &n.V)
	}
	n.Valid = err == nil
	return err
}

// MarshalJSON returns null or the JSON of V.
func (n Null[T]) MarshalJSON() ([]byte, error) {
	if !n.Valid {
		return []byte(nullText), nil
	}
	return json.Marshal(&n.V)
}

// AppendJSON implements codec.JSONAppender.
func (n *Null[T]) AppendJSON(dst []byte) ([]byte, error) {
	if !n.Valid {
		return append(dst, nullText...), nil
	}
	switch v := any(&n.V).(type) {
	case *ID:
		return v.appendDigits(dst), nil
	case *int64:
		return strconv.AppendInt(dst, *v, 10), nil
	case *string:
		return codec.AppendJSONString(dst, *v), nil
	case *decimal.Decimal:
		return v.AppendJSON(dst)
	}
	text, err := json.MarshalWithOption(&n.V, json.DisableHTMLEscape())
	return append(dst, text...), err
}

// MarshalJSONTo is MarshalJSON without an allocation.
func (n *Null[T]) MarshalJSONTo(enc *jsontext.Encoder) error {
	if !n.Valid {
		return enc.WriteToken(jsontext.Null)
	}
	switch v := any(&n.V).(type) {
	case *int64:
		return enc.WriteToken(jsontext.Int(*v))
	case *string:
		return enc.WriteToken(jsontext.String(*v))
	case jsonv2.MarshalerTo:
		return v.MarshalJSONTo(enc)
	}
	return jsonv2.MarshalEncode(enc, &n.V)
}

// UnmarshalJSON reads null or the JSON of V.
func (n *Null[T]) UnmarshalJSON(data []byte) error {
	if *n = (Null[T]{}); string(data) == nullText {
		return nil
	}
	var err error
	if u, ok := any(&n.V).(json.Unmarshaler); ok {
		err = u.UnmarshalJSON(data)
	} else {
		err = json.Unmarshal(data, &n.V)
	}
	n.Valid = err == nil
	return err
}

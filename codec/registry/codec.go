package registry

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-go/millrace/codec"
)

// A Schema is a schema's text, with those that it refers to.
type Schema struct {
	// Name is what other schemas call an import, and also its subject.
	Name    string
	Text    string
	Imports []Schema
}

// A Format is one schema language, for [NewCodec]. Its functions see a record's payload, which
// comes after the header.
type Format[T any] struct {
	Type sr.SchemaType
	// Schema describes what Append writes.
	Schema Schema
	Append func(dst []byte, value *T) ([]byte, error)
	// Reader returns the decoder for payloads written under a schema, and is called once for each.
	// imports fetches the texts that the schema refers to, each after those that it needs.
	Reader func(schema string, imports func() ([]string, error)) (Decoder[T], error)
	// Err, if set, is why the format cannot serve T.
	Err error
}

// A Decoder fills in a zero value, which must share no memory with payload.
type Decoder[T any] = func(payload []byte, value *T) error

// NewCodec returns the codec of records in the registry's wire format: a zero byte, the schema's id
// in four bytes, big-endian, and the payload. Kafka's null is [codec.ErrNull].
func NewCodec[T any](subject Subject, format Format[T]) codec.Codec[T] {
	c := &framed[T]{subject: subject, format: format}
	c.name = "registry(" + strings.ToLower(format.Type.String()) + ")"
	if err := cmp.Or(subject.check(), format.Err); err != nil {
		c.err = fmt.Errorf("codec %s of %v is %w: %w", c.name, reflect.TypeFor[T](), codec.ErrMisconfigured, err)
	}
	c.ownID, c.decoders = newCache(c.fetchOwnID), newCache(c.fetchDecoder)
	return c
}

const (
	magic      = 0
	headerSize = 5
)

type framed[T any] struct {
	name     string
	subject  Subject
	format   Format[T]
	err      error
	ownID    *cache[struct{}, uint32]
	decoders *cache[uint32, Decoder[T]]
}

func (c *framed[T]) Name() string { return c.name }
func (c *framed[T]) Err() error   { return c.err }

func (c *framed[T]) Append(dst []byte, value *T) ([]byte, error) {
	if c.err != nil {
		return dst, c.err
	}
	id, err := c.ownID.get(struct{}{})
	if err != nil {
		return dst, err
	}
	out, err := c.format.Append(binary.BigEndian.AppendUint32(append(dst, magic), id), value)
	if err != nil {
		return dst, err
	}
	return out, nil
}

func (c *framed[T]) Decode(data []byte, value *T) error {
	*value = *new(T)
	switch {
	case c.err != nil:
		return c.err
	case data == nil:
		return codec.ErrNull
	// An id is a Java int. A registry answers a greater one as it would a wrong path.
	case len(data) < headerSize || data[0] != magic || binary.BigEndian.Uint32(data[1:]) > math.MaxInt32:
		return fmt.Errorf("the data begins with %q, not a zero byte and a schema's id; it was not written through a schema registry", data[:min(len(data), headerSize)])
	}
	decode, err := c.decoders.get(binary.BigEndian.Uint32(data[1:]))
	if err != nil {
		return err
	}
	return decode(data[headerSize:], value)
}

func (c *framed[T]) fetchOwnID(ctx context.Context, _ struct{}) (uint32, error) {
	if c.format.Schema.Text == "" {
		return 0, misconfigured("the codec for subject %q has no schema; give it one to write with", c.subject.name)
	}
	placed, err := c.subject.place(ctx, c.format.Type, c.format.Schema)
	return uint32(placed.ID), err
}

func (c *framed[T]) fetchDecoder(ctx context.Context, id uint32) (Decoder[T], error) {
	schema, err := c.subject.client.schemaByID(ctx, int(id))
	if err != nil {
		return nil, err
	}
	if schema.Type != c.format.Type {
		return refusing[T](fmt.Errorf("schema %d is %v, and the codec reads %v", id, schema.Type, c.format.Type)), nil
	}
	var fetchErr error
	decode, err := c.format.Reader(schema.Schema, func() (texts []string, _ error) {
		texts, fetchErr = c.subject.client.appendImports(ctx, nil, schema, map[sr.SubjectVersion]bool{})
		return texts, fetchErr
	})
	if err != nil {
		decode = refusing[T](fmt.Errorf("schema %d cannot be read as %v: %w", id, reflect.TypeFor[T](), err))
	}
	return decode, fetchErr
}

// refusing is the decoder of a schema that will never fit, so that it is not fetched again.
func refusing[T any](err error) Decoder[T] { return func([]byte, *T) error { return err } }

// JSON is [codec.JSON] under a JSON Schema, which may be empty for a topic that is only read. The
// schema is registered, but values are not validated against it: T says what is read and written.
func JSON[T any](subject Subject, schema string) codec.Codec[T] {
	plain := codec.JSON[T]()
	err := codec.Check(plain)
	if schema != "" && !json.Valid([]byte(schema)) {
		err = errors.New("the schema is not valid JSON")
	}
	return NewCodec(subject, Format[T]{
		Type: sr.TypeJSON, Schema: Schema{Text: schema}, Append: plain.Append, Err: err,
		Reader: func(string, func() ([]string, error)) (Decoder[T], error) { return plain.Decode, nil },
	})
}

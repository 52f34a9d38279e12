// Package avro is the codec for Avro through a schema registry. Go types map to Avro as in
// github.com/twmb/avro, by the struct tag `avro:"name"`.
package avro

import (
	"fmt"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/registry"
)

// Registered writes T under schema, and reads any version that Avro's rules resolve to it: fields
// that the writer lacks take their defaults, those that only it has are skipped, and numbers widen.
// An empty schema is derived from T. Options go to the Avro library, for custom types and the like.
func Registered[T any](subject registry.Subject, schema string, options ...avro.SchemaOpt) codec.Codec[T] {
	var own *avro.Schema
	format := registry.Format[T]{Type: sr.TypeAvro}
	if schema == "" {
		own, format.Err = avro.SchemaFor[T](options...)
	} else {
		own, format.Err = avro.Parse(schema, options...)
	}
	if format.Err == nil {
		format.Schema.Text = own.String()
	}
	format.Append = func(dst []byte, value *T) ([]byte, error) { return own.AppendEncode(dst, value) }
	format.Reader = func(text string, imports func() ([]string, error)) (registry.Decoder[T], error) {
		texts, err := imports()
		if err != nil {
			return nil, err
		}
		resolved, err := resolve(append(texts, text), own)
		if err != nil {
			return nil, err
		}
		return func(payload []byte, value *T) error {
			rest, err := resolved.Decode(payload, value)
			if err == nil && len(rest) > 0 {
				return fmt.Errorf("%d bytes follow the Avro value; the record is corrupt", len(rest))
			}
			return err
		}, nil
	}
	return registry.NewCodec(subject, format)
}

// resolve returns the schema that reads, as own, what was written under the last of texts.
func resolve(texts []string, own *avro.Schema) (writer *avro.Schema, err error) {
	var named avro.SchemaCache
	for _, text := range texts {
		if writer, err = named.Parse(text, avro.WithLaxNames(avro.JavaNaming)); err != nil {
			return nil, err
		}
	}
	return avro.Resolve(writer, own)
}

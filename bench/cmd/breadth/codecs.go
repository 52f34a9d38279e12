package main

import (
	"fmt"

	"google.golang.org/protobuf/types/known/typepb"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/avro"
	"github.com/millrace-go/millrace/codec/protobuf"
	"github.com/millrace-go/millrace/codec/registry"
	"github.com/millrace-go/millrace/gokacompat"
	"github.com/millrace-go/millrace/topology"
)

// JSON is the floor's codec, and so has no case here.
var codecCases = []benchCase{
	asLines(copying("String", fixed(codec.String), func(e event) string { return e.Key + " " + e.Note })),
	asLines(copying("Bytes", fixed(codec.Bytes), func(e event) []byte { return []byte(e.Key + " " + e.Note) })),
	asLines(copying("Int64", fixed(codec.Int64), func(e event) int64 { return e.At })),
	asLines(copying("Nullable", fixed(codec.Nullable(codec.JSON[event]())), func(e event) *event { return &e })),
	asLines(copying("Goka", fixed(gokacompat.Adapt[string](gokaString{})), func(e event) string { return e.Key + " " + e.Note })),
	copying("Binary", fixed(codec.Binary[event]()), itself),
	copying("Avro", func(s registry.Subject) codec.Codec[event] { return avro.Registered[event](s, "") }, itself),
	copying("Protobuf", fixed(protobuf.Plain[*typepb.Field]()), asMessage),
	copying("ProtobufRegistered", protobuf.Registered[*typepb.Field], asMessage),
	copying("JSONRegistered", func(s registry.Subject) codec.Codec[event] { return registry.JSON[event](s, `{"type":"object"}`) }, itself),

	changeEvents("Canal", `{"data":[{"id":"%d","name":%q,"at":"%d","amount":"%d","note":%q}],"database":"shop","es":1600000000000,"id":1,"isDdl":false,`+
		`"mysqlType":{"id":"bigint","name":"varchar(20)","at":"bigint","amount":"bigint","note":"text"},"old":null,"pkNames":["id"],"sql":"",`+
		`"sqlType":{"id":-5,"name":12,"at":-5,"amount":-5,"note":2005},"table":"events","ts":1600000000000,"type":"INSERT"}`),
	changeEvents("Maxwell", `{"database":"shop","table":"events","type":"insert","ts":1600000000,"xid":1,"commit":true,`+
		`"data":{"id":%d,"name":%q,"at":%d,"amount":%d,"note":%q}}`),
	changeEvents("Debezium", `{"before":null,"after":{"id":%d,"name":%q,"at":%d,"amount":%d,"note":%q},"source":{"version":"3.0.0.Final",`+
		`"connector":"mysql","name":"shop","ts_ms":1600000000000,"snapshot":"false","db":"shop","table":"events","server_id":1,`+
		`"file":"binlog.000001","pos":4,"row":0},"op":"c","ts_ms":1600000000000}`),
}

func itself(e event) event { return e }

// asMessage uses a message that comes with Protobuf, which spares generated code.
func asMessage(e event) *typepb.Field {
	return &typepb.Field{Number: int32(e.ID), Name: e.Key, OneofIndex: int32(e.At - firstTime), Packed: true, DefaultValue: e.Note}
}

func fixed[T any](c codec.Codec[T]) func(registry.Subject) codec.Codec[T] {
	return func(registry.Subject) codec.Codec[T] { return c }
}

// copying decodes each record and encodes it again.
func copying[T any](name string, open func(registry.Subject) codec.Codec[T], convert func(event) T) benchCase {
	codecAt := func(at *site) codec.Codec[T] { return open(registry.New(at.Registry).Subject(name)) }
	return benchCase{
		name: name, want: eachRow, total: records, needsKafkaRecords: true,
		format: func(at *site) encoder { return encoderOf(codecAt(at), convert) },
		declare: func(b *topology.Builder, at *site) {
			values := codecAt(at)
			topology.Read(b, topology.NewTopic(events.Name(), codec.String, values)).To(topology.NewTopic(results.Name(), codec.String, values))
		},
	}
}

func asLines(c benchCase) benchCase {
	c.needsKafkaRecords = false
	return c
}

// An encoder makes the value of an input record.
type encoder func(event) ([]byte, error)

func encoderOf[T any](c codec.Codec[T], convert func(event) T) encoder {
	return func(e event) ([]byte, error) { return c.Append(nil, new(convert(e))) }
}

func changeEvents(name, layout string) benchCase {
	return benchCase{
		name: name, want: eachRow,
		format: func(*site) encoder {
			return func(e event) ([]byte, error) {
				return fmt.Appendf(nil, layout, e.ID, e.Key, e.At, e.Amount, e.Note), nil
			}
		},
		declare: func(b *topology.Builder, _ *site) {
			changes := cdc.Read(b, events.Name(), "changes", cdc.Table[event]{Name: "events"})
			changes.Map(func(_ struct{}, c cdc.Change[event]) event { return c.Row }).Rekey(event.key).To(results)
		},
	}
}

// gokaString is a codec as goka's users write them.
type gokaString struct{}

func (gokaString) Encode(value any) ([]byte, error) { return []byte(value.(string)), nil }
func (gokaString) Decode(data []byte) (any, error)  { return string(data), nil }

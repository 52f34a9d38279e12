package protobuf_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/internal/codectest"
	"github.com/millrace-go/millrace/codec/protobuf"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func ExamplePlain() {
	names := protobuf.Plain[*wrapperspb.StringValue]()
	data, _ := names.Append(nil, new(wrapperspb.String("mill")))

	var name *wrapperspb.StringValue
	err := names.Decode(data, &name)
	fmt.Printf("%q %s %v\n", data, name.GetValue(), err)
	// Output: "\n\x04mill" mill <nil>
}

func TestAnEmptyMessageIsNotNull(t *testing.T) {
	c := protobuf.Plain[*typepb.Field]()
	if data := codectest.Encode(t, c, &typepb.Field{}); data == nil || codectest.Decode(t, c, data) == nil {
		t.Error("an empty message became null")
	}
	_, encodeErr := codectest.TryEncode(c, nil)
	if _, err := codectest.TryDecode(c, nil); !errors.Is(err, codec.ErrNull) || !errors.Is(encodeErr, codec.ErrNull) {
		t.Errorf("null gave %v and %v", encodeErr, err)
	}
	codectest.WantBadRecord(t, c, "\x22\x09cut", "")
	if codec.Check(protobuf.Plain[proto.Message]()) == nil {
		t.Error("an interface passed the check")
	}
}

func TestMessagesSurviveEveryCodec(t *testing.T) {
	_, client := codectest.Registry(t)
	codecs := []codec.Codec[*structpb.Value]{
		protobuf.Plain[*structpb.Value](), protobuf.Registered[*structpb.Value](client.Subject("values-value")), codec.Binary[*structpb.Value](),
	}
	rapid.Check(t, func(t *rapid.T) {
		want, err := structpb.NewValue(map[string]any{rapid.String().Draw(t, "key"): []any{rapid.Float64().Draw(t, "number"), nil, rapid.String().Draw(t, "text")}})
		if err != nil {
			t.Fatal(err)
		}
		want.ProtoReflect().SetUnknown([]byte("\xa0\x06\x01")) // field 100, from a newer writer
		for _, c := range codecs {
			if got := codectest.Decode(t, c, codectest.Encode(t, c, want)); !proto.Equal(got, want) {
				t.Fatalf("%s gave %v", c.Name(), got)
			}
		}
	})
}

func TestMessagesCrossARepartitionAndAreStored(t *testing.T) {
	type history struct {
		*structpb.Value // embedded, so history has a message's methods without being one
		Earlier         []*structpb.Value
	}
	in := topology.NewTopic("in", codec.String, protobuf.Plain[*structpb.Value]())
	out := topology.NewTopic("out", codec.String, protobuf.Plain[*structpb.ListValue]())
	c := topologytest.New(t, func(b *topology.Builder) {
		histories := processors.Aggregate(topology.Read(b, in), "history", func(h history, v *structpb.Value) history {
			if h.Value != nil {
				h.Earlier = append(h.Earlier, h.Value)
			}
			return history{v, h.Earlier}
		})
		histories.Map(func(_ string, h history) *structpb.ListValue {
			return &structpb.ListValue{Values: append([]*structpb.Value{h.Value}, h.Earlier...)}
		}).To(out)
	}, topologytest.Options{Seed: 1})
	values := []*structpb.Value{structpb.NewStringValue("a"), {}, structpb.NewNumberValue(0)}
	for _, value := range values {
		c.Send(in, "key", value)
		c.Run()
		c.Restart()
	}
	want := &structpb.ListValue{Values: []*structpb.Value{values[2], values[0], values[1]}}
	if got := c.Latest(out)["key"]; !proto.Equal(got, want) {
		t.Fatalf("got %v; want %v", got, want)
	}
}

func wantIndexes[M proto.Message](t *testing.T, empty M, want string) {
	t.Helper()
	fake, client := codectest.Registry(t)
	c := protobuf.Registered[M](client.Subject("s"))
	data := codectest.Encode(t, c, empty)
	schema, _ := fake.GetSchema("s", 1)
	if string(data) != "\x00\x00\x00\x00\x01"+want || !strings.Contains(schema.Schema.Schema, fmt.Sprint("message ", empty.ProtoReflect().Descriptor().Name(), " {")) {
		t.Errorf("%T is %q under %.200q; want indexes %q", empty, data, schema.Schema.Schema, want)
	}
	codectest.Decode(t, c, data)
}

func TestTheIndexesLeadToTheMessageInItsFile(t *testing.T) {
	wantIndexes(t, &typepb.Type{}, "\x00")
	wantIndexes(t, &typepb.Field{}, "\x02\x02")
	wantIndexes(t, &descriptorpb.DescriptorProto_ReservedRange{}, "\x04\x04\x02")
}

func TestTheWritersSchemaSaysWhichMessageARecordHolds(t *testing.T) {
	fake, client := codectest.Registry(t)
	fake.SeedSchema("a", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3";
		message Other { string value = 1; } enum E { A = 0; } message StringValue { string value = 1; int32 added = 2; }`})
	fake.SeedSchema("b", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Other {}`})
	c := protobuf.Registered[*wrapperspb.StringValue](client.Subject("s"))
	if got := codectest.Decode(t, c, []byte("\x00\x00\x00\x00\x01\x02\x02\n\x02hi\x10\x01")); got.GetValue() != "hi" {
		t.Errorf("got %v", got)
	}
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x01\x00\n\x02hi", "another message")
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x02\x00", "no message StringValue")
	for _, indexes := range []string{"", "\x01", "\xfe\xff\xff\xff\x0f\x02"} {
		codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x01"+indexes, "corrupt")
	}
}

func BenchmarkProtobuf(b *testing.B) {
	_, client := codectest.Registry(b)
	s := codectest.Sample
	field := &typepb.Field{Kind: typepb.Field_Kind(s.Kind), Number: s.Number, Name: s.Name, TypeUrl: s.TypeURL, Packed: s.Packed}
	b.Run("Plain", func(b *testing.B) { codectest.Benchmark(b, protobuf.Plain[*typepb.Field](), field) })
	b.Run("Registered", func(b *testing.B) {
		codectest.Benchmark(b, protobuf.Registered[*typepb.Field](client.Subject("fields-value")), field)
	})
	b.Run("Binary", func(b *testing.B) { codectest.Benchmark(b, codec.Binary[*typepb.Field](), field) })
}

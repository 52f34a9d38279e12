package avro_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/avro"
	"github.com/millrace-go/millrace/codec/internal/codectest"
	"github.com/millrace-go/millrace/codec/registry"
)

type order struct {
	ID       int64  `avro:"id"`
	Currency string `avro:"currency"`
}

const (
	oldSchema = `{"type":"record","name":"Order","fields":[{"name":"note","type":"string"},{"name":"id","type":"int"}]}`
	newSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"currency","type":"string","default":"EUR"}]}`
)

func ExampleRegistered() {
	server := srfake.New()
	defer server.Close()

	type Click struct {
		Page string `avro:"page"`
	}
	clicks := avro.Registered[Click](registry.New(server.URL()).Subject("clicks-value"), "")

	data, err := clicks.Append(nil, &Click{"/home"})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x00\x00\x00\x00\x01\n/home" <nil>
}

func TestOldDataIsResolvedToTheReadersSchema(t *testing.T) {
	fake, client := codectest.Registry(t)
	fake.SeedSchema("old", 1, 1, sr.Schema{Schema: oldSchema})
	got := codectest.Decode(t, avro.Registered[order](client.Subject("orders-value"), newSchema), []byte("\x00\x00\x00\x00\x01\x04hi\x54"))
	if got != (order{42, "EUR"}) || fake.SubjectExists("orders-value") {
		t.Fatalf("got %+v; want order 42 in EUR, and nothing registered", got)
	}
}

func TestAWritersReferencesAreFollowed(t *testing.T) {
	fake, client := codectest.Registry(t)
	unit := sr.SchemaReference{Name: "Unit", Subject: "unit", Version: 1}
	fake.SeedSchema("unit", 1, 1, sr.Schema{Schema: `{"type":"enum","name":"Unit","symbols":["G","KG"]}`})
	fake.SeedSchema("weight", 1, 2, sr.Schema{Schema: `{"type":"record","name":"Weight","fields":[{"name":"unit","type":"Unit"}]}`, References: []sr.SchemaReference{unit}})
	fake.SeedSchema("orders-value", 1, 3, sr.Schema{
		Schema:     `{"type":"record","name":"Order","fields":[{"name":"weight","type":"Weight"},{"name":"id","type":"long"}]}`,
		References: []sr.SchemaReference{{Name: "Weight", Subject: "weight", Version: 1}, unit},
	})
	if got := codectest.Decode(t, avro.Registered[order](client.Subject("orders-value"), newSchema), []byte("\x00\x00\x00\x00\x03\x02\x54")); got.ID != 42 {
		t.Fatalf("got %+v", got)
	}
}

func TestDataThatDoesNotFitIsABadRecord(t *testing.T) {
	fake, client := codectest.Registry(t)
	fake.SeedSchema("old", 1, 1, sr.Schema{Schema: oldSchema})
	fake.SeedSchema("other", 1, 2, sr.Schema{Schema: `"string"`})
	c := avro.Registered[order](client.Subject("orders-value"), newSchema)
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x01\x04hi", "")
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x01\xfe\xff\xff\xff\xff\x0f", "")
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x01\x04hi\x54!!", "2 bytes follow")
	codectest.WantBadRecord(t, c, "\x00\x00\x00\x00\x02\x04hi", "schema 2 cannot be read as avro_test.order")
}

func TestABadSchemaFailsTheCheck(t *testing.T) {
	_, client := codectest.Registry(t)
	if codec.Check(avro.Registered[order](client.Subject("s"), `{"type":"nonsense"}`)) == nil || codec.Check(avro.Registered[chan int](client.Subject("s"), "")) == nil {
		t.Fatal("no error")
	}
}

func TestValuesSurviveARoundTrip(t *testing.T) {
	type row struct {
		ID    int64
		Name  string
		Price *float64
		Blob  []byte
	}
	_, client := codectest.Registry(t)
	c := avro.Registered[row](client.Subject("rows-value"), "")
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[row]().Draw(t, "row")
		want.Blob = append(want.Blob, 1) // Avro has no nil slice
		if got := codectest.Decode(t, c, codectest.Encode(t, c, want)); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v", got)
		}
	})
}

func BenchmarkAvro(b *testing.B) {
	_, client := codectest.Registry(b)
	codectest.Benchmark(b, avro.Registered[codectest.Field](client.Subject("fields-value"), ""), codectest.Sample)
}

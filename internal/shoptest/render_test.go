package shoptest

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func valid[T any](v T) sql.Null[T] { return sql.Null[T]{V: v, Valid: true} }

func TestEachFormMatchesItsSample(t *testing.T) {
	unpaid := Order{ID: 1<<53 + 1, CreateTime: Start, Total: 43570, UpdateTime: Start, Province: "新疆维吾尔自治区"}
	paid := unpaid
	paid.Status, paid.City = Paid, valid("乌鲁木齐市")
	line := Line{ID: 99, OrderID: valid[int64](1004), SKU: 504, Money: valid[Cents](-500), Amount: 1, UpdateTime: Start}
	at := Start.Add(217 * time.Millisecond)
	shop := Shop{Changes: []Change{
		{Table: OrderTable, Op: Insert, Time: at, Order: &unpaid},
		{Table: OrderTable, Op: Update, Time: at, Order: &paid, OrderBefore: &unpaid, binlog: position{1, 0, 1, true}},
		{Table: LineTable, Op: Delete, Time: at, Line: &line, binlog: position{2, 1, 0, true}},
	}}
	for _, form := range Forms {
		var got strings.Builder
		for record := range shop.Records(form) {
			fmt.Fprintf(&got, "key %s\nvalue %s\n", orNull(record.Key), orNull(record.Value))
		}
		want, err := os.ReadFile("testdata/" + string(form) + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		if got.String() != string(want) {
			t.Errorf("%s gave\n%swant\n%s", form, &got, want)
		}
	}
}

func orNull(b []byte) []byte {
	if b == nil {
		return []byte("null")
	}
	return b
}

func TestEveryRecordIsJSON(t *testing.T) {
	shop := Generate(Hostile(1, 1000))
	for _, form := range Forms {
		for record := range shop.Records(form) {
			if !json.Valid(orNull(record.Key)) || !json.Valid(orNull(record.Value)) {
				t.Fatalf("%s gave key %s and value %s", form, record.Key, record.Value)
			}
		}
	}
}

func TestDecimalsAreSpelledAsProducersSpellThem(t *testing.T) {
	for cents, want := range map[Cents]string{
		0: "0.00 AA==", 10: "0.10 Cg==", 127: "1.27 fw==", 128: "1.28 AIA=", 1999: "19.99 B88=",
		-5: "-0.05 +w==", -128: "-1.28 gA==", -500: "-5.00 /gw=", 123456789: "1234567.89 B1vNFQ==",
	} {
		if got := cents.String() + " " + string(appendUnscaled(nil, int64(cents))); got != want {
			t.Errorf("%d cents are %s; want %s", int64(cents), got, want)
		}
	}
}

func BenchmarkGenerate(b *testing.B) {
	const lines = 1_000_000
	for b.Loop() {
		Generate(Bench(1, lines))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*lines), "ns/line")
}

func BenchmarkRecords(b *testing.B) {
	shop := Generate(Bench(1, 10_000))
	for _, form := range Forms {
		b.Run(string(form), func(b *testing.B) {
			records := 0
			for b.Loop() {
				for range shop.Records(form) {
					records++
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(records), "ns/record")
		})
	}
}

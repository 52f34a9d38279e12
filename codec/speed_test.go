package codec_test

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

type optional[T any] struct {
	Value T
	Valid bool
}

// An orderLine is shaped like a row from change capture.
type orderLine struct {
	ID, Order        uint64
	Category, SKU    optional[int64]
	Money            optional[decimal.Decimal]
	Amount           optional[int64]
	Created, Updated optional[int64]
}

var sampleLine = orderLine{
	2, 1001, optional[int64]{2, true}, optional[int64]{601, true}, optional[decimal.Decimal]{decimal.New(1999, 2), true},
	optional[int64]{1, true}, optional[int64]{1593459720e6, true}, optional[int64]{1593459720e6, true},
}

// allocations returns how often one Append and one Decode allocate.
func allocations[T any](t *testing.T, c codec.Codec[T], value T) [2]float64 {
	data, buffer, decoded := encode(t, c, value), make([]byte, 0, 1024), new(T)
	return [2]float64{
		testing.AllocsPerRun(100, func() { _, _ = c.Append(buffer, &value) }),
		testing.AllocsPerRun(100, func() { _ = c.Decode(data, decoded) }),
	}
}

func TestOnlyDecodedReferencesAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	india := time.Unix(1e9, 1).In(time.FixedZone("IST", 19800))
	wantEqual(t, allocations(t, codec.Binary[orderLine](), sampleLine), [2]float64{0, 0})
	wantEqual(t, allocations(t, codec.Binary[[2]time.Time](), [2]time.Time{india, time.Now()}), [2]float64{0, 0})
	wantEqual(t, allocations(t, codec.Binary[pair[[]int, *string]](), pair[[]int, *string]{[]int{1, 2}, new("text")}), [2]float64{0, 3})
	wantEqual(t, allocations(t, codec.Binary[map[string]orderLine](), map[string]orderLine{"a": sampleLine})[0], 0)
	wantEqual(t, allocations(t, codec.Key[pair[string, time.Time]](), pair[string, time.Time]{"text", india}), [2]float64{0, 1})
	wantEqual(t, allocations(t, codec.Int64, 123456789), [2]float64{0, 0})
	wantEqual(t, allocations(t, codec.JSON[orderLine](), sampleLine)[0], 0)
}

func benchmark[T any](b *testing.B, name string, c codec.Codec[T], value T) {
	data := encode(b, c, value)
	b.Run(name+"/Append", func(b *testing.B) {
		b.ReportAllocs()
		buffer := make([]byte, 0, 4096)
		for b.Loop() {
			_, _ = c.Append(buffer, &value)
		}
		b.ReportMetric(float64(len(data)), "bytes")
	})
	b.Run(name+"/Decode", func(b *testing.B) {
		b.ReportAllocs()
		var decoded T
		for b.Loop() {
			_ = c.Decode(data, &decoded)
		}
	})
}

func BenchmarkBinary(b *testing.B) {
	benchmark(b, "int", codec.Binary[int64](), 12345)
	benchmark(b, "word", codec.Binary[pair[string, int64]](), pair[string, int64]{"millrace", 1593459720000})
	benchmark(b, "line", codec.Binary[orderLine](), sampleLine)
	benchmark(b, "list", codec.Binary[[]int](), slices.Repeat([]int{1000}, 100))
	benchmark(b, "map", codec.Binary[map[string]int](), map[string]int{"one": 1, "two": 2, "three": 3, "four": 4})
}

func BenchmarkKey(b *testing.B) {
	benchmark(b, "int", codec.Key[int64](), 1234567)
	benchmark(b, "string", codec.Key[string](), "millrace")
	benchmark(b, "struct", codec.Key[compositeKey](), compositeKey{"europe", [2]int16{1, 300}, "agent-7"})
}

func BenchmarkJSON(b *testing.B) {
	benchmark(b, "line", codec.JSON[orderLine](), sampleLine)
}

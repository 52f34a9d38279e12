package codec_test

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

type box[T any] struct{ Value T }

// reread writes a field as one type and reads it as another.
func reread[New, Old any](t rapid.TB, old Old) (New, error) {
	t.Helper()
	var got box[New]
	err := codec.Binary[box[New]]().Decode(encode(t, codec.Binary[box[Old]](), box[Old]{old}), &got)
	return got.Value, err
}

func wantReread[New, Old any](t rapid.TB, old Old, want New) {
	t.Helper()
	got, err := reread[New](t, old)
	wantEqual(t, err, nil)
	wantEqual(t, got, want)
}

func wantRefused[New, Old any](t rapid.TB, old Old, cause string) {
	t.Helper()
	_, err := reread[New](t, old)
	wantError(t, err, "field Value", cause)
}

func TestFieldsCanBeAddedRemovedReorderedAndRenamed(t *testing.T) {
	type trimmed struct {
		Rows  []struct{ Second *int }
		Added []string
		Label string `millrace:"String"`
		Int8  int64
		Bool  bool `millrace:"-"`
	}
	values := rapid.Make[everything]()
	rapid.Check(t, func(t *rapid.T) {
		full := values.Draw(t, "value")
		want, back := trimmed{Label: full.String, Int8: int64(full.Int8)}, everything{String: full.String, Int8: full.Int8}
		if full.Rows != nil {
			want.Rows, back.Rows = make([]struct{ Second *int }, len(full.Rows)), make([]pair[string, *int], len(full.Rows))
		}
		for i, row := range full.Rows {
			want.Rows[i].Second, back.Rows[i].Second = row.Second, row.Second
		}
		wantReread(t, full, want)
		want.Added, want.Bool = []string{"new"}, true
		wantReread(t, want, back)
	})
}

func TestNarrowingFailsExactlyWhenTheValueDoesNotFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if n := rapid.Int64().Draw(t, "signed"); n == int64(int16(n)) {
			wantReread(t, n, int16(n))
		} else {
			wantRefused[int16](t, n, "does not fit int16")
		}
		if n := rapid.Uint64().Draw(t, "unsigned"); n <= math.MaxUint32 {
			wantReread(t, n, uint32(n))
		} else {
			wantRefused[uint32](t, n, "does not fit uint32")
		}
	})
}

func TestCompatibleChangesKeepTheValue(t *testing.T) {
	wantReread(t, uint8(200), uint64(200))
	wantReread(t, uint32(math.MaxUint32), int64(math.MaxUint32))
	wantReread(t, float32(0.1), float64(float32(0.1)))
	wantReread(t, 0.5, float32(0.5))
	wantReread(t, "a", new("a"))
	wantReread(t, new(7), 7)
	wantReread(t, []byte{1, 255}, []uint16{1, 255})
	wantReread(t, []int8{-1}, [2]*int{new(-1)})
	wantReread(t, [2]int{1, 2}, []int{1, 2})
	wantReread(t, map[int8]float32{-1: 2}, map[int]float64{-1: 2})
}

func TestIncompatibleChangesAreErrors(t *testing.T) {
	const changed = "cannot be read as"
	wantRefused[string](t, 1, changed)
	wantRefused[int](t, "1", changed)
	wantRefused[uint](t, 1, changed)
	wantRefused[int](t, 1.0, changed)
	wantRefused[float64](t, 1, changed)
	wantRefused[uint8](t, true, changed)
	wantRefused[bool](t, uint8(1), changed)
	wantRefused[string](t, decimal.New(1, 0), changed)
	wantRefused[decimal.Decimal](t, "\x00\x02", changed)
	wantRefused[box[int]](t, time.Unix(1, 0), changed)
	wantRefused[[]uint](t, []int{1}, changed)
	wantRefused[map[string]int](t, map[int]int{1: 1}, changed)
	wantRefused[*string](t, new(1), changed)
	wantRefused[int64](t, uint64(math.MaxUint64), "does not fit")
	wantRefused[float32](t, 0.1, "does not fit")
	wantRefused[[1]int](t, []int{1, 2}, "do not fit")
}

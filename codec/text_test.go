package codec_test

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

func wantText[T any](t *testing.T, c codec.Codec[T], value T, text string) {
	t.Helper()
	wantEqual(t, codec.Check(c), nil)
	wantEqual(t, string(encode(t, c, value)), text)
	wantEqual(t, decode(t, c, []byte(text)), value)
	if data, _ := c.Append(nil, &value); data == nil {
		t.Errorf("%s wrote %v as null", c.Name(), value)
	}
}

func wantNullRefused[T any](t *testing.T, c codec.Codec[T], value T) {
	t.Helper()
	wantEqual(t, c.Decode(nil, &value), codec.ErrNull)
	wantEqual(t, value, *new(T))
}

// A toggle is an integer whose methods say otherwise.
type toggle int

func (v toggle) MarshalText() ([]byte, error) { return []byte([]string{"off", "on"}[v]), nil }

func (v *toggle) UnmarshalText(text []byte) error {
	if string(text) == "on" {
		*v = 1
	}
	return nil
}

func TestTextIsPlain(t *testing.T) {
	type word string
	type wrapped struct{ decimal.Decimal }
	wantText(t, codec.String, "北京\xff", "北京\xff")
	wantText(t, codec.String, "", "")
	wantText(t, codec.Bytes, []byte{0, 1}, "\x00\x01")
	wantText(t, codec.Bytes, []byte{}, "")
	wantText(t, codec.Int64, math.MinInt64, "-9223372036854775808")
	wantText(t, codec.Text[uint64](), math.MaxUint64, "18446744073709551615")
	wantText(t, codec.Text[int8](), -128, "-128")
	wantText(t, codec.Text[word](), "a b", "a b")
	wantText(t, codec.Text[toggle](), 1, "on")
	wantText(t, codec.Text[netip.Addr](), netip.MustParseAddr("::1"), "::1")
	wantText(t, codec.Text[wrapped](), wrapped{decimal.New(10, 2)}, "0.10")
}

func TestTextRefusesIntegersThatDoNotFit(t *testing.T) {
	for _, text := range []string{"", "128", "-129", "1.0", " 1", "0x1"} {
		wantError(t, codec.Text[int8]().Decode([]byte(text), new(int8)), `"`+text+`"`, "int8")
	}
	wantError(t, codec.Text[uint16]().Decode([]byte("-1"), new(uint16)), "uint16")
	wantError(t, codec.Text[uint16]().Decode([]byte("65536"), new(uint16)), "uint16")
}

func TestTextCheckRefusesTypesWithNoWholeText(t *testing.T) {
	type visit struct {
		time.Time
		Page string
	}
	wantError(t, codec.Check(codec.Text[float64]()), "float64", "MarshalText")
	wantError(t, codec.Check(codec.Text[*time.Time]()), "*time.Time")
	wantError(t, codec.Check(codec.Text[visit]()), "embedded")
}

func TestNullIsNeverTakenForZero(t *testing.T) {
	wantNullRefused(t, codec.String, "old")
	wantNullRefused(t, codec.Int64, 1)
	wantNullRefused(t, codec.Text[toggle](), 1)
	wantNullRefused(t, codec.JSON[[]int](), []int{1})
}

func TestNilStandsForNull(t *testing.T) {
	c, value, raw := codec.Nullable(codec.String), new("old"), []byte("old")
	wantEqual(t, c.Decode(nil, &value), nil)
	wantEqual(t, codec.Bytes.Decode(nil, &raw), nil)
	_, err := c.Append(nil, &value)
	wantEqual(t, err, codec.ErrNull)
	_, err = codec.Bytes.Append(nil, &raw)
	wantEqual(t, err, codec.ErrNull)
	wantText(t, c, new(""), "")
}

func TestCheckFindsMissingParts(t *testing.T) {
	wantError(t, codec.Check(nil), "nil")
	wantError(t, codec.Check(codec.Nullable[int](nil)), "nil")
	wantError(t, codec.Check(codec.Nullable(codec.Binary[any]())), "interface")
	wantError(t, codec.Check(codec.New[int]("mine", nil, nil)), "mine")
}

package codec_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
)

// checkKeys tests order, equality, freedom from prefixes and the round trip.
func checkKeys[T any](t *testing.T, keys *rapid.Generator[T], compare func(a, b T) int) {
	t.Helper()
	c := codec.Key[T]()
	rapid.Check(t, func(t *rapid.T) {
		sample := rapid.SliceOfN(keys, 2, 12).Draw(t, "keys")
		for _, a := range sample {
			for _, b := range sample {
				first, second := encode(t, c, a), encode(t, c, b)
				if order := compare(a, b); bytes.Compare(first, second) != order || bytes.HasPrefix(first, second) != (order == 0) {
					t.Fatalf("%v is %x and %v is %x; want order %d, and no prefix", a, first, b, second, order)
				}
				var got T
				if rest, err := c.DecodePrefix(append(first, second...), &got); err != nil || compare(got, a) != 0 || !bytes.Equal(rest, second) {
					t.Fatalf("%v then %v decoded as %v, %x, %v", a, b, got, rest, err)
				}
			}
		}
	})
}

var awkwardStrings = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 'a', 0xff}), 0, 4), func(b []byte) string { return string(b) })

func TestKeysSortAsTheirValues(t *testing.T) {
	edges := rapid.SampledFrom([]int64{-65537, -65536, -257, -256, -121, -120, 119, 120, 247, 248, 255, 256, math.MinInt64})
	checkKeys(t, rapid.OneOf(rapid.Int64(), edges), cmp.Compare)
	checkKeys(t, rapid.OneOf(rapid.Uint64(), rapid.Uint64Range(245, 258)), cmp.Compare)
	checkKeys(t, rapid.Int8(), cmp.Compare)
	checkKeys(t, rapid.Uint8(), cmp.Compare)
	checkKeys(t, rapid.OneOf(rapid.String(), awkwardStrings), cmp.Compare)

	special := rapid.SampledFrom([]float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), -math.NaN(), 5e-324, -5e-324})
	floats := rapid.OneOf(rapid.Float64(), special)
	checkKeys(t, floats, cmp.Compare)
	checkKeys(t, rapid.Map(floats, func(f float64) float32 { return float32(f) }), cmp.Compare)

	checkKeys(t, rapid.Custom(func(t *rapid.T) time.Time {
		zone := time.FixedZone("", rapid.IntRange(-1, 1).Draw(t, "hours")*3600)
		return time.Unix(rapid.Int64Range(-1e11, 1e11).Draw(t, "s"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).In(zone)
	}), time.Time.Compare)
}

type compositeKey struct {
	region string
	shard  [2]int16
	Name   string
}

func TestStructKeysSortFieldByField(t *testing.T) {
	checkKeys(t, rapid.Custom(func(t *rapid.T) compositeKey {
		shard := [2]int16{rapid.Int16Range(-1, 0).Draw(t, "major"), rapid.Int16().Draw(t, "minor")}
		return compositeKey{awkwardStrings.Draw(t, "region"), shard, awkwardStrings.Draw(t, "name")}
	}), func(a, b compositeKey) int {
		return cmp.Or(cmp.Compare(a.region, b.region), slices.Compare(a.shard[:], b.shard[:]), cmp.Compare(a.Name, b.Name))
	})
}

func wantKeyBytes[T any](t *testing.T, key T, golden string) {
	t.Helper()
	data := encode(t, codec.Key[T](), key)
	wantEqual(t, hex.EncodeToString(data), golden)
	wantEqual(t, decode(t, codec.Key[T](), data), key)
}

func TestKeyLayoutIsStable(t *testing.T) {
	wantKeyBytes(t, [...]int{0, -120, 119, 120, -121, 1001, -257}, "80"+"08"+"f7"+"f878"+"0787"+"f903e9"+"06feff")
	wantKeyBytes(t, [...]uint64{0, 247, 248, math.MaxUint64}, "00"+"f7"+"f8f8"+"ffffffffffffffffff")
	wantKeyBytes(t, pair[[2]bool, [2]byte]{[2]bool{false, true}, [2]byte{0, 255}}, "0001"+"00ff")
	wantKeyBytes(t, pair[float32, float64]{1, -2}, "bf800000"+"3fffffffffffffff")
	wantKeyBytes(t, "a\x00\x01", "61"+"0101"+"0102"+"00")
	wantKeyBytes(t, time.Unix(256, 3).UTC(), "f90100"+"03")
	wantKeyBytes(t, struct{}{}, "")
}

func TestKeyNameShowsShapeAndNotTypeNames(t *testing.T) {
	type region string
	type renamed struct {
		Area  region   `millrace:"region"`
		Part  [2]int16 `millrace:"shard"`
		Name  string
		Cache *int `millrace:"-"`
	}
	const want = "key({region string; shard [2]int16; Name string})"
	wantEqual(t, codec.Key[compositeKey]().Name(), want)
	wantEqual(t, codec.Key[renamed]().Name(), want)
	wantEqual(t, codec.Key[time.Time]().Name(), "key(time)")
}

func TestKeyCheckRefusesReferences(t *testing.T) {
	c := codec.Key[pair[pair[*int, []byte], pair[any, [1]map[int]int]]]()
	wantError(t, codec.Check(c), "First.First: *int", "First.Second: []uint8", "Second.First: interface", "Second.Second[]: map")
	_, err := codec.KeyCodec[int]{}.Append(nil, new(1))
	wantError(t, err, "codec.Key")
}

func TestKeyRefusesOtherSpellings(t *testing.T) {
	c := codec.Key[pair[int8, string]]()
	wantEqual(t, c.Decode(nil, new(pair[int8, string])), codec.ErrNull)
	for _, data := range []string{"", "\x80a", "\x80a\x00b", "\xf8\x01\x00", "\xf9\x01\x00\x00", "\x80\x01\x00", "\x80\x01\x03\x00"} {
		wantError(t, c.Decode([]byte(data), new(pair[int8, string])), c.Name())
	}
}

func FuzzKeyDecode(f *testing.F) {
	type target struct {
		Composite compositeKey
		Numbers   pair[int64, uint32]
		Floats    pair[float32, float64]
		At        time.Time
		Flag      bool
	}
	c := codec.Key[target]()
	f.Add(encode(f, c, target{}))
	f.Add(encode(f, c, target{compositeKey{"a\x00", [2]int16{-300, 300}, "b"}, pair[int64, uint32]{math.MinInt64, 999}, pair[float32, float64]{1, -1}, time.Unix(1e9, 5), true}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var key target
		if c.Decode(data, &key) == nil {
			wantEqual(t, encode(t, c, key), data)
		}
	})
}

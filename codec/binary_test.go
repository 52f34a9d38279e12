package codec_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

type pair[A, B any] struct {
	First  A
	Second B
}

type everything struct {
	Bool    bool
	Int     int
	Int8    int8
	Int16   int16
	Int32   int32
	Uint8   uint8
	Uint16  uint16
	Uint32  uint32
	Uint64  uint64
	Float32 float32
	Float64 float64
	String  string
	Bytes   []byte
	Hash    [4]byte
	Grid    [2][2]int16
	Blobs   [][]byte
	Empties []struct{}
	Rows    []pair[string, *int]
	Index   map[string][]float32
	Sparse  map[pair[int8, bool]]*pair[uint8, string]
	Twice   **bool
	Nested  pair[pair[string, uint], struct{}]
}

type tree struct {
	label    string
	children []tree
	byName   map[string]*tree
	next     *tree
}

func TestBinaryRoundTripsAnyValue(t *testing.T) {
	c, values := codec.Binary[everything](), rapid.Make[everything]()
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, c, values.Draw(t, "value")) })
}

func TestBinaryRoundTripsEveryKindAtTheTop(t *testing.T) {
	roundTrip(t, codec.Binary[int64](), 0, math.MinInt64, math.MaxInt64)
	roundTrip(t, codec.Binary[bool](), false, true)
	roundTrip(t, codec.Binary[string](), "", "\xff\x00")
	roundTrip(t, codec.Binary[struct{}](), struct{}{})
	roundTrip(t, codec.Binary[[0]int](), [0]int{})
	roundTrip(t, codec.Binary[decimal.Decimal](), decimal.Decimal{}, decimal.MustParse("-1e40"), decimal.New(0, 2))
	roundTrip(t, codec.Binary[*big.Int](), big.NewInt(-7))
	roundTrip(t, codec.Binary[netip.Addr](), netip.MustParseAddr("127.0.0.1"), netip.Addr{})
	roundTrip(t, codec.Binary[tree](), tree{"root", []tree{{}, {label: "leaf"}}, map[string]*tree{"a": {byName: map[string]*tree{"b": nil}}}, &tree{}})
}

func TestBinaryTellsNilFromEmpty(t *testing.T) {
	roundTrip(t, codec.Binary[[][]byte](), nil, [][]byte{}, [][]byte{nil, {}})
	roundTrip(t, codec.Binary[everything](), everything{},
		everything{Bytes: []byte{}, Index: map[string][]float32{}, Twice: new(*bool)},
		everything{Twice: new(new(false)), Rows: []pair[string, *int]{{}, {Second: new(0)}}})
}

func TestBinaryFramesBodiesOfAnyLength(t *testing.T) {
	c := codec.Binary[pair[pair[[]string, string], int]]()
	for _, edge := range []int{1 << 7, 1 << 14} {
		for n := edge - 12; n < edge+2; n++ {
			text := strings.Repeat("x", n)
			roundTrip(t, c, pair[pair[[]string, string], int]{pair[[]string, string]{First: []string{text}}, 1},
				pair[pair[[]string, string], int]{pair[[]string, string]{Second: text}, 1})
		}
	}
}

func TestBinaryKeepsSpecialFloats(t *testing.T) {
	c := codec.Binary[pair[float64, float32]]()
	got := decode(t, c, encode(t, c, pair[float64, float32]{math.Copysign(0, -1), float32(math.NaN())}))
	if !math.Signbit(got.First) || !math.IsNaN(float64(got.Second)) {
		t.Errorf("got %v; want -0 and NaN", got)
	}
}

func TestBinaryKeepsInstantAndOffset(t *testing.T) {
	type stamp time.Time
	c := codec.Binary[pair[time.Time, stamp]]()
	roundTrip(t, c, pair[time.Time, stamp]{})
	rapid.Check(t, func(t *rapid.T) {
		offset := rapid.IntRange(-70, 70).Draw(t, "quarters")*900 + rapid.IntRange(0, 1).Draw(t, "odd")
		want := time.Unix(rapid.Int64Range(-1e12, 1e12).Draw(t, "s"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).In(time.FixedZone("X", offset))
		got := decode(t, c, encode(t, c, pair[time.Time, stamp]{want, stamp(want)}))
		wantEqual(t, got.First.Format(time.RFC3339Nano), want.Format(time.RFC3339Nano))
		wantEqual(t, time.Time(got.Second).Format(time.RFC3339Nano), want.Format(time.RFC3339Nano))
	})
}

// A shout has a field that only its own methods can get past.
type shout struct {
	text string
	_    int
	hook func()
}

var errSilent = errors.New("silent")

func (s shout) MarshalBinary() ([]byte, error) {
	if s.hook != nil {
		return nil, errSilent
	}
	return []byte(strings.ToUpper(s.text)), nil
}

func (s *shout) UnmarshalBinary(data []byte) error {
	s.text = string(data)
	return nil
}

func TestBinaryCallsATypesOwnMethods(t *testing.T) {
	c := codec.Binary[pair[shout, int]]()
	wantEqual(t, decode(t, c, encode(t, c, pair[shout, int]{First: shout{text: "hi"}})).First.text, "HI")
	_, err := c.Append(nil, &pair[shout, int]{First: shout{hook: t.Fail}})
	wantError(t, err, "field First")
	wantEqual(t, errors.Is(err, errSilent), true)
}

func TestBinaryIgnoresPromotedMethods(t *testing.T) {
	type price struct {
		decimal.Decimal
		Currency string
	}
	type event struct {
		*time.Time
		Name string
	}
	type offer struct {
		price
		Seller string
	}
	roundTrip(t, codec.Binary[offer](), offer{price{decimal.New(199, 2), "EUR"}, "acme"})
	roundTrip(t, codec.Binary[event](), event{nil, "never"}, event{new(time.Unix(5, 0).UTC()), "once"})
}

func TestBinaryDecodeLeavesTheOldValueAlone(t *testing.T) {
	c := codec.Binary[everything]()
	old := everything{Int: 1, Bytes: []byte("old"), Index: map[string][]float32{"old": nil}}
	value, want := old, everything{Bytes: []byte("new"), Index: map[string][]float32{"new": nil}}
	wantEqual(t, c.Decode(encode(t, c, want), &value), nil)
	wantEqual(t, value, want)
	wantEqual(t, old, everything{Int: 1, Bytes: []byte("old"), Index: map[string][]float32{"old": nil}})
}

func TestBinaryIsSafeForConcurrentUse(t *testing.T) {
	c := codec.Binary[map[int]int]()
	var group sync.WaitGroup
	for n := range 4 {
		group.Go(func() {
			for i := range 200 {
				roundTrip(t, c, map[int]int{n: i, -1: n})
			}
		})
	}
	group.Wait()
}

func TestBinaryCheckNamesEveryBadField(t *testing.T) {
	type line struct {
		Extra  any
		Cached func() `millrace:"-"`
	}
	type order struct {
		Lines []line
		done  chan int
		Hooks map[string]func()
		Zone  *time.Location
	}
	c := codec.Binary[order]()
	err := codec.Check(c)
	wantError(t, err, "field Lines[].Extra: interface {}", "field done: chan int", "field Hooks[]: func()", "field Zone", `millrace:"-"`)
	wantEqual(t, strings.Contains(err.Error(), "Cached"), false)
	_, err = c.Append(nil, &order{done: nil})
	wantError(t, err, "Extra")
}

func TestBinaryCheckFindsCollidingNames(t *testing.T) {
	type colliding struct{ Field602, Field1270 int }
	wantError(t, codec.Check(codec.Binary[colliding]()), "Field602", "Field1270", `millrace:"anotherName"`)
	type remedied struct {
		Field602  int
		Field1270 int `millrace:"other"`
	}
	roundTrip(t, codec.Binary[remedied](), remedied{1, 2})
}

func TestBinaryStopsCycles(t *testing.T) {
	byPointer, bySlice, byMap := &tree{}, &tree{children: make([]tree, 1)}, &tree{byName: map[string]*tree{}}
	byPointer.next, bySlice.children[0], byMap.byName["self"] = byPointer, *bySlice, byMap
	for _, cyclic := range []*tree{byPointer, bySlice, byMap} {
		dst, err := codec.Binary[tree]().Append([]byte("kept"), cyclic)
		wantError(t, err, "cyclic")
		if string(dst) != "kept" || len(err.Error()) > 300 {
			t.Errorf("Append left %q and an error of %d bytes", dst, len(err.Error()))
		}
	}
}

func TestBinaryDecodesAsDeepAsItEncodes(t *testing.T) {
	type chain *chain
	c := codec.Binary[chain]()
	var deepest chain
	for range 999 {
		deepest = new(deepest)
	}
	data := encode(t, c, deepest)
	wantEqual(t, encode(t, c, decode(t, c, data)), data)
	_, err := c.Append(nil, new(chain(&deepest)))
	wantError(t, err, "1000 deep")
	wantError(t, c.Decode(append(data, 13), new(chain)), "1000 deep")
}

func TestBinaryBoundsWhatFewBytesCanAllocate(t *testing.T) {
	type bulky struct{ Padding [1 << 20]byte }
	claim := encode(t, codec.Binary[[]struct{}](), make([]struct{}, 100_000))
	c := codec.Binary[[]bulky]()
	wantError(t, c.Decode(claim, new([]bulky)), "32 MiB")
	_, err := c.Append(nil, new(make([]bulky, 33)))
	wantError(t, err, "32 MiB")
}

func TestBinaryRefusesCorruptData(t *testing.T) {
	c := codec.Binary[pair[bool, []int]]()
	good := encode(t, c, pair[bool, []int]{true, []int{1, 300}})
	wantEqual(t, c.Decode(nil, new(pair[bool, []int])), codec.ErrNull)
	for name, data := range map[string][]byte{
		"empty":             {},
		"JSON":              []byte(`{"First":true}`),
		"later version":     append([]byte{0x2a}, good[1:]...),
		"unknown wire type": {0x1a, 0x0f, 0, 0, 0},
		"bool of 2":         append(bytes.Clone(good[:4]), 2),
		"cut in a tag":      good[:3],
		"cut in a list":     good[:len(good)-1],
		"huge length":       append(bytes.Clone(good[:8]), 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1),
	} {
		if err := c.Decode(data, new(pair[bool, []int])); err == nil {
			t.Errorf("%s: accepted %x", name, data)
		}
	}
}

func TestBinaryLayoutIsStable(t *testing.T) {
	type stored struct {
		Paid   bool
		Flags  uint8
		ID     uint64
		Delta  int32
		Ratio  float32
		Score  float64
		Name   string
		At     time.Time
		Price  decimal.Decimal
		Inner  struct{ N int }
		Sizes  []int
		Counts map[string]bool
		Limit  *int
		Unset  string
	}
	value := stored{
		true, 200, 300, -2, 1, 2, "ab", time.Unix(1, 2).In(time.FixedZone("", 3600)), decimal.New(1999, 2),
		struct{ N int }{1}, []int{1, -1}, map[string]bool{"k": true}, new(0), "",
	}
	golden, err := hex.DecodeString(strings.Join(strings.Fields(`1a
		511740 01
		e2fe2e c8
		e3e08e ac02
		e4d0bf 03
		8564d9 0000803f
		b654b0 0000000000000040
		873f07 02 6162
		586c56 04 02 04 a038
		99a1ec 03 089e1f
		ea92b6 04 14d6c0 02
		7bc84a 03 04 02 01
		9cbc81 04 71 016b 01
		dd7564 02 04 00`), ""))
	wantEqual(t, err, nil)
	c := codec.Binary[stored]()
	wantEqual(t, encode(t, c, value), golden)
	wantEqual(t, decode(t, c, golden), value)
	wantEqual(t, c.Name(), "binary(struct)")
}

func FuzzBinaryDecode(f *testing.F) {
	type target struct {
		Plain everything
		Tree  tree
		Times []time.Time
		Price decimal.Decimal
	}
	c := codec.Binary[target]()
	for seed := range 8 {
		f.Add(encode(f, c, target{rapid.Make[everything]().Example(seed), tree{next: &tree{}}, []time.Time{{}}, decimal.New(1, 2)}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var value target
		if c.Decode(data, &value) != nil {
			return
		}
		// Maps have no order and NaN equals nothing, so only lengths can be compared.
		clean := encode(t, c, value)
		if again := encode(t, c, decode(t, c, clean)); len(again) != len(clean) {
			t.Fatalf("%x became %x", clean, again)
		}
	})
}

package decimal_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"

	fastjson "github.com/goccy/go-json"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/decimal"
)

// A sample is a Decimal beside the same number as a plain fraction.
type sample struct {
	decimal.Decimal
	exact *big.Rat
}

// samples crowd around the edges of int64, where the representation changes.
var samples = rapid.Custom(func(t *rapid.T) sample {
	n := big.NewInt(rapid.Int64().Draw(t, "unscaled"))
	switch rapid.IntRange(0, 3).Draw(t, "size") {
	case 0:
		n.SetInt64(rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64, math.MaxInt64 / 10, 1 << 32, 0}).Draw(t, "edge"))
		n.Add(n, big.NewInt(rapid.Int64Range(-2, 2).Draw(t, "step")))
	case 1:
		n.SetString(rapid.StringMatching(`-?[0-9]{17,65}`).Draw(t, "digits"), 10)
	}
	scale := rapid.IntRange(0, 30).Draw(t, "scale")
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return sample{decimal.FromBig(n, scale), new(big.Rat).SetFrac(n, power)}
})

func TestArithmeticAgreesWithFractions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			a, b, n := samples.Draw(t, "a"), samples.Draw(t, "b"), rapid.Int64().Draw(t, "n")
			check := func(name string, got decimal.Decimal, exact *big.Rat, scale int) {
				want := exact.FloatString(scale)
				if got.String() != want || got != decimal.MustParse(want) || got.Scale() != scale {
					t.Fatalf("%s of %v and %v (n=%d) is %v; want %s", name, a, b, n, got, want)
				}
				if got.Sign() != exact.Sign() || got.IsZero() != (exact.Sign() == 0) {
					t.Fatalf("%v has sign %d and IsZero %t", got, got.Sign(), got.IsZero())
				}
			}
			check("Add", a.Add(b.Decimal), new(big.Rat).Add(a.exact, b.exact), max(a.Scale(), b.Scale()))
			check("Sub", a.Sub(b.Decimal), new(big.Rat).Sub(a.exact, b.exact), max(a.Scale(), b.Scale()))
			check("Mul", a.Mul(b.Decimal), new(big.Rat).Mul(a.exact, b.exact), a.Scale()+b.Scale())
			check("MulInt", a.MulInt(n), new(big.Rat).Mul(a.exact, big.NewRat(n, 1)), a.Scale())
			check("Neg", a.Neg(), new(big.Rat).Neg(a.exact), a.Scale())
			if got, want := a.Cmp(b.Decimal), a.exact.Cmp(b.exact); got != want {
				t.Fatalf("%v.Cmp(%v) is %d; want %d", a, b, got, want)
			}
		}
	})
}

func TestEveryEncodingRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := samples.Draw(t, "d").Decimal
		var got [5]decimal.Decimal
		text, err0 := d.MarshalText()
		stored, err1 := d.MarshalBinary()
		plain, err2 := json.Marshal(d)
		fast, err3 := fastjson.Marshal(d)
		value, err4 := d.Value()
		err := errors.Join(err0, err1, err2, err3, err4, got[0].UnmarshalText(text), got[1].UnmarshalBinary(stored),
			json.Unmarshal(plain, &got[2]), fastjson.Unmarshal(fast, &got[3]), got[4].Scan(value))
		if err != nil || got != [5]decimal.Decimal{d, d, d, d, d} {
			t.Fatalf("%v came back as %v, %v", d, got, err)
		}
		if want := `"` + d.String() + `"`; string(plain) != want || string(fast) != want {
			t.Fatalf("JSON is %s and %s; want %s", plain, fast, want)
		}
	})
}

func TestParseKeepsTheScale(t *testing.T) {
	longest := strings.Repeat("9", decimal.MaxDigits)
	for text, want := range map[string]string{
		"0.10": "0.10", "-0.00": "0.00", "+7": "7", "007.50": "7.50", ".5": "0.5", "5.": "5",
		"1.111111101E7": "11111111.01", "150e-2": "1.50", "1e+3": "1000", "-1E-3": "-0.001", "0E-8": "0.00000000",
		"9.3e18": "9300000000000000000", "-9223372036854775808": "-9223372036854775808", longest: longest,
	} {
		if got, err := decimal.Parse([]byte(text)); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseRefusesBadText(t *testing.T) {
	for want, texts := range map[error][]string{
		decimal.ErrSyntax: {"", "-", ".", "e5", "1e", "1e+", "1.2.3", "--1", " 1", "1 ", "1,5", "1_0", "0x10", "NaN", "Inf", "1e1.5", "１"},
		decimal.ErrRange:  {"1e1000", "1e-1000", "1e99999999999999999999", strings.Repeat("1", 1001), strings.Repeat("1", 1<<20)},
	} {
		for _, text := range texts {
			if _, err := decimal.Parse(text); !errors.Is(err, want) || len(err.Error()) > 200 {
				t.Errorf("Parse(%.30q) gave %.300v; want a short %q", text, err, want)
			}
		}
	}
}

func TestNewWritesOutNegativeScalesAndRefusesHugeOnes(t *testing.T) {
	if got := decimal.New(-5, -20).String(); got != "-500000000000000000000" {
		t.Errorf("New(-5, -20) is %s", got)
	}
	defer func() {
		if recover() == nil {
			t.Error("New accepted a scale of a billion")
		}
	}()
	decimal.New(1, 1e9)
}

func TestBigIntegersAreNotShared(t *testing.T) {
	n := new(big.Int).Lsh(big.NewInt(1), 64)
	d := decimal.FromBig(n, 2)
	n.SetInt64(1)
	d.Unscaled().SetInt64(2)
	if got := d.String(); got != "184467440737095516.16" {
		t.Errorf("the decimal changed to %s", got)
	}
}

func TestJSONTakesStringsAndNumbersOnly(t *testing.T) {
	for text, want := range map[string]string{
		`19.90`: "19.90", `"19.90"`: "19.90", `1E2`: "100", `"\u0031.5"`: "1.5",
		`null`: "", `""`: "", `"`: "", `true`: "", `"1`: "", `[1]`: "", `"\x"`: "",
	} {
		var d decimal.Decimal
		if err := d.UnmarshalJSON([]byte(text)); (err != nil) != (want == "") || err == nil && d.String() != want {
			t.Errorf("%s gave %v, %v; want %q", text, d, err, want)
		}
	}
}

func TestScanTakesWhatDriversReturn(t *testing.T) {
	for _, c := range []struct {
		src  any
		want string
	}{
		{[]byte("1.50"), "1.50"}, {int64(-3), "-3"}, {uint64(math.MaxUint64), "18446744073709551615"},
		{0.1, "0.1"}, {float32(0.1), "0.1"}, {1200.0, "1200"}, {nil, ""}, {true, ""}, {math.NaN(), ""},
	} {
		var d decimal.Decimal
		if err := d.Scan(c.src); (err != nil) != (c.want == "") || err == nil && d.String() != c.want {
			t.Errorf("Scan(%v) gave %v, %v; want %q", c.src, d, err, c.want)
		}
	}
}

func TestBinaryFormIsStable(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0000", "19.99": "089e1f", "-0.01": "0801",
		"18446744073709551616": "01010000000000000000", "-1844674407370955161.6": "06010000000000000000",
	} {
		if got, err := decimal.MustParse(text).MarshalBinary(); err != nil || hex.EncodeToString(got) != want {
			t.Errorf("%s is stored as %x, %v; want %s", text, got, err, want)
		}
	}
	for _, corrupt := range []string{"", "\x08", "\x08\x80", "\x08\x01\x01", "\x03\x01", "\xfc\xff\xff\x7f\x02"} {
		if err := new(decimal.Decimal).UnmarshalBinary([]byte(corrupt)); err == nil {
			t.Errorf("accepted %x", corrupt)
		}
	}
}

func TestOrdinaryAmountsDoNotAllocate(t *testing.T) {
	text, buffer := []byte("19.99"), make([]byte, 0, 64)
	allocations := testing.AllocsPerRun(100, func() {
		d, _ := decimal.Parse(text)
		d = d.MulInt(3).Add(decimal.New(5, 3)).Sub(d).Mul(d)
		buffer, _ = d.AppendText(buffer[:0])
		buffer, _ = d.AppendBinary(buffer[:0])
		_ = d.UnmarshalBinary(buffer)
	})
	if allocations > 0 {
		t.Errorf("%v allocations; want none", allocations)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"19.99", "-.5e-3", "1.111111101E7", "92233720368547758.08", "1e999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := decimal.Parse(text)
		if err != nil {
			return
		}
		if exact, ok := new(big.Rat).SetString(text); !ok || exact.FloatString(d.Scale()) != d.String() {
			t.Fatalf("%q parsed as %v; math/big has %v", text, d, exact)
		}
		if again, err := decimal.Parse(d.String()); err != nil || again != d {
			t.Fatalf("%v parsed as %v, %v", d, again, err)
		}
	})
}

func FuzzUnmarshalBinary(f *testing.F) {
	f.Add([]byte("\x08\x9e\x1f"))
	f.Add([]byte("\x06\x01\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var d, again decimal.Decimal
		if d.UnmarshalBinary(data) != nil {
			return
		}
		stored, err := d.MarshalBinary()
		if err != nil || again.UnmarshalBinary(stored) != nil || again != d {
			t.Fatalf("%v came back as %v, %v", d, again, err)
		}
	})
}

func Example() {
	price := decimal.MustParse("0.10")
	total := price.MulInt(3)
	fmt.Println(total, total.Sub(total), total.Add(decimal.New(5, 3)))
	// Output: 0.30 0.00 0.305
}

func BenchmarkDecimal(b *testing.B) {
	for _, c := range [][2]string{{"small", "1234.56"}, {"wide", "1234.560000000000000000000000000000"}} {
		d, buffer := decimal.MustParse(c[1]), make([]byte, 0, 64)
		b.Run(c[0]+"/Parse", func(b *testing.B) {
			for b.Loop() {
				_, _ = decimal.Parse(c[1])
			}
		})
		b.Run(c[0]+"/MulIntAdd", func(b *testing.B) {
			for b.Loop() {
				d.MulInt(3).Add(d)
			}
		})
		b.Run(c[0]+"/AppendText", func(b *testing.B) {
			for b.Loop() {
				_, _ = d.AppendText(buffer)
			}
		})
	}
}

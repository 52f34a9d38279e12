// Package decimal is exact decimal arithmetic for money.
//
// A [Decimal] is an integer of any size and a scale, the number of digits after
// the point. Nothing here rounds or wraps. While the integer fits an int64,
// arithmetic, parsing and appending do not allocate; beyond that math/big does
// the work.
//
// # Binary form
//
//	uvarint  scale<<2 | form
//	form 0   the unscaled int64, as a zigzag varint
//	form 1   a larger positive integer, big-endian, up to the end of the data
//	form 2   likewise, the magnitude of a negative one
package decimal

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"unique"
)

// MaxDigits limits what comes in from outside: the digits of a parsed number,
// its exponent written out, and the scale given to [New] and [FromBig]. It is
// enough for any float64 and any MySQL DECIMAL. Arithmetic has no limit.
const MaxDigits = 1000

// A Decimal is an immutable exact number that keeps its scale. The zero value is 0.
//
// Decimals are == when they print alike, so 1.0 != 1.00; [Decimal.Cmp] compares
// them as numbers.
type Decimal struct {
	// small is the unscaled integer if that fits, and otherwise its sign.
	small int64
	// wide is the big-endian magnitude of an integer that does not fit. It is
	// interned, so that == compares digits and not addresses.
	wide  unique.Handle[string]
	scale int // never negative
}

// New returns unscaled × 10^-scale: New(1999, 2) is 19.99, and New(5, -2) is 500.
// It panics if scale is outside ±[MaxDigits].
func New(unscaled int64, scale int) Decimal {
	if scale < 0 || scale > MaxDigits {
		return FromBig(big.NewInt(unscaled), scale)
	}
	return Decimal{small: unscaled, scale: scale}
}

// FromBig is [New] for an integer of any size. It does not keep unscaled.
func FromBig(unscaled *big.Int, scale int) Decimal {
	if scale < -MaxDigits || scale > MaxDigits {
		panic(fmt.Sprintf("decimal: scale is %d; want at most %d either way", scale, MaxDigits))
	}
	if scale < 0 {
		return fromBig(shiftBig(unscaled, -scale), 0)
	}
	return fromBig(unscaled, scale)
}

func fromBig(unscaled *big.Int, scale int) Decimal {
	if unscaled.IsInt64() {
		return Decimal{small: unscaled.Int64(), scale: scale}
	}
	return Decimal{small: int64(unscaled.Sign()), wide: unique.Make(string(unscaled.Bytes())), scale: scale}
}

// Scale returns the number of digits after the point.
func (d Decimal) Scale() int { return d.scale }

// Sign returns -1, 0 or +1.
func (d Decimal) Sign() int { return cmp.Compare(d.small, 0) }

// IsZero reports whether d is 0 at any scale.
func (d Decimal) IsZero() bool { return d.small == 0 }

// Unscaled returns d × 10^Scale, as a new integer.
func (d Decimal) Unscaled() *big.Int {
	if d.isSmall() {
		return big.NewInt(d.small)
	}
	n := new(big.Int).SetBytes([]byte(d.wide.Value()))
	if d.small < 0 {
		n.Neg(n)
	}
	return n
}

// Add returns d + e, with the larger of their scales.
func (d Decimal) Add(e Decimal) Decimal {
	scale := max(d.scale, e.scale)
	if a, b, ok := alignSmall(d, e); ok {
		if sum := a + b; (sum > a) == (b > 0) {
			return Decimal{small: sum, scale: scale}
		}
	}
	a, b := alignBig(d, e)
	return fromBig(a.Add(a, b), scale)
}

// Sub returns d - e, with the larger of their scales.
func (d Decimal) Sub(e Decimal) Decimal { return d.Add(e.Neg()) }

// Neg returns -d.
func (d Decimal) Neg() Decimal {
	if d.isSmall() && d.small != math.MinInt64 {
		return Decimal{small: -d.small, scale: d.scale}
	}
	n := d.Unscaled()
	return fromBig(n.Neg(n), d.scale)
}

// Mul returns d × e, with the sum of their scales.
func (d Decimal) Mul(e Decimal) Decimal {
	scale := d.scale + e.scale
	if d.isSmall() && e.isSmall() {
		if product, ok := mulSmall(d.small, e.small); ok {
			return Decimal{small: product, scale: scale}
		}
	}
	n := d.Unscaled()
	return fromBig(n.Mul(n, e.Unscaled()), scale)
}

// MulInt returns d × n, with the scale of d.
func (d Decimal) MulInt(n int64) Decimal { return d.Mul(Decimal{small: n}) }

// Cmp returns -1, 0 or +1 as d is less than, equal to or greater than e,
// whatever their scales.
func (d Decimal) Cmp(e Decimal) int {
	if a, b, ok := alignSmall(d, e); ok {
		return cmp.Compare(a, b)
	}
	a, b := alignBig(d, e)
	return a.Cmp(b)
}

func (d Decimal) isSmall() bool { return d.wide == unique.Handle[string]{} }

// alignSmall returns both integers at the larger scale, if they fit.
func alignSmall(d, e Decimal) (a, b int64, ok bool) {
	a, b, ok = d.small, e.small, d.isSmall() && e.isSmall()
	switch {
	case ok && d.scale < e.scale:
		a, ok = shiftSmall(a, e.scale-d.scale)
	case ok && d.scale > e.scale:
		b, ok = shiftSmall(b, d.scale-e.scale)
	}
	return a, b, ok
}

// alignBig returns both integers at the larger scale.
func alignBig(d, e Decimal) (a, b *big.Int) {
	scale := max(d.scale, e.scale)
	return shiftBig(d.Unscaled(), scale-d.scale), shiftBig(e.Unscaled(), scale-e.scale)
}

var powersOfTen = [...]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
	1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// shiftSmall returns n × 10^places, if that fits.
func shiftSmall(n int64, places int) (int64, bool) {
	if places >= len(powersOfTen) {
		return 0, n == 0
	}
	return mulSmall(n, powersOfTen[places])
}

// shiftBig returns n × 10^places, and leaves n as it is.
func shiftBig(n *big.Int, places int) *big.Int {
	if places == 0 {
		return n
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil)
	return power.Mul(power, n)
}

func mulSmall(a, b int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

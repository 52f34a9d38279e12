package decimal

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
)

// The errors that [Parse] and the unmarshal methods wrap.
var (
	ErrSyntax = errors.New("want a decimal number such as 19.99 or 1.5E7")
	ErrRange  = errors.New("too many digits")
)

// maxText allows MaxDigits digits with a sign, a point and an exponent.
const maxText = MaxDigits + 16

// Parse reads an optional sign, digits with an optional point, and an optional
// exponent: "19.99", "-.5", "1.111111101E7". The scale is the number of digits
// after the point once the exponent is applied, so "1.50" and "150e-2" both
// have scale 2. A number of more than [MaxDigits] digits, with its exponent
// written out, is refused with [ErrRange] before any work is spent on it.
func Parse[T string | []byte](text T) (Decimal, error) {
	if len(text) > maxText {
		return Decimal{}, parseError(text, ErrRange)
	}
	rest, negative := cutSign(text)
	var small int64 // meaningful while digits < len(powersOfTen)
	end, point := 0, -1
	for ; end < len(rest); end++ {
		if digit := rest[end] - '0'; digit <= 9 {
			small = small*10 + int64(digit)
		} else if rest[end] == '.' && point < 0 {
			point = end
		} else {
			break
		}
	}
	digits, scale := end, 0
	if point >= 0 {
		digits, scale = end-1, end-1-point
	}
	exponent, ok := parseExponent(rest[end:])
	if !ok || digits == 0 {
		return Decimal{}, parseError(text, ErrSyntax)
	}
	zeros := max(exponent-scale, 0)
	scale = max(scale-exponent, 0)
	// The leading zero of 0.x counts, so that whatever parses also parses as printed.
	if max(digits+zeros, scale+1) > MaxDigits {
		return Decimal{}, parseError(text, ErrRange)
	}
	if digits+zeros >= len(powersOfTen) {
		return fromBig(shiftBig(parseBig(rest[:end], negative), zeros), scale), nil
	}
	if negative {
		small = -small
	}
	return Decimal{small: small * powersOfTen[zeros], scale: scale}, nil
}

// MustParse is [Parse] for constants: it panics on an error.
func MustParse(text string) Decimal {
	d, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return d
}

func cutSign[T string | []byte](text T) (rest T, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

// parseExponent reads "E-7" or nothing. It saturates far out of range.
func parseExponent[T string | []byte](text T) (exponent int, ok bool) {
	if len(text) == 0 {
		return 0, true
	}
	digits, negative := cutSign(text[1:])
	for i := range len(digits) {
		digit := digits[i] - '0'
		if digit > 9 {
			return 0, false
		}
		exponent = min(exponent*10+int(digit), 10*MaxDigits)
	}
	if negative {
		exponent = -exponent
	}
	return exponent, len(digits) > 0 && (text[0] == 'e' || text[0] == 'E')
}

// parseBig reads digits that are known to be valid, ignoring the point.
func parseBig[T string | []byte](mantissa T, negative bool) *big.Int {
	digits := make([]byte, 0, len(mantissa)+1)
	if negative {
		digits = append(digits, '-')
	}
	for i := range len(mantissa) {
		if mantissa[i] != '.' {
			digits = append(digits, mantissa[i])
		}
	}
	n, _ := new(big.Int).SetString(string(digits), 10)
	return n
}

func parseError[T string | []byte](text T, cause error) error {
	const shown = 40
	excerpt := strconv.Quote(string(text[:min(len(text), shown)]))
	if len(text) > shown {
		excerpt += "..."
	}
	if errors.Is(cause, ErrRange) {
		return fmt.Errorf("decimal %s: %w; want at most %d", excerpt, cause, MaxDigits)
	}
	return fmt.Errorf("decimal %s: %w", excerpt, cause)
}

// String returns d with exactly Scale digits after the point, and no exponent.
func (d Decimal) String() string {
	return string(d.appendText(make([]byte, 0, 32)))
}

// AppendText appends [Decimal.String] to dst. It never fails.
func (d Decimal) AppendText(dst []byte) ([]byte, error) { return d.appendText(dst), nil }

// MarshalText returns [Decimal.String]. It never fails.
func (d Decimal) MarshalText() ([]byte, error) { return d.AppendText(make([]byte, 0, 24)) }

// UnmarshalText is [Parse].
func (d *Decimal) UnmarshalText(text []byte) error { return d.set(Parse(text)) }

// set leaves d alone if there is an error.
func (d *Decimal) set(value Decimal, err error) error {
	if err == nil {
		*d = value
	}
	return err
}

func (d Decimal) appendText(dst []byte) []byte {
	if d.small < 0 {
		dst = append(dst, '-')
	}
	var buffer [20]byte
	var digits []byte
	if d.isSmall() {
		digits = strconv.AppendUint(buffer[:0], magnitude(d.small), 10)
	} else {
		n := d.Unscaled()
		digits = n.Abs(n).Append(nil, 10)
	}
	if d.scale == 0 {
		return append(dst, digits...)
	}
	whole := len(digits) - d.scale
	if whole > 0 {
		dst = append(append(dst, digits[:whole]...), '.')
		return append(dst, digits[whole:]...)
	}
	dst = append(dst, '0', '.')
	for range -whole {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

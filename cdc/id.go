package cdc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/goccy/go-json/jsontext"
)

// An ID is any BIGINT, signed or unsigned: -2^63 to 2^64-1. IDs are == when
// their numbers are. The zero value is 0, and the JSON form is a number.
type ID struct {
	// The order of the fields is the order of the numbers: high is -1 for a
	// negative one and otherwise 0, and low is its two's complement.
	high int8
	low  uint64
}

// IntID returns n as an ID.
func IntID(n int64) ID { return ID{high: int8(n >> 63), low: uint64(n)} }

// UintID returns n as an ID.
func UintID(n uint64) ID { return ID{low: n} }

// Int64 returns id and whether it fits an int64.
func (id ID) Int64() (int64, bool) { return int64(id.low), id == IntID(int64(id.low)) }

// Uint64 returns id and whether it fits a uint64.
func (id ID) Uint64() (uint64, bool) { return id.low, id.high == 0 }

// Compare returns -1, 0 or +1 as id is less than, equal to or greater than other.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.high, other.high), cmp.Compare(id.low, other.low))
}

// String returns id in decimal digits.
func (id ID) String() string { return string(id.appendDigits(make([]byte, 0, 20))) }

func (id ID) appendDigits(dst []byte) []byte {
	if id.high < 0 {
		return strconv.AppendInt(dst, int64(id.low), 10)
	}
	return strconv.AppendUint(dst, id.low, 10)
}

// AppendText appends [ID.String] to dst. It never fails.
func (id ID) AppendText(dst []byte) ([]byte, error) { return id.appendDigits(dst), nil }

// MarshalText returns [ID.String]. It never fails.
func (id ID) MarshalText() ([]byte, error) { return id.AppendText(nil) }

// MarshalJSON returns id as a JSON number. It never fails.
func (id ID) MarshalJSON() ([]byte, error) { return id.AppendText(nil) }

// AppendJSON implements codec.JSONAppender.
func (id ID) AppendJSON(dst []byte) ([]byte, error) { return id.appendDigits(dst), nil }

// MarshalJSONTo is MarshalJSON without an allocation.
func (id ID) MarshalJSONTo(enc *jsontext.Encoder) error {
	if id.high < 0 {
		return enc.WriteToken(jsontext.Int(int64(id.low)))
	}
	return enc.WriteToken(jsontext.Uint(id.low))
}

// UnmarshalText reads decimal digits with an optional minus sign.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := parseID(text)
	if err != nil {
		return fmt.Errorf("id %s: %w", excerpt(text), err)
	}
	*id = parsed
	return nil
}

// UnmarshalJSON reads a JSON number, or a string that holds one. Null is an
// error, not zero.
func (id *ID) UnmarshalJSON(data []byte) error { return id.UnmarshalText(unquote(data)) }

var (
	errNotInteger = errors.New("not an integer")
	errRange      = errors.New("out of range")
)

// parseID reads an integer. A fraction of zeros, as in "3.00", is allowed.
func parseID(text []byte) (ID, error) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 {
		return ID{}, errNotInteger
	}
	var n uint64
	for i, c := range text {
		digit := uint64(c - '0')
		if digit > 9 {
			if i > 0 && string(bytes.TrimRight(text[i:], "0")) == "." {
				break
			}
			return ID{}, errNotInteger
		}
		if i >= 19 && n > (math.MaxUint64-digit)/10 {
			return ID{}, errRange
		}
		n = n*10 + digit
	}
	if !negative {
		return UintID(n), nil
	}
	if n > 1<<63 {
		return ID{}, errRange
	}
	return IntID(int64(-n)), nil
}

// unquote strips the quotes of a JSON string that needs no escapes.
func unquote(data []byte) []byte {
	if n := len(data); n >= 2 && data[0] == '"' && data[n-1] == '"' {
		return data[1 : n-1]
	}
	return data
}

// excerpt quotes a value for an error message, cut short if it is long.
func excerpt(text []byte) string {
	const limit = 64
	if len(text) > limit {
		return strconv.Quote(string(text[:limit])) + "..."
	}
	return strconv.Quote(string(text))
}

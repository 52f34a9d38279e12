package decimal

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/goccy/go-json/jsontext"
)

var errNull = errors.New("decimal: null is not a number; use a pointer or a nullable type")

// AppendJSON appends d as a JSON string, which no reader takes for a float. It never fails.
func (d Decimal) AppendJSON(dst []byte) ([]byte, error) { return d.appendJSON(dst), nil }

func (d Decimal) appendJSON(dst []byte) []byte {
	return append(d.appendText(append(dst, '"')), '"')
}

// MarshalJSONTo lets the JSON codec write d without allocating.
func (d Decimal) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteValue(d.appendJSON(enc.AvailableBuffer()))
}

// MarshalJSON returns d as a JSON string. It never fails.
func (d Decimal) MarshalJSON() ([]byte, error) { return d.AppendJSON(make([]byte, 0, 24)) }

// UnmarshalJSON reads a JSON string or number. Null is an error, not zero.
func (d *Decimal) UnmarshalJSON(data []byte) error {
	switch {
	case string(data) == "null":
		return errNull
	case bytes.IndexByte(data, '\\') >= 0:
		var text string
		if err := json.Unmarshal(data, &text); err != nil {
			return parseError(data, ErrSyntax)
		}
		return d.set(Parse(text))
	case len(data) >= 2 && data[0] == '"' && data[len(data)-1] == '"':
		data = data[1 : len(data)-1]
	}
	return d.set(Parse(data))
}

// Value implements [driver.Valuer]: d goes to the database as text.
func (d Decimal) Value() (driver.Value, error) { return d.String(), nil }

// Scan implements [database/sql.Scanner]. A float becomes the shortest decimal
// that reads back as that float. NULL is an error; use [database/sql.Null].
func (d *Decimal) Scan(src any) error {
	switch src := src.(type) {
	case []byte:
		return d.set(Parse(src))
	case string:
		return d.set(Parse(src))
	case int64:
		return d.set(New(src, 0), nil)
	case uint64:
		return d.set(Parse(strconv.FormatUint(src, 10)))
	case float64:
		return d.set(Parse(strconv.FormatFloat(src, 'e', -1, 64)))
	case float32:
		return d.set(Parse(strconv.FormatFloat(float64(src), 'e', -1, 32)))
	case nil:
		return errNull
	}
	return fmt.Errorf("decimal: cannot scan a %T; want a numeric or text column", src)
}

// The low bits of the binary form's header.
const (
	formSmall = iota
	formPositive
	formNegative
	formBits = 2
)

// maxStoredScale keeps a few corrupt bytes from becoming a number that takes
// gigabytes to print. It leaves room for long chains of products.
const maxStoredScale = 100 * MaxDigits

var errCorrupt = errors.New("decimal: corrupt binary form")

// AppendBinary appends the binary form, which the package comment lays out.
// It fails only for a scale above 100 × [MaxDigits].
func (d Decimal) AppendBinary(dst []byte) ([]byte, error) {
	if d.scale > maxStoredScale {
		return dst, fmt.Errorf("decimal: %w after the point: %d; want at most %d", ErrRange, d.scale, maxStoredScale)
	}
	header := uint64(d.scale) << formBits
	if d.isSmall() {
		return binary.AppendVarint(binary.AppendUvarint(dst, header+formSmall), d.small), nil
	}
	form := uint64(formPositive)
	if d.small < 0 {
		form = formNegative
	}
	return append(binary.AppendUvarint(dst, header+form), d.wide.Value()...), nil
}

// MarshalBinary returns what [Decimal.AppendBinary] appends.
func (d Decimal) MarshalBinary() ([]byte, error) { return d.AppendBinary(nil) }

// UnmarshalBinary reads the binary form, which must be all of data.
func (d *Decimal) UnmarshalBinary(data []byte) error {
	header, size := binary.Uvarint(data)
	if size <= 0 || size == len(data) || header>>formBits > maxStoredScale {
		return errCorrupt
	}
	data, scale := data[size:], int(header>>formBits)
	switch header & (1<<formBits - 1) {
	case formSmall:
		small, size := binary.Varint(data)
		if size != len(data) {
			return errCorrupt
		}
		*d = Decimal{small: small, scale: scale}
	case formPositive:
		*d = fromBig(new(big.Int).SetBytes(data), scale)
	case formNegative:
		n := new(big.Int).SetBytes(data)
		*d = fromBig(n.Neg(n), scale)
	default:
		return errCorrupt
	}
	return nil
}

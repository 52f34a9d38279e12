package cdc

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"github.com/millrace-go/millrace/decimal"
)

// ErrNoScale is the cause when a decimal arrives in base64 and neither a schema
// nor [Table.DecimalScale] says where its point is.
var ErrNoScale = errors.New("a base64 decimal whose scale is not known")

var (
	errNotBase64 = errors.New("not base64")
	errNotLatin1 = errors.New("not bytes written as Latin-1 characters")
	errNotFloat  = errors.New("not a number")
)

// A value is a cell that is not NULL, with all that is known of its spelling.
type value struct {
	cell
	*columnType
	form form
}

// maybeBase64 reports whether v could be one of Debezium's encoded numbers.
func (v *value) maybeBase64() bool {
	return v.form == debeziumForm && v.kind == stringCell && v.class != textClass
}

var strictBase64 = base64.StdEncoding.Strict()

// unbase64 decodes text into the scratch space.
func (p *plan) unbase64(text []byte) (decoded []byte, ok bool) {
	var err error
	p.scratch, err = strictBase64.AppendDecode(p.scratch[:0], text)
	return p.scratch, err == nil
}

func (p *plan) integer(f *field, v *value) (ID, error) {
	unsigned := f.unsigned || f.kind == uintKind && f.size == 8
	if v.class == bitsClass && (v.maybeBase64() || v.form == sqlForm) {
		return p.bits(v)
	}
	if v.class == scaledClass || v.class == decimalClass {
		d, err := p.decimal(v)
		if err != nil {
			return ID{}, err
		}
		p.scratch, _ = d.AppendText(p.scratch[:0])
		return parseID(p.scratch)
	}
	id, err := parseID(v.text)
	switch {
	case err == nil:
		if unsigned && v.form == debeziumForm && v.kind == literalCell {
			id.high = 0
		}
	case string(v.text) == "true":
		return UintID(1), nil
	case string(v.text) == "false":
		return ID{}, nil
	case v.maybeBase64() && (unsigned || f.kind == idKind):
		// BIGINT UNSIGNED in precise mode. Base64 that begins with a digit is
		// negative, so no text reads both ways.
		if b, ok := p.unbase64(v.text); ok && len(b) > 0 && b[0] < 0x80 {
			return bigEndianID(b)
		}
	}
	return id, err
}

// bits reads a BIT column: big-endian from MySQL, little-endian from Debezium.
func (p *plan) bits(v *value) (ID, error) {
	if v.form == sqlForm {
		return bigEndianID(v.text)
	}
	b, ok := p.unbase64(v.text)
	if !ok {
		return ID{}, errNotBase64
	}
	slices.Reverse(b)
	return bigEndianID(b)
}

func bigEndianID(b []byte) (id ID, err error) {
	for _, c := range b {
		if id.low>>56 != 0 {
			return ID{}, errRange
		}
		id.low = id.low<<8 | uint64(c)
	}
	return id, nil
}

func (p *plan) decimal(v *value) (decimal.Decimal, error) {
	if !v.maybeBase64() {
		return decimal.Parse(v.text)
	}
	scale := p.scale
	if v.class == scaledClass {
		scale = &v.scale
	}
	if scale == nil && len(bytes.Trim(v.text, "0123456789")) == 0 || bytes.IndexByte(v.text, '.') >= 0 {
		return decimal.Parse(v.text)
	}
	b, ok := p.unbase64(v.text)
	switch {
	case !ok || len(b) == 0:
		return decimal.Parse(v.text)
	case scale == nil:
		return decimal.Decimal{}, fmt.Errorf("%w; set %s", ErrNoScale, cmp.Or(p.scaleHint, "Table.DecimalScale"))
	}
	return twosComplement(b, *scale)
}

// twosComplement reads the unscaled integer of a decimal, high byte first.
func twosComplement(b []byte, scale int) (decimal.Decimal, error) {
	if len(b) <= 8 {
		n := int64(int8(b[0]))
		for _, c := range b[1:] {
			n = n<<8 | int64(c)
		}
		return decimal.New(n, scale), nil
	}
	if len(b) > decimal.MaxDigits/3 {
		return decimal.Decimal{}, decimal.ErrRange
	}
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return decimal.FromBig(n, scale), nil
}

func (p *plan) float(f *field, v *value) (float64, error) {
	text := v.text
	if v.maybeBase64() {
		d, err := p.decimal(v)
		if err != nil {
			return 0, err
		}
		text, _ = d.AppendText(p.scratch[:0])
	}
	x, err := strconv.ParseFloat(string(text), int(8*f.size))
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errNotFloat
	}
	return x, nil
}

// text returns what a string or []byte field holds. It may lie in the message
// or the scratch space.
func (p *plan) text(f *field, v *value) ([]byte, error) {
	switch v.class {
	case scaledClass, decimalClass:
		d, err := p.decimal(v)
		return []byte(d.String()), err
	case dateClass, wallClass, instantClass:
		d, err := v.dateTime(&f.clock)
		if p.scratch = d.appendWall(p.scratch[:0]); v.class == dateClass && err == nil {
			return p.scratch[:len(time.DateOnly)], nil
		}
		return p.scratch, err
	case timeOfDayClass:
		return v.timeOfDay()
	case bitsClass:
		id, err := p.integer(f, v)
		return id.appendDigits(nil), err
	default:
	}
	binary := v.class == binaryClass || v.class == unknownClass && f.kind == bytesKind
	switch {
	case v.kind == arrayCell && v.form == maxwellForm && v.class != jsonClass:
		var members []string
		if json.Unmarshal(v.text, &members) == nil {
			return []byte(strings.Join(members, ",")), nil // a SET
		}
	case !binary || v.kind != stringCell || v.form == sqlForm:
	case v.form == canalForm:
		return p.latin1(v.text)
	default:
		b, ok := p.unbase64(v.text)
		if !ok {
			return nil, errNotBase64
		}
		return b, nil
	}
	return v.text, nil
}

func (p *plan) latin1(text []byte) ([]byte, error) {
	p.scratch = p.scratch[:0]
	for _, r := range string(text) {
		if r > 0xff {
			return nil, errNotLatin1
		}
		p.scratch = append(p.scratch, byte(r))
	}
	return p.scratch, nil
}

// label turns Canal's ENUM index or SET mask into what MySQL shows. Any other
// text is a label already.
func (v *value) label() []byte {
	n, err := strconv.ParseUint(string(v.text), 10, 64)
	if v.class == setClass && err != nil {
		var signed int64 // the 64th member is the sign bit
		signed, err = strconv.ParseInt(string(v.text), 10, 64)
		n = uint64(signed)
	}
	if err != nil || v.class == enumClass && n > uint64(len(v.labels)) {
		return v.text
	}
	var chosen []string
	for i, label := range v.labels {
		if v.class == enumClass && n == uint64(i+1) || v.class == setClass && n>>i&1 == 1 {
			chosen = append(chosen, label)
		}
	}
	return []byte(strings.Join(chosen, ","))
}

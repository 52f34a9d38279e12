package cdc

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/goccy/go-json"
)

// The years 0 to 9999, in microseconds from 1970.
const (
	firstMicro = -719528 * microsPerDay
	lastMicro  = 2932897*microsPerDay - 1
)

// dateTime reads any producer's spelling of a DATE, DATETIME or TIMESTAMP.
func (v *value) dateTime(c *clock) (DateTime, error) {
	var (
		d     DateTime
		zoned bool
		err   error
	)
	switch v.kind {
	case literalCell:
		d, err = v.epoch()
	case objectCell:
		d, zoned, err = parseStructured(v.text)
	default:
		d, zoned, err = parseDateTime(v.text)
	}
	if d.state != realDate {
		return d, err
	}
	// Debezium sends a zero date as the epoch where it cannot send null.
	if d.micros == 0 && v.form == debeziumForm && !v.optional && (zoned || v.kind == literalCell) {
		return ZeroDate(), nil
	}
	switch v.class {
	case wallClass, dateClass:
		zoned = false // the Z of Debezium's isostring mode means nothing
	case instantClass:
		zoned = zoned || v.form == maxwellForm || v.form == sqlForm || v.kind == literalCell
	default:
	}
	if zoned {
		return c.atInstant(d.micros), nil
	}
	return c.atWall(d.wall()), nil
}

// epoch reads Debezium's count of days or fractions of a second since 1970.
// Where no schema states the unit, it is the largest that gives a year up to 9999.
func (v *value) epoch() (DateTime, error) {
	id, err := parseID(v.text)
	n, fits := id.Int64()
	if err != nil || !fits {
		return DateTime{}, errNotTime
	}
	within := func(micros int64) bool { return n >= firstMicro/micros && n <= lastMicro/micros }
	switch unstated := v.unit == 0; {
	case v.class == dateClass || unstated && v.class != wallClass && within(microsPerDay):
		fits, n = within(microsPerDay), n*microsPerDay
	case v.unit == time.Millisecond || unstated && within(1000):
		fits, n = within(1000), n*1000
	case v.unit == time.Microsecond || unstated && within(1):
		fits = within(1)
	default:
		n = time.Unix(0, n).UnixMicro()
	}
	if !fits {
		return DateTime{}, errRange
	}
	return DateTime{state: realDate, micros: n}, nil
}

// parseStructured reads a time in Debezium's structured mode, whose versions
// differ in how they name the fraction and the offset.
func parseStructured(text []byte) (d DateTime, zoned bool, err error) {
	var s struct {
		Year, Month, Day     *int
		Hour, Minute, Second int
		Nanos, Picoseconds   int64
		OffsetSeconds        *int
		Offset               *int `json:"offset_seconds"`
	}
	if json.Unmarshal(text, &s) != nil || s.Year == nil || s.Month == nil || s.Day == nil {
		return d, false, errNotTime
	}
	offset := cmp.Or(s.OffsetSeconds, s.Offset)
	seconds := *cmp.Or(offset, new(0))
	if seconds < -secondsPerDay || seconds > secondsPerDay {
		return d, false, errNoDate
	}
	c := calendar{*s.Year, *s.Month, *s.Day, s.Hour, s.Minute, s.Second, s.Nanos/1e3 + s.Picoseconds/1e6}
	d, err = c.at(seconds)
	return d, offset != nil, err
}

// timeOfDay returns a TIME as MySQL writes it, but with no zeros at the end of
// a fraction, since Debezium does not say how many the column has.
func (v *value) timeOfDay() ([]byte, error) {
	text := bytes.TrimSuffix(v.text, []byte("Z"))
	if v.kind == literalCell {
		id, err := parseID(text)
		if err != nil {
			return nil, err
		}
		sign, span := "", time.Duration(id.low)*cmp.Or(v.unit, time.Microsecond)
		if span < 0 {
			sign, span = "-", -span
		}
		text = fmt.Appendf(nil, "%s%02d:%02d:%02d.%06d", sign, int64(span/time.Hour),
			int64(span/time.Minute%60), int64(span/time.Second%60), (span % time.Second).Microseconds())
	}
	return trimFraction(text), nil
}

// trimFraction drops the zeros at the end of a fraction, and then a bare point.
func trimFraction(text []byte) []byte {
	if bytes.IndexByte(text, '.') < 0 {
		return text
	}
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}

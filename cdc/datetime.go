package cdc

import (
	"fmt"
	"time"

	"github.com/goccy/go-json/jsontext"
)

// A DateTime is a DATETIME, TIMESTAMP or DATE column: an instant, to the
// microsecond, with its offset in the table's zone; or NULL, which is the zero
// value; or MySQL's zero date.
//
// Its text and JSON forms are the wall clock, "2020-06-29 19:42:00". They name
// no zone, so they read back as the same wall clock in UTC; [DateTime.WallIn]
// restores the instant. The binary codecs keep the offset.
type DateTime struct {
	state dateState
	// micros counts from 1970 to the instant. Adding offset, in seconds, gives
	// the wall clock as it was stored, even one that the zone skipped.
	micros int64
	offset int32
}

type dateState uint8

const (
	nullDate dateState = iota
	zeroDate
	realDate
)

const (
	zeroDateText    = "0000-00-00 00:00:00"
	microsPerSecond = int64(time.Second / time.Microsecond)
	secondsPerDay   = 24 * 60 * 60
	microsPerDay    = secondsPerDay * microsPerSecond
)

// NewDateTime returns t with the offset of its location, cut to microseconds.
func NewDateTime(t time.Time) DateTime {
	_, offset := t.Zone()
	return DateTime{state: realDate, micros: t.UnixMicro(), offset: int32(offset)}
}

// ZeroDate returns MySQL's zero date, "0000-00-00 00:00:00".
func ZeroDate() DateTime { return DateTime{state: zeroDate} }

// IsNull reports whether d is NULL.
func (d DateTime) IsNull() bool { return d.state == nullDate }

// IsZeroDate reports whether d is MySQL's zero date.
func (d DateTime) IsZeroDate() bool { return d.state == zeroDate }

const (
	quarterHour = 15 * 60
	maxQuarters = 14 * 4
)

// fixedZones spares Time an allocation for every offset in use today.
var fixedZones = func() (zones [2*maxQuarters + 1]*time.Location) {
	for i := range zones {
		zones[i] = time.FixedZone("", (i-maxQuarters)*quarterHour)
	}
	zones[maxQuarters] = time.UTC
	return zones
}()

// Time returns the instant at its offset, or the zero time for NULL and the
// zero date.
func (d DateTime) Time() time.Time {
	if d.state != realDate {
		return time.Time{}
	}
	t := time.UnixMicro(d.micros)
	if i := int(d.offset/quarterHour) + maxQuarters; d.offset%quarterHour == 0 && i >= 0 && i < len(fixedZones) {
		return t.In(fixedZones[i])
	}
	return t.In(time.FixedZone("", int(d.offset)))
}

// WallIn returns the same wall clock, read in zone. A nil zone is UTC.
func (d DateTime) WallIn(zone *time.Location) DateTime {
	if d.state != realDate {
		return d
	}
	clock := newClock(zone)
	return clock.atWall(d.wall())
}

func (d DateTime) wall() int64 { return d.micros + int64(d.offset)*microsPerSecond }

// String returns the wall clock, with a fraction only if it is not zero, or "null".
func (d DateTime) String() string { return string(d.appendWall(make([]byte, 0, 26))) }

func (d DateTime) appendWall(dst []byte) []byte {
	if d.state == nullDate {
		return append(dst, nullText...)
	}
	start := len(dst)
	if dst = append(dst, zeroDateText...); d.state == zeroDate {
		return dst
	}
	t := time.UnixMicro(d.wall()).UTC()
	year, month, day := t.Date()
	if year < 0 || year > 9999 {
		return t.AppendFormat(dst[:start], "2006-01-02 15:04:05.999999")
	}
	hour, minute, second := t.Clock()
	text := (*[len(zeroDateText)]byte)(dst[start:])
	put := func(at, n int) { text[at], text[at+1] = byte('0'+n/10), byte('0'+n%10) }
	put(0, year/100)
	put(2, year%100)
	put(5, int(month))
	put(8, day)
	put(11, hour)
	put(14, minute)
	put(17, second)
	if t.Nanosecond() == 0 {
		return dst
	}
	return t.AppendFormat(dst, ".999999")
}

// AppendText appends [DateTime.String] to dst. It never fails.
func (d DateTime) AppendText(dst []byte) ([]byte, error) { return d.appendWall(dst), nil }

// MarshalText returns [DateTime.String]. It never fails.
func (d DateTime) MarshalText() ([]byte, error) { return d.AppendText(nil) }

func (d DateTime) appendJSON(dst []byte) []byte {
	if d.state == nullDate {
		return append(dst, nullText...)
	}
	return append(d.appendWall(append(dst, '"')), '"')
}

// MarshalJSON returns the wall clock as a string, or null. It never fails.
func (d DateTime) MarshalJSON() ([]byte, error) { return d.appendJSON(make([]byte, 0, 28)), nil }

// AppendJSON implements codec.JSONAppender.
func (d DateTime) AppendJSON(dst []byte) ([]byte, error) { return d.appendJSON(dst), nil }

// MarshalJSONTo is MarshalJSON without an allocation.
func (d DateTime) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteValue(d.appendJSON(enc.AvailableBuffer()))
}

// UnmarshalText reads "null", a wall clock, which it takes as UTC, or an
// RFC 3339 time, which keeps its offset.
func (d *DateTime) UnmarshalText(text []byte) error {
	if string(text) == nullText {
		*d = DateTime{}
		return nil
	}
	parsed, _, err := parseDateTime(text)
	if err != nil {
		return fmt.Errorf("time %s: %w", excerpt(text), err)
	}
	*d = parsed
	return nil
}

// UnmarshalJSON reads null, or a string as UnmarshalText does.
func (d *DateTime) UnmarshalJSON(data []byte) error { return d.UnmarshalText(unquote(data)) }

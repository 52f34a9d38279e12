package cdc

import (
	"cmp"
	"errors"
	"math"
	"time"
)

// A clock places times in one zone. It remembers a span in which the offset is
// constant, so that a run of nearby values costs one zone lookup.
type clock struct {
	zone *time.Location
	// The span, in microseconds, stops two days short of the transitions around
	// it. It therefore holds for wall clocks and instants alike.
	from, to int64
	offset   int32
}

func newClock(zone *time.Location) clock { return clock{zone: cmp.Or(zone, time.UTC)} }

// atInstant returns the time that is micros after 1970 began in UTC.
func (c *clock) atInstant(micros int64) DateTime {
	if micros < c.from || micros >= c.to {
		c.remember(time.UnixMicro(micros).In(c.zone))
	}
	return DateTime{state: realDate, micros: micros, offset: c.offset}
}

// atWall returns the time at which the zone's clocks show what UTC's show at wall.
func (c *clock) atWall(wall int64) DateTime {
	if wall < c.from || wall >= c.to {
		w := time.UnixMicro(wall).UTC()
		t := time.Date(w.Year(), w.Month(), w.Day(), w.Hour(), w.Minute(), w.Second(), w.Nanosecond(), c.zone)
		c.remember(t)
		// In a gap, the offset that keeps the wall clock is not the one in force at t.
		return DateTime{state: realDate, micros: t.UnixMicro(), offset: int32(w.Unix() - t.Unix())}
	}
	return DateTime{state: realDate, micros: wall - int64(c.offset)*microsPerSecond, offset: c.offset}
}

func (c *clock) remember(t time.Time) {
	const margin = 2 * microsPerDay
	_, offset := t.Zone()
	c.from, c.to, c.offset = math.MinInt64, math.MaxInt64, int32(offset)
	start, end := t.ZoneBounds()
	if !start.IsZero() && start.Year() > 0 {
		c.from = start.UnixMicro() + margin
	}
	if !end.IsZero() {
		c.to = end.UnixMicro() - margin
	}
}

var (
	errNotTime = errors.New("not a time such as 2020-06-29 19:42:00")
	errNoDate  = errors.New("no such date or time")
)

// A calendar is a wall clock, field by field.
type calendar struct {
	year, month, day, hour, minute, second int
	micros                                 int64
}

// at returns the time with the given offset. Like Debezium, it takes a date
// with a zero month or day for the zero date.
func (c calendar) at(offset int) (DateTime, error) {
	if c.month == 0 || c.day == 0 {
		return ZeroDate(), nil
	}
	if uint(c.year) > 9999 || uint(c.month) > 12 || uint(c.day) > 31 || uint(c.hour) > 23 ||
		uint(c.minute) > 59 || uint(c.second) > 59 || c.micros < 0 || c.micros >= microsPerSecond {
		return DateTime{}, errNoDate
	}
	t := time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, 0, time.UTC)
	if c.day > 28 && t.Day() != c.day {
		return DateTime{}, errNoDate
	}
	micros := (t.Unix()-int64(offset))*microsPerSecond + c.micros
	return DateTime{state: realDate, micros: micros, offset: int32(offset)}, nil
}

// parseDateTime reads a date, then optionally a time after ' ' or 'T', a
// fraction, and "Z" or an offset. Without the last, zoned is false and the
// offset is zero. Package time is slower, and refuses zero dates.
func parseDateTime(text []byte) (d DateTime, zoned bool, err error) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return d, false, errNotTime
	}
	digits := true
	pair := func(at int) int {
		tens, ones := text[at]-'0', text[at+1]-'0'
		digits = digits && tens <= 9 && ones <= 9
		return int(tens)*10 + int(ones)
	}
	c := calendar{year: pair(0)*100 + pair(2), month: pair(5), day: pair(8)}
	at := 10
	if len(text) >= 19 && (text[10] == ' ' || text[10] == 'T') && text[13] == ':' && text[16] == ':' {
		c.hour, c.minute, c.second = pair(11), pair(14), pair(17)
		if at = 19; len(text) > 20 && text[19] == '.' {
			unit := microsPerSecond
			for at = 20; at < len(text) && text[at]-'0' <= 9; at++ {
				unit /= 10
				c.micros += int64(text[at]-'0') * unit
			}
		}
	}
	offset := 0
	switch rest := text[at:]; {
	case len(rest) == 0 || string(rest) == "Z":
	case len(rest) == 6 && rest[0] == '+' && rest[3] == ':':
		offset = pair(at+1)*3600 + pair(at+4)*60
	case len(rest) == 6 && rest[0] == '-' && rest[3] == ':':
		offset = -pair(at+1)*3600 - pair(at+4)*60
	default:
		return d, false, errNotTime
	}
	if !digits {
		return d, false, errNotTime
	}
	d, err = c.at(offset)
	return d, at < len(text), err
}

package main

import (
	"fmt"
	"math"
	"strconv"

	"github.com/millrace-go/millrace/codec"
)

// An mmsi is a ship's number. It has nine digits, but numeric storage loses the leading zeros.
type mmsi uint64

func parseMMSI(text []byte) (mmsi, error) {
	var n mmsi
	for _, c := range text {
		if c-'0' > 9 || n >= 1e15 {
			return parseSpelledMMSI(text)
		}
		n = n*10 + mmsi(c-'0')
	}
	if len(text) == 0 {
		return parseSpelledMMSI(text)
	}
	return n, nil
}

// parseSpelledMMSI reads what has been through a float, as 2191000.0 or 2.191E6, or has spaces.
func parseSpelledMMSI(text []byte) (mmsi, error) {
	x, ok := parseNumber(codec.TrimSpace(text))
	if !ok || x < 0 || x >= 1<<53 || x != math.Trunc(x) {
		return 0, fmt.Errorf("mmsi is %.40q; want a whole number, such as 002191000", string(text))
	}
	return mmsi(x), nil
}

// parseNumber is strconv.ParseFloat for decimal numbers alone: no NaN, infinity or hexadecimal.
func parseNumber(text []byte) (float64, bool) {
	for _, c := range text {
		if c > '9' && c != 'e' && c != 'E' {
			return 0, false
		}
	}
	x, err := strconv.ParseFloat(string(text), 64)
	return x, err == nil
}

func (m mmsi) AppendText(dst []byte) ([]byte, error) { //nolint:unparam // it is an encoding.TextAppender
	for place := mmsi(1e8); place > max(m, 1); place /= 10 {
		dst = append(dst, '0')
	}
	return strconv.AppendUint(dst, uint64(m), 10), nil
}

func (m *mmsi) UnmarshalText(text []byte) (err error) {
	*m, err = parseMMSI(text)
	return err
}

func (m mmsi) String() string { return fmt.Sprintf("%09d", uint64(m)) }

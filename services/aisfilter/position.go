package main

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/jsonscan"
)

// A sighting is a position with nothing decoded but its ship.
type sighting struct {
	mmsi    mmsi
	message []byte
}

func (s sighting) ship() mmsi { return s.mmsi }

func sight(_, message []byte, emit func(sighting)) error {
	if message == nil {
		return nil // a tombstone
	}
	var p position
	ship, err := p.scan(message)
	if err == nil {
		emit(sighting{ship, message})
	}
	return err
}

// A position holds each field's text, within the message. An absent or null field is nil.
type position struct {
	mmsi, heading, rot, course, lon, lat, time, createAt, speed, status []byte
}

func (p *position) field(name []byte) *[]byte {
	switch string(name) {
	case "mmsi":
		return &p.mmsi
	case "heading":
		return &p.heading
	case "rot":
		return &p.rot
	case "course":
		return &p.course
	case "lon":
		return &p.lon
	case "lat":
		return &p.lat
	case "time":
		return &p.time
	case "create_at":
		return &p.createAt
	case "speed":
		return &p.speed
	case "status":
		return &p.status
	}
	if bytes.ContainsFunc(name, func(r rune) bool { return r >= 'A' && r <= 'Z' }) {
		return p.field(bytes.ToLower(name))
	}
	return nil
}

// scan accepts only what can become a row, so that the topic and the table hold the same positions.
func (p *position) scan(message []byte) (mmsi, error) {
	if !utf8.Valid(message) {
		return 0, errors.New("the position is not valid UTF-8; check the producer's character set")
	}
	var s jsonscan.Scanner
	if s.Reset(bytes.TrimPrefix(message, []byte("\ufeff"))); s.Kind() != jsonscan.Object {
		return 0, errors.New("the position is not a JSON object")
	}
	var wrong error
	for name := range s.Members() {
		kind, text := s.Value()
		switch field := p.field(name); {
		case field == nil:
		case kind == jsonscan.Null:
			*field = nil
		case kind != jsonscan.String && kind != jsonscan.Number:
			wrong = fmt.Errorf("%s is %.40s; want a string or a number", name, text)
		case kind == jsonscan.Number || field != &p.lon && field != &p.lat:
			*field = text
		default:
			if *field = codec.TrimSpace(text); len(*field) == 0 {
				*field = nil
			} else if _, ok := parseNumber(*field); !ok {
				wrong = fmt.Errorf("%s is %.40q; want a number of degrees, such as 12.5", name, *field)
			}
		}
	}
	switch err := s.End(); {
	case err != nil:
		return 0, fmt.Errorf("the position is malformed JSON: %w", err)
	case wrong != nil:
		return 0, wrong
	case p.mmsi == nil:
		return 0, errors.New("the position has no mmsi")
	}
	return parseMMSI(p.mmsi)
}

// A row is a position in MySQL. Producers spell times and statuses in many ways, so they stay text.
type row struct {
	MMSI     string            `json:"mmsi"`
	Heading  cdc.Null[string]  `json:"heading"`
	Rot      cdc.Null[string]  `json:"rot"`
	Course   cdc.Null[string]  `json:"course"`
	Lon      cdc.Null[float64] `json:"lon"`
	Lat      cdc.Null[float64] `json:"lat"`
	Time     cdc.Null[string]  `json:"time"`
	CreateAt cdc.Null[string]  `json:"create_at"`
	Speed    cdc.Null[string]  `json:"speed"`
	Status   cdc.Null[string]  `json:"status"`
}

const rowColumns = `id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY, mmsi VARCHAR(16) NOT NULL,
	heading VARCHAR(255), rot VARCHAR(255), course VARCHAR(255), lon DOUBLE, lat DOUBLE,
	time VARCHAR(255), create_at VARCHAR(255), speed VARCHAR(255), status VARCHAR(255)`

var rowCodec = codec.New("position", codec.JSON[row]().Append, decodeRow)

func decodeRow(message []byte, r *row) error {
	var p position
	ship, err := p.scan(message)
	text := func(field []byte) cdc.Null[string] { return cdc.Null[string]{V: string(field), Valid: field != nil} }
	degrees := func(field []byte) cdc.Null[float64] {
		if field == nil {
			return cdc.Null[float64]{}
		}
		x, ok := parseNumber(field)
		if !ok && err == nil {
			err = fmt.Errorf("%.40s is too large for a number of degrees", field)
		}
		return cdc.NotNull(x)
	}
	*r = row{
		ship.String(), text(p.heading), text(p.rot), text(p.course), degrees(p.lon), degrees(p.lat),
		text(p.time), text(p.createAt), text(p.speed), text(p.status),
	}
	return err
}

package cdc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/millrace-go/millrace/codec/jsonscan"

	"github.com/millrace-go/millrace/decimal"
)

// A kafkaKey is what a record's key says about its row.
type kafkaKey struct {
	cells           []cell // by field
	scalar          cell
	database, table []byte
	form            form
	schema          *schema
	// others counts the columns that are not in this table's key.
	others int
}

// DecodeKey fills the key columns of row from a record's Kafka key: Debezium's,
// with or without a schema, Maxwell's, or the plain value of a single column.
// It reports false if the key is null or another table's.
func (d *Decoder[T]) DecodeKey(key []byte, row *T) (ok bool, err error) {
	p := d.plan
	if key = trimMessage(key); len(key) == 0 {
		return false, nil
	}
	k, err := d.scanner.scanKey(key)
	if err != nil {
		return false, fmt.Errorf("table %s: key %s: %w", p.name, excerpt(key), err)
	}
	if k.scalar.kind == nullCell || !p.names(k.database, k.table) || p.shared && len(k.table) == 0 && k.others > 0 {
		return false, nil
	}
	var keys []int
	for i := range p.fields {
		if p.fields[i].key {
			keys = append(keys, i)
		}
	}
	switch {
	case len(keys) == 0:
		return false, fmt.Errorf("table %s has no key column; tag one `cdc:\",key\"`", p.name)
	case k.scalar.kind == absentCell:
	case len(keys) > 1:
		return false, fmt.Errorf("table %s: key %s is one value, but the table's key has %d columns", p.name, excerpt(key), len(keys))
	case p.shared:
		return false, fmt.Errorf("table %s: key %s names neither table nor column, and the topic is shared; use JSON keys", p.name, excerpt(key))
	default:
		k.cells[keys[0]] = k.scalar
	}
	for _, i := range keys {
		if k.cells[i].kind == absentCell {
			return false, nil
		}
	}
	r, err := d.reading(k.form, k.schema)
	for _, i := range keys {
		if err == nil {
			err = store(p, r, i, &k.cells[i], row)
		}
	}
	return err == nil, err
}

func (s *scanner) scanKey(key []byte) (*kafkaKey, error) {
	k := &kafkaKey{cells: make([]cell, len(s.plan.fields))}
	s.json.Reset(key)
	s.scanKeyValue(k)
	switch err := s.json.End(); {
	case err == nil:
	case key[0] == '{' || key[0] == '[':
		return nil, fmt.Errorf("malformed JSON: %w", err)
	default:
		k.scalar, k.form = cell{stringCell, key}, sqlForm
	}
	return k, nil
}

func (s *scanner) scanKeyValue(k *kafkaKey) {
	switch s.json.Kind() {
	case jsonscan.Object:
		for name := range s.json.Members() {
			s.scanKeyMember(k, name)
		}
	case jsonscan.Array: // Maxwell's ["database","table",[{"column":value}]]
		k.form = maxwellForm
		for range s.json.Elements() {
			switch {
			case s.json.Kind() != jsonscan.String:
				s.scanKeyValue(k)
			case k.database == nil:
				k.database = s.scanCell().text
			default:
				k.table = s.scanCell().text
			}
		}
	default:
		k.scalar = s.scanCell()
	}
}

func (s *scanner) scanKeyMember(k *kafkaKey, name []byte) {
	column, maxwell := bytes.CutPrefix(name, []byte("pk."))
	if maxwell {
		k.form = maxwellForm
	}
	if i := s.plan.find(column); i >= 0 && s.plan.fields[i].key {
		k.cells[i] = s.scanCell()
		return
	}
	if string(name) == "payload" {
		s.scanKeyValue(k)
		return
	}
	c := s.scanCell()
	switch string(name) {
	case "schema":
		if c.kind == objectCell {
			k.schema = s.connectSchemas.get(c.text)
		}
	case "database":
		k.database = c.text
	case "table":
		k.table = c.text
	case "__dbz__physicalTableIdentifier": // server.database.table, added by topic routing
		if parts := bytes.Split(c.text, []byte(".")); len(parts) >= 3 {
			k.database, k.table = parts[len(parts)-2], parts[len(parts)-1]
		}
	default:
		k.others++
	}
}

// AppendKey appends bytes that are equal for two rows exactly when their key
// columns are. They do not depend on the producer, and may be stored.
func (d *Decoder[T]) AppendKey(dst []byte, row *T) []byte {
	for i := range d.plan.fields {
		f := &d.plan.fields[i]
		if !f.key {
			continue
		}
		pointer, valid := load(f, row)
		if !valid {
			dst = append(dst, 0)
			continue
		}
		dst = append(dst, 1)
		switch v := pointer.Elem(); f.kind {
		case idKind:
			dst = appendKeyID(dst, *pointer.Interface().(*ID))
		case intKind:
			dst = appendKeyID(dst, IntID(v.Int()))
		case uintKind:
			dst = appendKeyID(dst, UintID(v.Uint()))
		case floatKind:
			dst = binary.BigEndian.AppendUint64(dst, math.Float64bits(v.Float()+0)) // -0 + 0 is 0
		case stringKind:
			dst = appendKeyText(dst, v.String())
		case bytesKind:
			dst = appendKeyText(dst, v.Bytes())
		case decimalKind:
			text, _ := pointer.Interface().(*decimal.Decimal).MarshalText()
			dst = appendKeyText(dst, trimFraction(text))
		case dateTimeKind:
			t := pointer.Interface().(*DateTime)
			dst = binary.AppendVarint(append(dst, byte(t.state)), t.micros)
		case timeKind:
			dst = binary.AppendVarint(dst, pointer.Interface().(*time.Time).UnixMicro())
		default:
			if v.Bool() {
				dst[len(dst)-1] = 2
			}
		}
	}
	return dst
}

func appendKeyID(dst []byte, id ID) []byte {
	return binary.AppendUvarint(append(dst, byte(id.high)), id.low)
}

func appendKeyText[S string | []byte](dst []byte, text S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

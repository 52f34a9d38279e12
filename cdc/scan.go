package cdc

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/codec/jsonscan"
)

// A scanner goes through a message once and notes where the wanted values lie.
// They are converted afterwards, since the table and the column types may
// follow the rows.
type scanner struct {
	plan *plan
	json jsonscan.Scanner
	message
	// Images by the member that held them. Bare holds the message's own members.
	data, old, before, after, bare images
	connectSchemas, canalSchemas   schemas
}

// A message is the members that tell the forms apart.
type message struct {
	seen    member
	members int
	// text is the whole object, for a second reading.
	text []byte
	// null is set for the JSON null, also inside a schema wrapper.
	null bool

	kind, op, ddl, database, table, snapshot, mysqlType []byte
	schema                                              *schema
	// The columns that Debezium adds to an unwrapped row.
	added struct{ op, deleted, database, table []byte }
}

// A member is a set of the names that envelopes use.
type member uint16

const (
	hasData member = 1 << iota
	hasImage
	hasSource
	hasIsDDL
	hasDatabase
	hasTimestamp
	hasEventCount
	hasCollections
	hasSchema
	hasPayload
	// hasOther marks any other member that was not taken for a column.
	hasOther
)

// images are the rows under one member of a message.
type images struct {
	cells []cell // a cell for each field of each row
	// objects says for each row whether it was a JSON object.
	objects []bool
	array   bool
	text    []byte // from the array on
}

func (m *images) reset() { m.cells, m.objects, m.array = m.cells[:0], m.objects[:0], false }

// add appends a row of absent cells.
func (m *images) add(width int, object bool) []cell {
	m.objects = append(m.objects, object)
	m.cells = append(m.cells, make([]cell, width)...)
	return m.cells[len(m.cells)-width:]
}

// row returns the cells of row i, or nil if there is no such object.
func (m *images) row(i, width int) []cell {
	if i >= len(m.objects) || !m.objects[i] {
		return nil
	}
	return m.cells[i*width : (i+1)*width]
}

// MaxRows bounds the rows of one message. Each takes the memory of a whole row, however short its text.
const MaxRows = 100_000

var (
	errNotObject   = errors.New("not a JSON object")
	errTooManyRows = fmt.Errorf("the message has over %d rows, which is the limit; lower the capture tool's batch size", MaxRows)
)

func trimMessage(data []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(data, []byte("\ufeff")), " \t\r\n")
}

// scan reads a whole message, and unwraps it if it comes with a schema.
func (s *scanner) scan(data []byte) error {
	if payload, schema := s.cutKnownSchema(data); schema != nil && s.scanAll(payload) == nil {
		s.schema = schema
		return nil
	}
	if err := s.scanAll(data); err != nil {
		return err
	}
	wrapper := s.seen == hasSchema|hasPayload && s.members == 2 || s.seen == hasPayload && s.members == 1
	if !wrapper {
		return nil
	}
	var payload, schema []byte
	s.json.Reset(data)
	for name := range s.json.Members() {
		if kind, raw := s.json.Kind(), s.json.Skip(); string(name) == "payload" {
			payload = raw
		} else if kind == jsonscan.Object {
			schema = raw
		}
	}
	err := s.scanAll(payload)
	if schema != nil {
		s.schema = s.connectSchemas.get(schema)
	}
	return err
}

// cutKnownSchema returns the payload of a wrapper that is laid out as Kafka
// Connect does it and repeats a recent schema, which is most of its bytes.
func (s *scanner) cutKnownSchema(data []byte) ([]byte, *schema) {
	rest, ok := bytes.CutPrefix(data, []byte(`{"schema":`))
	if !ok {
		return nil, nil
	}
	known := s.connectSchemas.atStartOf(rest)
	if known == nil {
		return nil, nil
	}
	rest, follows := bytes.CutPrefix(rest[len(known.text):], []byte(`,"payload":`))
	rest, closed := bytes.CutSuffix(rest, []byte("}"))
	if !follows || !closed {
		return nil, nil
	}
	return rest, known
}

// scanAll reads data, which must be one object or null and nothing more.
func (s *scanner) scanAll(data []byte) error {
	s.message = message{text: data}
	for _, m := range [...]*images{&s.data, &s.old, &s.before, &s.after, &s.bare} {
		m.reset()
	}
	s.json.Reset(data)
	kind := s.json.Kind()
	if s.null = kind == jsonscan.Null; kind == jsonscan.Object {
		s.bare.add(len(s.plan.fields), true)
		for name := range s.json.Members() {
			s.scanMember(name)
		}
	} else if s.json.Skip() != nil && !s.null {
		return errNotObject
	}
	err := s.json.End()
	if err == nil || errors.Is(err, errTooManyRows) {
		return err
	}
	return fmt.Errorf("malformed JSON: %w", err)
}

func (s *scanner) scanMember(name []byte) {
	s.members++
	seen := hasOther
	switch string(name) {
	case "data":
		seen = hasData
		s.scanImages(&s.data)
	case "old":
		s.scanImages(&s.old)
	case "before":
		seen = hasImage
		s.scanImages(&s.before)
	case "after":
		seen = hasImage
		s.scanImages(&s.after)
	case "type":
		s.kind = s.scanCell().text
	case "op":
		s.op = s.scanCell().text
	case "ddl":
		s.ddl = s.scanCell().text
	case "database":
		seen, s.database = hasDatabase, s.scanCell().text
	case "table":
		s.table = s.scanCell().text
	case "source":
		seen = s.scanSource()
	case "mysqlType":
		if kind, text := s.json.Value(); kind == jsonscan.Object {
			s.mysqlType = text
		}
	case "isDdl":
		seen = s.skip(hasIsDDL)
	case "ts_ms":
		seen = s.skip(hasTimestamp)
	case "event_count":
		seen = s.skip(hasEventCount)
	case "data_collections":
		seen = s.skip(hasCollections)
	case "schema":
		seen = s.skipWrapped(hasSchema)
	case "payload":
		seen = s.skipWrapped(hasPayload)
	default:
		if s.seen == 0 {
			s.scanBareMember(name)
			return
		}
		s.json.Skip()
	}
	s.seen |= seen
}

func (s *scanner) skip(m member) member {
	s.json.Skip()
	return m
}

// skipWrapped returns m if it passes an object or null, as in a schema wrapper.
func (s *scanner) skipWrapped(m member) member {
	if kind := s.json.Kind(); kind != jsonscan.Object && kind != jsonscan.Null {
		m = hasOther
	}
	return s.skip(m)
}

func (s *scanner) scanSource() member {
	if s.json.Kind() != jsonscan.Object {
		return s.skip(hasOther)
	}
	for name := range s.json.Members() {
		switch string(name) {
		case "db":
			s.database = s.scanCell().text
		case "table":
			s.table = s.scanCell().text
		case "snapshot":
			s.snapshot = s.scanCell().text
		default:
			s.json.Skip()
		}
	}
	return hasSource
}

func (s *scanner) scanBareMember(name []byte) {
	c := s.scanCell()
	switch string(name) {
	case "__op":
		s.added.op = c.text
	case "__deleted":
		s.added.deleted = c.text
	case "__table", "__source_table":
		s.added.table = c.text
	case "__db", "__source_db":
		s.added.database = c.text
	}
	if i := s.plan.find(name); i >= 0 {
		s.bare.cells[i] = c
	}
}

// bareRow returns the message's own members as a row. It reads them again if
// some were passed over for being named like an envelope's.
func (s *scanner) bareRow() []cell {
	if s.seen != 0 {
		s.json.Reset(s.text)
		for name := range s.json.Members() {
			s.scanBareMember(name)
		}
	}
	return s.bare.cells
}

// scanImages reads one row or an array of rows.
func (s *scanner) scanImages(m *images) {
	m.reset()
	switch s.json.Kind() {
	case jsonscan.Object:
		s.scanRow(m)
	case jsonscan.Array:
		m.array, m.text = true, s.json.Rest()
		for range s.json.Elements() {
			s.scanRow(m)
		}
	default:
		s.json.Skip()
	}
}

func (s *scanner) scanRow(m *images) {
	if len(m.objects) == MaxRows {
		s.json.Fail(errTooManyRows)
		return
	}
	fields, isObject := s.plan.fields, s.json.Kind() == jsonscan.Object
	cells := m.add(len(fields), isObject)
	if !isObject {
		s.json.Skip()
		return
	}
	next := 0 // columns mostly come in the order of the fields
	for name := range s.json.Members() {
		i := next
		if i == len(fields) || fields[i].column != string(name) {
			i = s.plan.find(name)
		}
		if i < 0 {
			s.json.Skip()
		} else {
			cells[i], next = s.scanCell(), i+1
		}
	}
}

var cellKinds = [...]cellKind{
	jsonscan.Null: nullCell, jsonscan.Bool: literalCell, jsonscan.Number: literalCell,
	jsonscan.String: stringCell, jsonscan.Object: objectCell, jsonscan.Array: arrayCell,
}

func (s *scanner) scanCell() cell {
	kind, text := s.json.Value()
	if kind == jsonscan.Null {
		text = nil
	}
	return cell{cellKinds[kind], text}
}

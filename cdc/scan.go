package cdc

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// A scanner goes through a message once and notes where the wanted values lie.
// They are converted afterwards, since the table and the column types may
// follow the rows.
type scanner struct {
	plan *plan
	json jx.Decoder
	message
	// Images by the member that held them. Bare holds the message's own members.
	data, old, before, after, bare images
	connectSchemas, canalSchemas   schemas
}

// A message is the members that tell the forms apart.
type message struct {
	seen    member
	members int
	// start is the position of the object, for a second reading as a bare row.
	start jx.Decoder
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
	start   jx.Decoder // of the array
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
	var payload, text []byte
	err := s.start.ObjBytes(func(d *jx.Decoder, name []byte) error {
		isObject := d.Next() == jx.Object
		raw, err := d.Raw()
		if string(name) == "payload" {
			payload = raw
		} else if isObject {
			text = raw
		}
		return err
	})
	if err == nil {
		err = s.scanAll(payload)
	}
	if text != nil {
		s.schema = s.connectSchemas.get(text)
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
	s.message = message{}
	for _, m := range [...]*images{&s.data, &s.old, &s.before, &s.after, &s.bare} {
		m.reset()
	}
	s.json.ResetBytes(data)
	var err error
	if s.json.Next() == jx.Object {
		s.start = s.json
		s.bare.add(len(s.plan.fields), true)
		err = s.json.ObjBytes(s.scanMember)
	} else {
		s.null = s.json.Next() == jx.Null
		if err = s.json.Skip(); err == nil && !s.null {
			return errNotObject
		}
	}
	if errors.Is(err, errTooManyRows) {
		return errTooManyRows
	}
	if err != nil {
		return fmt.Errorf("malformed JSON: %w", innermost(err))
	}
	// Only the end of the input gives a bare io.EOF.
	if err := s.json.Skip(); err != io.EOF { //nolint:errorlint // see above
		return errors.New("malformed JSON: more follows the end of the message")
	}
	return nil
}

// innermost drops the JSON library's account of its own calls.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (s *scanner) scanMember(d *jx.Decoder, name []byte) error {
	s.members++
	switch string(name) {
	case "data":
		s.seen |= hasData
		return s.scanImages(&s.data)
	case "old":
		s.seen |= hasOther
		return s.scanImages(&s.old)
	case "before":
		s.seen |= hasImage
		return s.scanImages(&s.before)
	case "after":
		s.seen |= hasImage
		return s.scanImages(&s.after)
	case "type":
		return s.scanText(hasOther, &s.kind)
	case "op":
		return s.scanText(hasOther, &s.op)
	case "ddl":
		return s.scanText(hasOther, &s.ddl)
	case "database":
		return s.scanText(hasDatabase, &s.database)
	case "table":
		return s.scanText(hasOther, &s.table)
	case "source":
		if d.Next() == jx.Object {
			s.seen |= hasSource
			return d.ObjBytes(s.scanSource)
		}
		s.seen |= hasOther
	case "mysqlType":
		if s.seen |= hasOther; d.Next() == jx.Object {
			var err error
			s.mysqlType, err = d.Raw()
			return err
		}
	case "isDdl":
		s.seen |= hasIsDDL
	case "ts_ms":
		s.seen |= hasTimestamp
	case "event_count":
		s.seen |= hasEventCount
	case "data_collections":
		s.seen |= hasCollections
	case "schema":
		s.seen |= structured(d, hasSchema)
	case "payload":
		s.seen |= structured(d, hasPayload)
	default:
		if s.seen == 0 {
			return s.scanBareMember(d, name)
		}
		s.seen |= hasOther
	}
	return d.Skip()
}

// structured returns m if an object or null comes next, as in a schema wrapper.
func structured(d *jx.Decoder, m member) member {
	if next := d.Next(); next == jx.Object || next == jx.Null {
		return m
	}
	return hasOther
}

func (s *scanner) scanSource(d *jx.Decoder, name []byte) error {
	switch string(name) {
	case "db":
		return s.scanText(0, &s.database)
	case "table":
		return s.scanText(0, &s.table)
	case "snapshot":
		return s.scanText(0, &s.snapshot)
	}
	return d.Skip()
}

func (s *scanner) scanBareMember(d *jx.Decoder, name []byte) error {
	var c cell
	if err := scanCell(d, &c); err != nil {
		return err
	}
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
	return nil
}

// bareRow returns the message's own members as a row. It reads them again if
// some were passed over for being named like an envelope's.
func (s *scanner) bareRow() ([]cell, error) {
	if s.seen == 0 {
		return s.bare.cells, nil
	}
	return s.bare.cells, s.start.ObjBytes(s.scanBareMember)
}

func (s *scanner) scanText(m member, text *[]byte) error {
	var c cell
	err := scanCell(&s.json, &c)
	s.seen |= m
	*text = c.text
	return err
}

// scanImages reads one row or an array of rows.
func (s *scanner) scanImages(m *images) error {
	m.reset()
	switch d := &s.json; d.Next() {
	case jx.Object:
		return s.scanRow(m)
	case jx.Array:
		m.array, m.start = true, *d
		return d.Arr(func(*jx.Decoder) error { return s.scanRow(m) })
	default:
		return d.Skip()
	}
}

func (s *scanner) scanRow(m *images) error {
	if len(m.objects) == MaxRows {
		return errTooManyRows
	}
	fields, isObject := s.plan.fields, s.json.Next() == jx.Object
	cells := m.add(len(fields), isObject)
	if !isObject {
		return s.json.Skip()
	}
	next := 0 // columns mostly come in the order of the fields
	return s.json.ObjBytes(func(d *jx.Decoder, name []byte) error {
		i := next
		if i == len(fields) || fields[i].column != string(name) {
			if i = s.plan.find(name); i < 0 {
				return d.Skip()
			}
		}
		next = i + 1
		return scanCell(d, &cells[i])
	})
}

func scanCell(d *jx.Decoder, c *cell) (err error) {
	switch d.Next() {
	case jx.String:
		c.kind = stringCell
		c.text, err = d.StrBytes()
		return err
	case jx.Null:
		*c = cell{kind: nullCell}
		return d.Null()
	case jx.Object:
		c.kind = objectCell
	case jx.Array:
		c.kind = arrayCell
	default:
		c.kind = literalCell
	}
	c.text, err = d.Raw()
	return err
}

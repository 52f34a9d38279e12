package shoptest

import (
	"encoding/base64"
	"encoding/binary"
	"iter"
	"slices"
	"strconv"
	"time"
)

// Form is one capture tool's way of writing changes.
type Form string

// The forms. Each message holds one row of the database "shop".
const (
	Canal             Form = "canal"              // flat JSON, with no key
	Debezium          Form = "debezium"           // with schemas and base64 decimals; a tombstone follows a delete
	DebeziumNoSchema  Form = "debezium-noschema"  // the same without schemas, and with string decimals
	DebeziumUnwrapped Form = "debezium-unwrapped" // bare rows; a delete is only a tombstone
	Maxwell           Form = "maxwell"
)

// Forms lists every form.
var Forms = []Form{Canal, Debezium, DebeziumNoSchema, DebeziumUnwrapped, Maxwell}

// Record is a Kafka record. Its change gives the table and the partition.
type Record struct {
	*Change
	Key, Value []byte // a nil Value is a tombstone
}

// Records renders the shop's changes in order. The caller may keep the keys and values.
func (s *Shop) Records(form Form) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		var m message
		for i := range s.Changes {
			change := &s.Changes[i]
			key, value := m.render(form, change)
			if !yield(Record{change, key, value}) {
				return
			}
			if change.Op == Delete && (form == Debezium || form == DebeziumNoSchema) && !yield(Record{change, key, nil}) {
				return
			}
		}
	}
}

// message is a change being rendered, with a buffer that is used again.
type message struct {
	*Change
	*schema
	current, before row
	buf             []byte
}

func (m *message) render(form Form, change *Change) (key, value []byte) {
	m.Change = change
	if change.Table == OrderTable {
		m.schema, m.current, m.before = orderSchema, change.Order.row(), change.OrderBefore.row()
	} else {
		m.schema, m.current, m.before = lineSchema, change.Line.row(), change.LineBefore.row()
	}
	switch form {
	case Canal:
		return nil, m.canal()
	case Maxwell:
		return m.maxwell()
	case Debezium:
		return m.debeziumWithSchema()
	case DebeziumNoSchema:
		return m.keyObject().take(), m.envelope(debeziumStrings).take()
	case DebeziumUnwrapped:
		key = m.keyObject().take()
		if m.Op == Delete {
			return key, nil
		}
		return key, m.object(&m.current, nil, debeziumStrings).take()
	}
	panic("shoptest: there is no form " + form)
}

func (m *message) canal() []byte {
	m.text(`{"data":[`).object(&m.current, nil, canalValues)
	m.text(`],"database":"shop","es":`).number(m.Time.Unix() * 1000)
	m.text(`,"gtid":"","id":`).number(1 + int64(m.binlog.transaction))
	m.text(`,"isDdl":false,"mysqlType":{`, m.canalMySQLTypes, `},"old":`)
	kind := "INSERT"
	switch m.Op {
	case Update:
		kind = "UPDATE"
		m.text("[").object(&m.before, &m.current, canalValues).text("]")
	case Delete:
		kind = "DELETE"
		fallthrough
	default:
		m.text("null")
	}
	m.text(`,"pkNames":["`, m.primaryKey(), `"],"sql":"","sqlType":{`, m.canalSQLTypes, `},"table":"`, string(m.table))
	return m.text(`","ts":`).number(m.Time.UnixMilli()).text(`,"type":"`, kind, `"}`).take()
}

func (m *message) maxwell() (key, value []byte) {
	const opening = `{"database":"shop","table":"`
	key = m.text(opening, string(m.table), `","pk.`, m.primaryKey(), `":`).number(m.ID()).text("}").take()

	m.text(opening, string(m.table), `","type":"`, string(m.Op), `","ts":`).number(m.Time.Unix())
	m.text(`,"xid":`).number(7100 + int64(m.binlog.transaction))
	if m.binlog.commits {
		m.text(`,"commit":true`)
	} else {
		m.text(`,"xoffset":`).number(int64(m.binlog.offset))
	}
	m.text(`,"data":`).object(&m.current, nil, maxwellValues)
	if m.Op == Update {
		m.text(`,"old":`).object(&m.before, &m.current, maxwellValues)
	}
	return key, m.text("}").take()
}

// spelling is how a form writes values.
type spelling struct {
	integerQuote, decimalQuote string
	base64Decimals, epochTimes bool
}

var (
	canalValues     = spelling{integerQuote: `"`, decimalQuote: `"`}
	maxwellValues   = spelling{}
	debeziumStrings = spelling{decimalQuote: `"`, epochTimes: true}
	debeziumPrecise = spelling{decimalQuote: `"`, epochTimes: true, base64Decimals: true}
)

// object writes a row, leaving out the cells that equal those of except.
func (m *message) object(r, except *row, style spelling) *message {
	separator := `{"`
	for i, c := range m.columns {
		if except == nil || r[i] != except[i] {
			m.text(separator, c.name, `":`).value(c.typ, r[i], style)
			separator = `,"`
		}
	}
	return m.text("}")
}

func (m *message) value(typ *columnType, c cell, style spelling) {
	switch {
	case !c.valid:
		m.text("null")
	case typ == varcharType:
		m.buf = strconv.AppendQuote(m.buf, c.text) // Go's quoting is JSON's for the generator's texts
	case typ == datetimeType && style.epochTimes:
		m.number(c.number * 1000)
	case typ == datetimeType:
		m.buf = time.Unix(c.number, 0).UTC().AppendFormat(m.buf, `"`+time.DateTime+`"`)
	case typ == decimalType:
		m.text(style.decimalQuote)
		if style.base64Decimals {
			m.buf = appendUnscaled(m.buf, c.number)
		} else {
			m.buf = Cents(c.number).appendText(m.buf)
		}
		m.text(style.decimalQuote)
	default:
		m.text(style.integerQuote).number(c.number).text(style.integerQuote)
	}
}

// appendUnscaled writes base64 of the shortest big-endian two's complement of n.
func appendUnscaled(b []byte, n int64) []byte {
	size := 1
	for n>>(8*size-1) != n>>63 {
		size++
	}
	var full [8]byte
	binary.BigEndian.PutUint64(full[:], uint64(n))
	return base64.StdEncoding.AppendEncode(b, full[8-size:])
}

func (m *message) text(parts ...string) *message {
	for _, part := range parts {
		m.buf = append(m.buf, part...)
	}
	return m
}

func (m *message) number(n int64) *message {
	m.buf = strconv.AppendInt(m.buf, n, 10)
	return m
}

// take returns a copy of what has been written, and empties the buffer.
func (m *message) take() []byte {
	written := slices.Clone(m.buf)
	m.buf = m.buf[:0]
	return written
}

package capture

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/replica"
)

// sourceVersion stands where Debezium gives its own.
const sourceVersion = "millrace"

var null = []byte("null")

// A format writes one definition of a table as JSON. It sends no schema, so every value is
// spelled in a way that needs none.
type format struct {
	defined *replica.Column // the first, which a new definition replaces
	columns []column
	key     []int
	source  []byte // the members of source that never change

	file       string
	quotedFile []byte
}

type column struct {
	member []byte
	kind   replica.Kind
}

func newFormat(name string, t *replica.Table) *format {
	f := &format{defined: &t.Columns[0], key: t.Key}
	for _, c := range t.Columns {
		f.columns = append(f.columns, column{append(appendString(nil, []byte(c.Name)), ':'), c.Kind()})
	}
	f.source = slices.Concat([]byte(`,"source":{"version":"`+sourceVersion+`","connector":"mysql","name":`), appendString(nil, []byte(name)),
		[]byte(`,"db":`), appendString(nil, []byte(t.Database)), []byte(`,"table":`), appendString(nil, []byte(t.Name)))
	return f
}

func (f *format) describes(t *replica.Table) bool { return f != nil && f.defined == &t.Columns[0] }

func (f *format) appendEvent(dst []byte, c *replica.Change, op replica.Op, before, after []byte) []byte {
	if f.file != c.At.File {
		f.file, f.quotedFile = c.At.File, appendString(nil, []byte(c.At.File))
	}
	dst = append(append(dst, `{"before":`...), before...)
	dst = append(append(dst, `,"after":`...), after...)
	dst = strconv.AppendInt(append(append(dst, f.source...), `,"ts_ms":`...), c.Time.UnixMilli(), 10)
	dst = strconv.AppendBool(append(dst, `,"snapshot":"`...), op == replica.Scanned)
	dst = append(append(dst, `","file":`...), f.quotedFile...)
	dst = strconv.AppendUint(append(dst, `,"pos":`...), uint64(c.At.Offset), 10)
	dst = append(append(dst, `},"op":"`...), byte(op))
	return append(strconv.AppendInt(append(dst, `","ts_ms":`...), time.Now().UnixMilli(), 10), '}')
}

func (f *format) appendRow(dst []byte, row replica.Row) []byte {
	if row == nil {
		return append(dst, null...)
	}
	separator := byte('{')
	for i := range f.columns {
		dst, separator = f.columns[i].append(append(dst, separator), row[i]), ','
	}
	return append(dst, '}')
}

// appendKey appends nothing if there is no row, or the table has no key.
func (f *format) appendKey(dst []byte, row replica.Row) []byte {
	if row == nil || len(f.key) == 0 {
		return dst
	}
	separator := byte('{')
	for _, i := range f.key {
		dst, separator = f.columns[i].append(append(dst, separator), row[i]), ','
	}
	return append(dst, '}')
}

func (c *column) append(dst, value []byte) []byte {
	if dst = append(dst, c.member...); value == nil {
		return append(dst, null...)
	}
	switch c.kind {
	case replica.Integer, replica.Float:
		return append(dst, value...)
	case replica.Bits:
		var n uint64
		for _, b := range value {
			n = n<<8 | uint64(b)
		}
		return strconv.AppendUint(dst, n, 10)
	case replica.Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
	case replica.Timestamp:
		if day, clock, _ := bytes.Cut(value, []byte(" ")); string(day) != "0000-00-00" {
			return append(append(append(append(append(dst, '"'), day...), 'T'), clock...), `Z"`...)
		}
	case replica.Text:
		if !utf8.Valid(value) { // MySQL lets surrogates in, and any byte into ascii
			value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
		}
	default:
	}
	return appendString(dst, value)
}

func appendString(dst, text []byte) []byte { return codec.AppendJSONString(dst, string(text)) }

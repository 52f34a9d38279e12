package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

// A layout turns one table's values into text.
type layout struct {
	table  *Table
	fields []field
}

// A field is a column that is read.
type field struct {
	index int
	kind  Kind
	base  string
	// selected is its expression in a snapshot.
	selected string
	// width is that of a BIT, BINARY or address, in bytes.
	width int
	// unsigned masks an unsigned integer, which MariaDB's binlog does not mark as such.
	unsigned uint64
	labels   []string
	toUTF8   converter
}

var integerMasks = map[string]uint64{"tinyint": 1<<8 - 1, "smallint": 1<<16 - 1, "mediumint": 1<<24 - 1, "int": 1<<32 - 1, "bigint": 1<<64 - 1}

func newLayout(t *Table) (*layout, error) {
	l := &layout{table: t}
	var errs []error
	for i, c := range t.Columns {
		named := func(name string) bool { return strings.EqualFold(name, c.Name) }
		if t.Wanted != nil && !slices.ContainsFunc(t.Wanted, named) && !slices.Contains(t.Key, i) {
			continue
		}
		f, err := newField(c)
		if err != nil {
			errs = append(errs, fmt.Errorf("column %s of table %v %w", c.Name, t, err))
		}
		f.index = i
		l.fields = append(l.fields, f)
	}
	return l, errors.Join(errs...)
}

func newField(c Column) (field, error) {
	f := field{kind: c.Kind(), base: c.base(), selected: sqlkit.Quote(c.Name)}
	_, _ = fmt.Sscanf(c.Type[len(f.base):], "(%d)", &f.width) // most types have none
	switch f.kind {
	case Unknown:
		return f, fmt.Errorf("is a %s, which cannot be read from the binlog; change its type", c.Type)
	case Integer, Decimal:
		f.selected += " + 0" // drops ZEROFILL's padding
		if strings.Contains(c.Type, "unsigned") {
			f.unsigned = integerMasks[f.base]
		}
	case Float:
		f.selected += " + 0e0" // or MySQL rounds a FLOAT to six digits
	case Bits:
		f.width = (f.width + 7) / 8
	case Choice:
		f.selected, f.labels = "CAST("+f.selected+" AS UNSIGNED)", c.labels()
	case Address:
		if f.width = 16; f.base == "inet4" {
			f.width = 4
		}
		f.selected = fmt.Sprintf("CAST(%s AS BINARY(%d))", f.selected, f.width)
	case Text:
		var known bool
		if f.toUTF8, known = converterFor(c.Charset); !known {
			return f, fmt.Errorf("has the character set %s, which cannot be read from the binlog; convert it to utf8mb4", c.Charset)
		}
		if f.toUTF8 != nil { // MySQL's own conversion differs in a few characters
			f.selected = "CAST(" + f.selected + " AS BINARY)"
		}
	default:
	}
	return f, nil
}

// An image is a row and the memory behind it, which the next row reuses.
type image struct {
	row  Row
	text []byte
}

func (l *layout) reset(m *image) {
	if len(m.row) != len(l.table.Columns) {
		m.row, m.text = make(Row, len(l.table.Columns)), make([]byte, 0, 1024)
	}
	m.text = m.text[:0]
}

// set makes a value of all that text has beyond m.text.
func (m *image) set(index int, text []byte) { m.row[index], m.text = text[len(m.text):], text }

// fromSelect reads a row of the snapshot, which has a value for each field.
func (l *layout) fromSelect(m *image, values Row) error {
	l.reset(m)
	for i := range l.fields {
		f, value := &l.fields[i], values[i]
		switch m.row[f.index] = value; {
		case value == nil:
		case f.kind == Float:
			x, err := strconv.ParseFloat(string(value), 64)
			if err != nil {
				return err
			}
			m.set(f.index, f.appendFloat(m.text, x))
		case f.kind == Choice:
			n, err := strconv.ParseUint(string(value), 10, 64)
			if err != nil {
				return err
			}
			m.set(f.index, f.appendLabels(m.text, n))
		case f.kind == Address || f.toUTF8 != nil:
			m.set(f.index, appendString(f, m.text, value))
		}
	}
	return nil
}

// fromBinlog reads a row as go-mysql has decoded it.
func (l *layout) fromBinlog(m *image, values []any) error {
	l.reset(m)
	for i := range l.fields {
		f, text := &l.fields[i], m.text
		switch v := values[f.index].(type) {
		case nil:
			m.row[f.index] = nil
			continue
		case int64:
			text = f.appendInteger(text, v)
		case int32:
			text = f.appendInteger(text, int64(v))
		case int16:
			text = f.appendInteger(text, int64(v))
		case int8:
			text = f.appendInteger(text, int64(v))
		case int:
			text = f.appendInteger(text, int64(v))
		case uint64:
			text = strconv.AppendUint(text, v, 10)
		case uint32:
			text = f.appendInteger(text, int64(v))
		case uint16:
			text = f.appendInteger(text, int64(v))
		case uint8:
			text = f.appendInteger(text, int64(v))
		case float32:
			text = f.appendFloat(text, float64(v))
		case float64:
			text = f.appendFloat(text, v)
		case string:
			text = appendString(f, text, v)
		case []byte:
			text = appendString(f, text, v)
		default:
			return lost("column %s of table %v was logged in part, by a session with its own binlog_row_value_options", l.table.Columns[f.index].Name, l.table)
		}
		m.set(f.index, text)
	}
	return nil
}

func (f *field) appendInteger(dst []byte, n int64) []byte {
	switch {
	case f.kind == Choice:
		return f.appendLabels(dst, uint64(n))
	case f.kind == Bits:
		var all [8]byte
		binary.BigEndian.PutUint64(all[:], uint64(n))
		return append(dst, all[8-f.width:]...)
	case f.unsigned != 0:
		return strconv.AppendUint(dst, uint64(n)&f.unsigned, 10)
	}
	return strconv.AppendInt(dst, n, 10)
}

func (f *field) appendFloat(dst []byte, x float64) []byte {
	bits, format := 64, byte('f')
	if f.base == "float" {
		bits = 32
	}
	if size := max(x, -x); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(dst, x+0, format, -1, bits) // -0 + 0 is 0
}

func (f *field) appendLabels(dst []byte, n uint64) []byte {
	if f.base == "enum" {
		if n == 0 || n > uint64(len(f.labels)) {
			return dst
		}
		return append(dst, f.labels[n-1]...)
	}
	separator := ""
	for i, label := range f.labels {
		if n>>i&1 == 1 {
			dst, separator = append(append(dst, separator...), label...), ","
		}
	}
	return dst
}

func (f *field) appendAddress(dst []byte, value string) []byte {
	var b [16]byte // the binlog leaves out zeros at the end
	copy(b[:], value)
	if f.base == "uuid" {
		return fmt.Appendf(dst, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	}
	address, _ := netip.AddrFromSlice(b[:f.width])
	return address.AppendTo(dst)
}

func appendString[S string | []byte](f *field, dst []byte, value S) []byte {
	switch {
	case f.toUTF8 != nil:
		return f.toUTF8(dst, []byte(value))
	case f.kind == JSON:
		return appendSpacedJSON(dst, string(value))
	case f.kind == Address:
		return f.appendAddress(dst, string(value))
	case f.base == "binary": // the binlog leaves out zeros at the end
		return append(append(dst, value...), make([]byte, max(f.width-len(value), 0))...)
	}
	return append(dst, value...)
}

// needlessEscapes undoes what go-mysql escapes and MySQL does not.
var needlessEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

// appendSpacedJSON puts a space after each comma and colon, as MySQL does.
func appendSpacedJSON(dst []byte, compact string) []byte {
	if compact == "" {
		return append(dst, "null"...)
	}
	inString, escaped := false, false
	for _, c := range []byte(needlessEscapes.Replace(compact)) {
		switch dst = append(dst, c); {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			inString = !inString
		case !inString && (c == ',' || c == ':'):
			dst = append(dst, ' ')
		}
	}
	return dst
}

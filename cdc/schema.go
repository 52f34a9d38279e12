package cdc

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"github.com/millrace-go/millrace/codec/jsonscan"
	"github.com/millrace-go/millrace/decimal"
)

// A columnType is what a schema or MySQL says of a column, as far as it
// changes how values are read.
type columnType struct {
	class class
	// unit is that of a number which holds a time, or 0 if it is not stated.
	unit time.Duration
	// optional is set if Debezium's schema says that the column may be NULL.
	optional bool
	scale    int      // of scaledClass
	labels   []string // of enumClass and setClass
}

type class uint8

const (
	unknownClass   class = iota
	textClass            // a string is never base64
	binaryClass          // BINARY, VARBINARY and BLOB
	bitsClass            // BIT
	decimalClass         // DECIMAL, with no word on how it is sent
	scaledClass          // Kafka Connect's Decimal, with its scale
	dateClass            // DATE
	wallClass            // DATETIME
	instantClass         // TIMESTAMP
	timeOfDayClass       // TIME
	enumClass
	setClass
	jsonClass
)

var sqlClasses = map[string]class{
	"char": textClass, "varchar": textClass,
	"tinytext": textClass, "text": textClass, "mediumtext": textClass, "longtext": textClass,
	"binary": binaryClass, "varbinary": binaryClass,
	"tinyblob": binaryClass, "blob": binaryClass, "mediumblob": binaryClass, "longblob": binaryClass,
	"bit": bitsClass, "decimal": decimalClass, "enum": enumClass, "set": setClass, "json": jsonClass,
	"date": dateClass, "datetime": wallClass, "timestamp": instantClass, "time": timeOfDayClass,
}

var sqlLabel = regexp.MustCompile(`'(?:[^']|'')*'`)

// parseSQLType reads a type as MySQL writes it: "DATETIME(3)", "enum('a','b')".
func parseSQLType(sqlType string) columnType {
	name, arguments, _ := strings.Cut(sqlType, "(")
	name, _, _ = strings.Cut(name, " ")
	t := columnType{class: sqlClasses[strings.ToLower(name)]}
	for _, label := range sqlLabel.FindAllString(arguments, -1) {
		t.labels = append(t.labels, strings.ReplaceAll(label[1:len(label)-1], "''", "'"))
	}
	return t
}

// canalTypes reads Canal's mysqlType object.
func (p *plan) canalTypes(text []byte, types []columnType) error {
	var s jsonscan.Scanner
	s.Reset(text)
	for column := range s.Members() {
		kind, sqlType := s.Value()
		if i := p.find(column); i >= 0 && kind == jsonscan.String {
			types[i] = parseSQLType(string(sqlType))
		}
	}
	return s.End()
}

// A connectSchema is the JSON form of a Kafka Connect schema.
type connectSchema struct {
	Type, Name, Field string
	Optional          bool
	Parameters        struct{ Scale json.RawMessage }
	Fields            []connectSchema
}

var connectTypes = map[string]columnType{
	"string":                                  {class: textClass},
	"bytes":                                   {class: binaryClass},
	"io.debezium.data.Bits":                   {class: bitsClass},
	"org.apache.kafka.connect.data.Decimal":   {class: scaledClass},
	"org.apache.kafka.connect.data.Date":      {class: dateClass},
	"io.debezium.time.Date":                   {class: dateClass},
	"io.debezium.time.IsoDate":                {class: dateClass},
	"org.apache.kafka.connect.data.Timestamp": {class: wallClass, unit: time.Millisecond},
	"io.debezium.time.Timestamp":              {class: wallClass, unit: time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {class: wallClass, unit: time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {class: wallClass, unit: time.Nanosecond},
	"io.debezium.time.IsoTimestamp":           {class: wallClass},
	"io.debezium.time.ZonedTimestamp":         {class: instantClass},
	"org.apache.kafka.connect.data.Time":      {class: timeOfDayClass, unit: time.Millisecond},
	"io.debezium.time.Time":                   {class: timeOfDayClass, unit: time.Millisecond},
	"io.debezium.time.MicroTime":              {class: timeOfDayClass, unit: time.Microsecond},
	"io.debezium.time.NanoTime":               {class: timeOfDayClass, unit: time.Nanosecond},
}

// connectTypes reads the schema of an envelope, a bare row or a key.
func (p *plan) connectTypes(text []byte, types []columnType) error {
	var schema connectSchema
	if err := json.Unmarshal(text, &schema); err != nil {
		return err
	}
	columns := schema.Fields
	for _, f := range schema.Fields {
		if (f.Field == "before" || f.Field == "after") && f.Type == "struct" {
			columns = f.Fields
		}
	}
	for _, column := range columns {
		i := p.find([]byte(column.Field))
		if i < 0 {
			continue
		}
		t, known := connectTypes[column.Name]
		if !known {
			t = connectTypes[column.Type]
		}
		t.optional = column.Optional
		if t.class == scaledClass {
			scale := unquote(column.Parameters.Scale)
			var err error
			if t.scale, err = strconv.Atoi(string(scale)); err != nil || t.scale < -decimal.MaxDigits || t.scale > decimal.MaxDigits {
				return fmt.Errorf("column %s has the scale %s", column.Field, excerpt(scale))
			}
		}
		types[i] = t
	}
	return nil
}

// A schema is valid JSON that gives column types. It is parsed when a row
// first needs it, so another table's schema is never an error.
type schema struct {
	text  []byte
	types []columnType // by field
	err   error
}

// schemas holds the schemas last seen: several, as tables may share a topic.
type schemas struct {
	recent [16]schema
	next   int
}

// atStartOf returns the known schema with which data starts, or nil.
func (s *schemas) atStartOf(data []byte) *schema {
	for i := range s.recent {
		known := &s.recent[i]
		if known.text == nil {
			break
		}
		if bytes.HasPrefix(data, known.text) {
			return known
		}
	}
	return nil
}

// get returns the schema whose text is this JSON object.
func (s *schemas) get(text []byte) *schema {
	if known := s.atStartOf(text); known != nil {
		return known
	}
	oldest := &s.recent[s.next]
	s.next = (s.next + 1) % len(s.recent)
	*oldest = schema{text: append(oldest.text[:0], text...)}
	return oldest
}

// typesOf returns each field's type: the one that s states, or else the declared one.
func (p *plan) typesOf(s *schema, form form) ([]columnType, error) {
	if s.types != nil {
		return s.types, s.err
	}
	s.types = make([]columnType, len(p.fields))
	switch {
	case s.text == nil:
	case form == canalForm:
		s.err = p.canalTypes(s.text, s.types)
	default:
		s.err = p.connectTypes(s.text, s.types)
	}
	if s.err != nil {
		s.err = fmt.Errorf("table %s: unreadable schema: %w", p.name, s.err)
	}
	for i := range s.types {
		t, declared := &s.types[i], p.fields[i].declared
		if t.class = cmp.Or(t.class, declared.class); t.class == declared.class && t.labels == nil {
			t.labels = declared.labels
		}
	}
	return s.types, s.err
}

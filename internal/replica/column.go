package replica

import (
	"bytes"
	"regexp"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

// A Column is as information_schema has it.
type Column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Charset string `json:"charset,omitempty"`
}

// A Kind is how a column's values are spelled.
type Kind uint8

// The kinds.
const (
	Unknown   Kind = iota
	Integer        // digits
	Float          // the shortest text that reads back the same
	Decimal        // digits, with the column's scale
	Bits           // big-endian bytes
	Binary         // any bytes
	Text           // UTF-8
	Choice         // the label of an ENUM, or those of a SET
	Calendar       // a DATE, TIME or DATETIME
	Timestamp      // a DATETIME in UTC
	JSON           // as MySQL prints it
	Address        // MariaDB's UUID, INET4 and INET6
)

// A sqlType has a kind, and codes in the binlog's table maps.
type sqlType struct {
	kind  Kind
	codes []byte
}

var sqlTypes = func() map[string]sqlType {
	types := map[string]sqlType{}
	add := func(names string, kind Kind, codes ...byte) {
		for name := range strings.FieldsSeq(names) {
			types[name] = sqlType{kind, codes}
		}
	}
	add("tinyint", Integer, wire.MYSQL_TYPE_TINY)
	add("smallint", Integer, wire.MYSQL_TYPE_SHORT)
	add("mediumint", Integer, wire.MYSQL_TYPE_INT24)
	add("int", Integer, wire.MYSQL_TYPE_LONG)
	add("bigint", Integer, wire.MYSQL_TYPE_LONGLONG)
	add("year", Integer, wire.MYSQL_TYPE_YEAR)
	add("float", Float, wire.MYSQL_TYPE_FLOAT)
	add("double", Float, wire.MYSQL_TYPE_DOUBLE)
	add("decimal", Decimal, wire.MYSQL_TYPE_NEWDECIMAL)
	add("bit", Bits, wire.MYSQL_TYPE_BIT)
	add("binary", Binary, wire.MYSQL_TYPE_STRING)
	add("varbinary", Binary, wire.MYSQL_TYPE_VARCHAR)
	add("tinyblob blob mediumblob longblob", Binary, wire.MYSQL_TYPE_BLOB)
	add("geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection", Binary, wire.MYSQL_TYPE_GEOMETRY)
	add("vector", Binary, wire.MYSQL_TYPE_VECTOR, wire.MYSQL_TYPE_VARCHAR)
	add("char", Text, wire.MYSQL_TYPE_STRING)
	add("varchar", Text, wire.MYSQL_TYPE_VARCHAR)
	add("tinytext text mediumtext longtext", Text, wire.MYSQL_TYPE_BLOB)
	add("enum set", Choice, wire.MYSQL_TYPE_STRING)
	add("date", Calendar, wire.MYSQL_TYPE_DATE)
	add("time", Calendar, wire.MYSQL_TYPE_TIME2)
	add("datetime", Calendar, wire.MYSQL_TYPE_DATETIME2)
	add("timestamp", Timestamp, wire.MYSQL_TYPE_TIMESTAMP2)
	add("json", JSON, wire.MYSQL_TYPE_JSON)
	add("uuid inet4 inet6", Address, wire.MYSQL_TYPE_STRING)
	return types
}()

func (c Column) base() string { return sqlkit.BaseType(c.Type) }

// Kind is Unknown for a type that cannot be read. MariaDB marks its compressed columns and its
// old temporal format with a comment.
func (c Column) Kind() Kind {
	if kind := sqlTypes[c.base()].kind; kind == Choice || !strings.Contains(c.Type, "/*") {
		return kind
	}
	return Unknown
}

// fits reports whether the binlog's code for a column can be this one's.
func (c Column) fits(code byte) bool {
	return c.Kind() == Unknown || bytes.IndexByte(sqlTypes[c.base()].codes, code) >= 0
}

var (
	labelPattern = regexp.MustCompile(`'(?:[^']|'')*'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

func (c Column) labels() (labels []string) {
	for _, label := range labelPattern.FindAllString(c.Type, -1) {
		labels = append(labels, labelEscapes.Replace(label[1:len(label)-1]))
	}
	return labels
}

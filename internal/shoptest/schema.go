package shoptest

import (
	"strings"
	"time"
)

// columnType is a MySQL type, and what each capture tool calls it.
type columnType struct {
	mysql    string
	jdbc     string // Canal's sqlType
	connect  string // Debezium's type
	semantic string // the rest of Debezium's field schema
}

var (
	bigintType   = &columnType{"bigint", "-5", "int64", ""}
	intType      = &columnType{"int", "4", "int32", ""}
	varcharType  = &columnType{"varchar(32)", "12", "string", ""}
	datetimeType = &columnType{"datetime", "93", "int64", `"name":"io.debezium.time.Timestamp","version":1,`}
	decimalType  = &columnType{"decimal(12,2)", "3", "bytes", `"name":"org.apache.kafka.connect.data.Decimal","version":1,` +
		`"parameters":{"scale":"2","connect.decimal.precision":"12"},`}
)

type column struct {
	name string
	typ  *columnType
}

// schema is a table's columns, the primary key first, and the parts of its
// messages that never change.
type schema struct {
	table   Table
	columns []column

	canalMySQLTypes, canalSQLTypes string
	debeziumKey, debeziumValue     string
}

var (
	orderSchema = newSchema(OrderTable, []column{
		{"oid", bigintType}, {"create_time", datetimeType}, {"total_money", decimalType}, {"status", intType},
		{"update_time", datetimeType}, {"province", varcharType}, {"city", varcharType},
	})
	lineSchema = newSchema(LineTable, []column{
		{"id", bigintType}, {"order_id", bigintType}, {"category_id", intType}, {"sku", bigintType},
		{"money", decimalType}, {"amount", intType}, {"create_time", datetimeType}, {"update_time", datetimeType},
	})
)

func newSchema(table Table, columns []column) *schema {
	s := &schema{table: table, columns: columns}
	s.canalMySQLTypes = s.join(func(c column) string { return `"` + c.name + `":"` + c.typ.mysql + `"` })
	s.canalSQLTypes = s.join(func(c column) string { return `"` + c.name + `":` + c.typ.jdbc })
	s.debeziumKey, s.debeziumValue = debeziumSchemas(s)
	return s
}

func (s *schema) primaryKey() string { return s.columns[0].name }

func (s *schema) join(spell func(column) string) string {
	parts := make([]string, len(s.columns))
	for i, c := range s.columns {
		parts[i] = spell(c)
	}
	return strings.Join(parts, ",")
}

// cell is a column's value. The number of a decimal is in cents, and that of a
// datetime in Unix seconds.
type cell struct {
	valid  bool
	number int64
	text   string
}

// row holds the cells of either table, in the order of its schema.
type row [8]cell

func numberCell(n int64) cell { return cell{valid: true, number: n} }

func timeCell(t time.Time) cell { return cell{valid: !t.IsZero(), number: t.Unix()} }

func (o *Order) row() row {
	if o == nil {
		return row{}
	}
	return row{
		numberCell(o.ID), timeCell(o.CreateTime), numberCell(int64(o.Total)), numberCell(int64(o.Status)),
		timeCell(o.UpdateTime), {valid: true, text: o.Province}, {valid: o.City.Valid, text: o.City.V},
	}
}

func (l *Line) row() row {
	if l == nil {
		return row{}
	}
	return row{
		numberCell(l.ID), {valid: l.OrderID.Valid, number: l.OrderID.V}, {valid: l.Category.Valid, number: l.Category.V},
		numberCell(l.SKU), {valid: l.Money.Valid, number: int64(l.Money.V)}, numberCell(l.Amount),
		timeCell(l.CreateTime), timeCell(l.UpdateTime),
	}
}

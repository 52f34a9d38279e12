package cdc

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// ErrLostChanges is the cause when a message says that the table changed but
// not which rows did. Whatever is derived from the table is wrong from there on.
var ErrLostChanges = errors.New("rows changed without change events")

var errUnknownShape = errors.New("not a Canal, Debezium or Maxwell message")

// A Decoder reads one table's rows from change events. It is used by one
// goroutine at a time.
type Decoder[T any] struct {
	scanner   scanner
	plan      *plan
	noSchema  schema
	rows      []Row[T]
	enveloped bool
	tombstone bool
	database  string
}

// NewDecoder returns a decoder for table, or all that is wrong with it.
func NewDecoder[T any](table Table[T]) (*Decoder[T], error) {
	p, err := newPlan(table)
	if err != nil {
		return nil, err
	}
	return &Decoder[T]{plan: p, scanner: scanner{plan: p}}, nil
}

// Enveloped reports whether the last message was a Canal, Debezium or Maxwell
// envelope, whichever table it was about.
func (d *Decoder[T]) Enveloped() bool { return d.enveloped }

// Tombstone reports whether the last message was a tombstone: nil, the JSON
// null, or a schema wrapper around null. [Decoder.DecodeKey] tells its row.
func (d *Decoder[T]) Tombstone() bool { return d.tombstone }

// Database returns the database of the last message that had rows of this
// table, or "" if it named none.
func (d *Decoder[T]) Database() string { return d.database }

// Decode returns the table's rows in a message, in a slice that the next call
// reuses. A row that cannot be read has its own Err and spares the others.
//
// Other tables' rows and messages without rows give neither rows nor an error.
// Malformed JSON and JSON of no known shape are errors. So is a TRUNCATE of
// the table, or a statement on it without rows: those wrap [ErrLostChanges].
func (d *Decoder[T]) Decode(value []byte) ([]Row[T], error) {
	d.rows, d.enveloped, d.tombstone = d.rows[:0], false, value == nil
	if value == nil {
		return nil, nil
	}
	if err := d.scanner.scan(trimMessage(value)); err != nil {
		return nil, err
	}
	if err := d.decodeShape(); err != nil {
		return nil, err
	}
	return d.rows, nil
}

// decodeShape tells the forms apart. Each test asks for more than a bare row's
// columns would give by chance.
func (d *Decoder[T]) decodeShape() error {
	s := &d.scanner
	const transactionMarker = hasEventCount | hasCollections
	hasRows := len(s.before.objects)+len(s.after.objects) > 0
	switch {
	case s.null:
		d.tombstone = true
		return nil
	case s.kind != nil && s.isStatement():
		d.enveloped = true
		return d.decodeStatement()
	case s.op != nil && (s.seen&hasSource != 0 || hasRows):
		d.enveloped = true
		return d.decodeDebezium()
	case s.ddl != nil && s.seen&hasSource != 0:
		if verb, _, _ := bytes.Cut(bytes.TrimSpace(s.ddl), []byte(" ")); strings.EqualFold(string(verb), "TRUNCATE") {
			return d.lost("TRUNCATE", s.database, s.table)
		}
		return nil
	case s.seen&transactionMarker == transactionMarker, s.seen == hasTimestamp && s.members == 1: // or a heartbeat
		return nil
	}
	return d.decodeBare()
}

// A statement is what the type of a Canal or Maxwell message means.
type statement struct {
	form     form
	op       Op
	rows     bool
	snapshot bool
}

func statementOf(kind []byte) (st statement, known bool) {
	switch string(kind) {
	case "INSERT":
		return statement{canalForm, Insert, true, false}, true
	case "INIT":
		return statement{canalForm, Insert, true, true}, true
	case "UPDATE":
		return statement{canalForm, Update, true, false}, true
	case "DELETE":
		return statement{canalForm, Delete, true, false}, true
	case "insert":
		return statement{maxwellForm, Insert, true, false}, true
	case "bootstrap-insert":
		return statement{maxwellForm, Insert, true, true}, true
	case "update":
		return statement{maxwellForm, Update, true, false}, true
	case "delete":
		return statement{maxwellForm, Delete, true, false}, true
	case "CREATE", "ALTER", "ERASE", "TRUNCATE", "RENAME", "CINDEX", "DINDEX", "QUERY",
		"GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT",
		"bootstrap-start", "bootstrap-complete", "heartbeat",
		"table-create", "table-alter", "table-drop", "database-create", "database-alter", "database-drop":
		return statement{}, true
	}
	return statement{}, false
}

// isStatement reports whether a message with a type is Canal's or Maxwell's.
func (s *scanner) isStatement() bool {
	named, hasRows := s.seen&hasDatabase != 0, len(s.data.objects) > 0
	if s.seen&hasIsDDL != 0 || named && hasRows {
		return true
	}
	_, known := statementOf(s.kind)
	return known && (named || hasRows)
}

func (d *Decoder[T]) decodeStatement() error {
	s, width := &d.scanner, len(d.plan.fields)
	st, known := statementOf(s.kind)
	count := len(s.data.objects)
	switch {
	case string(s.kind) == "TRUNCATE" || st.rows && !st.snapshot && count == 0:
		return d.lost(string(s.kind), s.database, s.table)
	case count == 0 || known && !st.rows || !d.owns(s.database, s.table, s.data.row(0, width)):
		return nil
	case !known:
		return fmt.Errorf("table %s: unknown message type %s", d.plan.name, excerpt(s.kind))
	}
	var types *schema
	if s.mysqlType != nil && st.form == canalForm {
		types = s.canalSchemas.get(s.mysqlType)
	}
	r, err := d.begin(st.form, types, s.database)
	if err != nil {
		return err
	}
	for i := range count {
		cells := s.data.row(i, width)
		row := d.add(r, st.op, cells)
		row.Snapshot = st.snapshot
		if old := s.old.row(i, width); st.op == Update && old != nil && row.Err == nil {
			d.rebuildBefore(r, &row.Change, cells, old)
		}
	}
	if count > 1 {
		s.json.Reset(s.data.text)
		for i := range s.json.Elements() {
			d.rows[i].Raw = s.json.Skip()
		}
	}
	return nil
}

// rebuildBefore lays the changed columns' earlier values over the new row.
func (d *Decoder[T]) rebuildBefore(r reading, change *Change[T], cells, old []cell) {
	change.Before, change.HasBefore = change.Row, true
	for i := range old {
		// Fields that refer to memory are read again, so that the two rows share none.
		if f := &d.plan.fields[i]; old[i].kind == absentCell && (f.pointer || f.kind == bytesKind) {
			old[i] = cells[i]
		}
		if old[i].kind != absentCell && store(d.plan, r, i, &old[i], &change.Before) != nil {
			change.dropBefore()
			return
		}
	}
}

func (c *Change[T]) dropBefore() { *c = Change[T]{Op: c.Op, Row: c.Row} }

// debeziumOp reads the op of an envelope or a bare row.
func debeziumOp(op []byte) (_ Op, known bool) {
	switch string(op) {
	case "c", "r":
		return Insert, true
	case "u":
		return Update, true
	case "d":
		return Delete, true
	}
	return 0, false
}

func (d *Decoder[T]) decodeDebezium() error {
	s, width := &d.scanner, len(d.plan.fields)
	op, known := debeziumOp(s.op)
	before, cells := s.before.row(0, width), s.after.row(0, width)
	if op == Delete {
		cells = before
	}
	switch {
	case string(s.op) == "t":
		return d.lost("TRUNCATE", s.database, s.table)
	case string(s.op) == "m" || !d.owns(s.database, s.table, cells):
		return nil
	case !known || s.before.array || s.after.array:
		return fmt.Errorf("table %s: op %s: %w", d.plan.name, excerpt(s.op), errUnknownShape)
	case cells == nil:
		return d.lost(strings.ToUpper(op.String()), s.database, s.table)
	}
	r, err := d.begin(debeziumForm, s.schema, s.database)
	if err != nil {
		return err
	}
	row := d.add(r, op, cells)
	row.Snapshot = string(s.op) == "r" || len(s.snapshot) > 0 && string(s.snapshot) != "false"
	if op == Update && before != nil && row.Err == nil {
		if row.Change.HasBefore = true; fill(d.plan, r, before, &row.Change.Before) != nil {
			row.Change.dropBefore()
		}
	}
	return nil
}

func (d *Decoder[T]) decodeBare() error {
	s := &d.scanner
	cells, added := s.bareRow(), &s.added
	switch {
	case string(added.op) == "t":
		return d.lost("TRUNCATE", added.database, added.table)
	case !d.owns(added.database, added.table, cells):
		return nil
	case allAbsent(cells):
		return fmt.Errorf("%w, nor a row with any column of table %s", errUnknownShape, d.plan.name)
	}
	r, err := d.begin(debeziumForm, s.schema, added.database)
	if err != nil {
		return err
	}
	op := Insert
	if string(added.deleted) == "true" || string(added.op) == "d" {
		op = Delete
	}
	row := d.add(r, op, cells)
	row.Bare, row.Snapshot = true, string(added.op) == "r"
	return nil
}

func allAbsent(cells []cell) bool {
	for i := range cells {
		if cells[i].kind != absentCell {
			return false
		}
	}
	return true
}

// begin prepares for the rows of a message that is about this table.
func (d *Decoder[T]) begin(form form, s *schema, database []byte) (reading, error) {
	if d.database != string(database) {
		d.database = string(database)
	}
	return d.reading(form, s)
}

func (d *Decoder[T]) reading(form form, s *schema) (reading, error) {
	if s == nil {
		s = &d.noSchema
	}
	types, err := d.plan.typesOf(s, form)
	return reading{form, types}, err
}

func (d *Decoder[T]) add(r reading, op Op, cells []cell) *Row[T] {
	d.rows = append(d.rows, Row[T]{})
	row := &d.rows[len(d.rows)-1]
	if cells == nil {
		row.Err = fmt.Errorf("table %s: the row is %w", d.plan.name, errNotObject)
	} else if row.Err = fill(d.plan, r, cells, &row.Change.Row); row.Err != nil {
		row.Change = Change[T]{}
	}
	row.Change.Op = op
	return row
}

// names reports whether the names that a message gives, if any, are this table's.
func (p *plan) names(database, table []byte) bool {
	same := func(given []byte, ours string) bool {
		return len(given) == 0 || string(given) == ours || strings.EqualFold(string(given), ours)
	}
	return same(table, p.table) && (p.database == "" || same(database, p.database))
}

// owns reports whether a row is this table's: by its names or, where it has
// none and the topic is shared, by its columns.
func (d *Decoder[T]) owns(database, table []byte, cells []cell) bool {
	p := d.plan
	if len(table) > 0 || !p.shared {
		return p.names(database, table)
	}
	wanted, found := false, false
	for i := range cells {
		f, present := &p.fields[i], cells[i].kind != absentCell
		if f.key && !present {
			return false
		}
		if f.required && !f.key {
			wanted, found = true, found || present
		}
	}
	return (found || !wanted && !allAbsent(cells)) && p.names(database, nil)
}

// lost returns the error for a statement without rows, if it is on this table.
func (d *Decoder[T]) lost(verb string, database, table []byte) error {
	// A statement that names no table is ours if the topic is.
	if !d.plan.names(database, table) || len(table) == 0 && d.plan.shared {
		return nil
	}
	if verb == "TRUNCATE" {
		return fmt.Errorf("table %s was truncated: %w", d.plan.name, ErrLostChanges)
	}
	// The clone keeps verb off the heap for other tables' statements.
	return fmt.Errorf("table %s: %s without rows: %w; MySQL needs binlog_format=ROW", d.plan.name, strings.Clone(verb), ErrLostChanges)
}

package cdc

import (
	"fmt"
	"slices"
)

// A Column is one column that a row struct reads.
type Column struct {
	// Name is the table's name for it.
	Name string
	Key  bool
	// Required is set for key columns too. Mapped is set if [Table.Columns] names it.
	Required, Mapped bool
	// Absent is set if [Table.Types] is given and does not list it.
	Absent bool
}

// A ResultReader reads the rows of a SELECT into T by the same rules as a
// [Decoder], for connectors. It is used by one goroutine at a time.
type ResultReader[T any] struct {
	plan    *plan
	reading reading
	columns []Column
	cells   []cell
}

// NewResultReader returns a reader for table, or all that is wrong with it.
// TIMESTAMP and BIT columns must be in [Table.Types].
func NewResultReader[T any](table Table[T]) (*ResultReader[T], error) {
	p, err := newPlan(table)
	if err != nil {
		return nil, err
	}
	columns := make([]Column, len(p.fields))
	for i := range columns {
		f := &p.fields[i]
		columns[i] = Column{Name: f.column, Key: f.key, Required: f.required, Mapped: f.column != f.tag, Absent: table.Types != nil}
	}
	for name := range table.Types {
		if i := p.find([]byte(name)); i >= 0 {
			columns[i].Absent = false
		}
	}
	types, err := p.typesOf(&schema{}, sqlForm)
	return &ResultReader[T]{p, reading{sqlForm, types}, columns, make([]cell, len(columns))}, err
}

// Columns returns the columns in the order that Read expects.
func (r *ResultReader[T]) Columns() []Column { return slices.Clone(r.columns) }

// Read overwrites row with one value for each column: MySQL's text from a
// session whose time zone is UTC, or nil for NULL. The value of an absent
// column is ignored. After an error, row holds the columns that could be read.
func (r *ResultReader[T]) Read(values [][]byte, row *T) error {
	if len(values) != len(r.cells) {
		return fmt.Errorf("table %s: got %d values for %d columns", r.plan.name, len(values), len(r.cells))
	}
	for i, text := range values {
		switch {
		case r.columns[i].Absent:
		case text == nil:
			r.cells[i] = cell{kind: nullCell}
		default:
			r.cells[i] = cell{stringCell, text}
		}
	}
	var zero T
	*row = zero
	return fill(r.plan, r.reading, r.cells, row)
}

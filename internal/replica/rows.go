package replica

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
)

// A rowReader turns one table's row events into changes.
type rowReader struct {
	*layout
	before, after image
	// codes are the column types of the last event that fitted.
	codes  []byte
	change Change
}

func newRowReader(t *Table) (*rowReader, error) {
	l, err := newLayout(t)
	return &rowReader{layout: l, change: Change{Table: t}}, err
}

// fits reports whether an event's columns can be the table's. MariaDB adds hidden ones at the
// end, for unique indexes on long values.
func (r *rowReader) fits(logged *replication.TableMapEvent, maria bool) bool {
	if bytes.Equal(logged.ColumnType, r.codes) {
		return true
	}
	columns := r.table.Columns
	if extra := len(logged.ColumnType) - len(columns); extra < 0 || extra > 0 && !maria {
		return false
	}
	for i, c := range columns {
		if !c.fits(logged.ColumnType[i]) || logged.ColumnName != nil && r.table.Index(string(logged.ColumnName[i])) != i {
			return false
		}
	}
	r.codes = bytes.Clone(logged.ColumnType)
	return true
}

func (r *rowReader) read(e *replication.RowsEvent, header *replication.EventHeader, at Position, maria bool, each func(*Change) error) error {
	if !r.fits(e.Table, maria) {
		return lost("the columns of table %v at %v are not those that it was known to have", r.table, at)
	}
	c := &r.change
	c.At, c.Time, c.Before, c.After = at, time.Unix(int64(header.Timestamp), 0), nil, nil
	next := 0
	take := func(m *image) (Row, error) {
		if skipped := e.SkippedColumns[next]; len(skipped) > 0 && slices.ContainsFunc(r.fields, func(f field) bool { return slices.Contains(skipped, f.index) }) {
			return nil, lost("a row of table %v at %v lacks columns: it was written by a session with its own binlog_row_image", r.table, at)
		}
		next++
		err := r.fromBinlog(m, e.Rows[next-1])
		return m.row, err
	}
	c.Op = opOf(e)
	for next < len(e.Rows) {
		var err error
		if c.Op != Inserted {
			c.Before, err = take(&r.before)
		}
		if c.Op != Deleted && err == nil {
			c.After, err = take(&r.after)
		}
		if err == nil {
			err = each(c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func opOf(e *replication.RowsEvent) Op {
	switch e.Type() {
	case replication.EnumRowsEventTypeInsert:
		return Inserted
	case replication.EnumRowsEventTypeDelete:
		return Deleted
	default:
		return Updated
	}
}

package binlog

import (
	"cmp"
	"fmt"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/replica"
	"github.com/millrace-go/millrace/topology"
)

// editSize keeps an edit, during which no record is processed, to a few milliseconds.
const editSize = 8192

// A copier applies a table's changes to one instance's global table.
type copier[K comparable, V, T any] struct {
	table cdc.Table[T]
	feed  topology.TableFeed[K, V]
	apply func(*topology.TableEditor[K, V], T, bool) error
	log   *zap.Logger

	rows    *cdc.ResultReader[T]
	indexes []int // in the table, of each of T's columns; -1 if it has none
	values  replica.Row

	// pending are the steps not yet applied. The first committed of them are whole transactions.
	pending   []step[T]
	committed int
	// torn says that part of a transaction has been applied. Records wait meanwhile.
	torn bool

	current, shown, loaded bool
	unreadable             int
	// failure is the topology's, not the server's, so waiting does not help.
	failure error
}

type step[T any] struct {
	row          T
	added, clear bool
}

func (c *copier[K, V, T]) Load(t *replica.Table, scan func() error) (err error) {
	table := c.table
	table.Types = map[string]string{}
	for _, column := range t.Columns {
		table.Types[column.Name] = column.Type
	}
	if c.rows, err = cdc.NewResultReader(table); err != nil {
		return err
	}
	c.indexes = nil
	for _, column := range c.rows.Columns() {
		if c.indexes = append(c.indexes, t.Index(column.Name)); column.Absent && (column.Required || column.Mapped) {
			return fmt.Errorf("table %v has no column %s; add it, or map it to another", t, column.Name)
		}
	}
	c.values, c.unreadable = make(replica.Row, len(c.indexes)), 0
	c.pending = append(c.pending, step[T]{clear: true})
	return scan()
}

func (c *copier[K, V, T]) Change(change *replica.Change) error {
	if change.Op == replica.Truncated {
		c.pending = append(c.pending, step[T]{clear: true})
	}
	c.add(change.Before, false)
	c.add(change.After, true)
	if len(c.pending)-c.committed < editSize {
		return nil
	}
	c.torn = true
	return c.flush()
}

func (c *copier[K, V, T]) add(row replica.Row, added bool) {
	if row == nil {
		return
	}
	for i, index := range c.indexes {
		if index >= 0 {
			c.values[i] = row[index]
		}
	}
	c.pending = append(c.pending, step[T]{added: added})
	last := len(c.pending) - 1
	if err := c.rows.Read(c.values, &c.pending[last].row); err != nil {
		if c.pending = c.pending[:last]; !added {
			return
		}
		if c.unreadable++; c.unreadable&(c.unreadable-1) == 0 { // ever less often
			c.log.Warn("a row is left out of the global table", zap.Error(err), zap.Int("so_far", c.unreadable))
		}
	}
}

func (c *copier[K, V, T]) Commit(idle bool) error {
	if c.committed = len(c.pending); !idle && !c.torn && c.committed < editSize/8 {
		return nil
	}
	c.torn = false
	return c.flush()
}

func (c *copier[K, V, T]) Current(current bool) error {
	if c.current, c.loaded = current, c.loaded || current; current {
		c.log.Info("the table is current")
	}
	return c.show(current)
}

func (c *copier[K, V, T]) show(current bool) error {
	if c.shown != current && c.failure == nil {
		c.shown, c.failure = current, c.feed.SetCurrent(current)
	}
	return c.failure
}

// flush applies all that is pending.
func (c *copier[K, V, T]) flush() error {
	if c.torn && c.show(false) != nil {
		return c.failure
	}
	if len(c.pending) > 0 && c.failure == nil {
		var refused error
		err := c.feed.Edit(func(edit *topology.TableEditor[K, V]) {
			for i := 0; i < len(c.pending) && refused == nil; i++ {
				if s := &c.pending[i]; s.clear {
					edit.Clear()
				} else {
					refused = c.apply(edit, s.row, s.added)
				}
			}
		})
		c.failure = cmp.Or(err, refused)
	}
	c.pending, c.committed = c.pending[:0], 0
	return c.show(c.current && !c.torn)
}

// interrupt has records wait, and reports whether the table is as the last commit left it.
func (c *copier[K, V, T]) interrupt() (whole bool) {
	whole = !c.torn
	c.current, c.torn, c.pending = false, false, c.pending[:c.committed]
	return c.show(false) == nil && c.flush() == nil && whole
}

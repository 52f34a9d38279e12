package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

const (
	beginSnapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
	firstOffset   = 4
)

// A snapshot is a table exactly as it was at its From position. Each table has its own, so that
// no lock is held while another is waited for, which could deadlock the application.
type snapshot struct {
	*session
	table *Table
	// changed holds, by key, the rows that replace what the transaction sees; nil is deleted.
	changed map[string]Row
}

// openSnapshot describes the table and sets its From. Settled is a position, if one is known,
// before which every transaction is visible.
func (s *session) openSnapshot(t *Table, withParents bool, settled *Position) (*snapshot, error) {
	noTimeLimit := "SET max_execution_time = 0"
	if s.maria {
		noTimeLimit = "SET max_statement_time = 0"
	}
	// The server must not give up while the handler is slow to take rows.
	if err := s.exec(noTimeLimit, "SET net_write_timeout = 3600, lock_wait_timeout = 20", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return nil, err
	}
	snap := &snapshot{session: s, table: t}
	begin := func() error {
		if err := s.exec(beginSnapshot); err != nil {
			return err
		}
		return s.describe(t, withParents)
	}
	if s.maria {
		return snap, snap.pinByStatus(begin)
	}
	locked, refusal := snap.pinByLock(begin)
	if n := sqlkit.ErrorNumber(refusal); locked || n != sqlkit.DatabaseDenied && n != sqlkit.TableDenied && n != sqlkit.LockTimeout {
		return snap, refusal
	}
	return snap, snap.pinByReplay(begin, settled, refusal)
}

// pinByStatus uses MariaDB's own record of a snapshot's position.
func (s *snapshot) pinByStatus(begin func() error) error {
	if err := begin(); err != nil {
		return err
	}
	from := &s.table.From
	err := s.query(func(row Row) error {
		if strings.EqualFold(string(row[0]), "binlog_snapshot_file") {
			from.File = string(row[1])
			return nil
		}
		offset, err := strconv.ParseUint(string(row[1]), 10, 32)
		from.Offset = uint32(offset)
		return err
	}, "SHOW SESSION STATUS WHERE Variable_name IN ('binlog_snapshot_file', 'binlog_snapshot_position')")
	if err != nil {
		return err
	}
	// The table may have been altered between the snapshot and its description.
	end, err := s.logStatus()
	if err != nil {
		return err
	}
	return s.server.walk(s.ctx, s.facts, &cursor{at: &Bookmark{Position: *from}, onRows: ignoreRows, onStatement: s.refuseStatement}, end.Position, nil, nil)
}

// pinByLock keeps writers off the table for a few round trips. The lock needs a connection of its
// own, since starting a transaction releases it. Waiting for it holds up no writer.
func (s *snapshot) pinByLock(begin func() error) (locked bool, err error) {
	var pinned error
	err = s.server.session(s.ctx, func(guard *session) error {
		// If this process freezes, wait_timeout frees the table.
		if err := guard.exec("SET lock_wait_timeout = 2, wait_timeout = 10", "LOCK TABLES "+s.table.quoted()+" READ"); err != nil {
			return err
		}
		locked = true
		if pinned = s.exec("SET lock_wait_timeout = 2"); pinned == nil {
			pinned = begin()
		}
		status, err := guard.logStatus()
		s.table.From = status.Position
		return errors.Join(err, guard.exec("UNLOCK TABLES"))
	})
	return locked, errors.Join(pinned, err)
}

// pinByReplay needs no lock. The snapshot lies somewhere between two positions, so the rows that
// changed between them are taken from the binlog, as they were at the second.
func (s *snapshot) pinByReplay(begin func() error, settled *Position, refusal error) error {
	before, err := s.logStatus()
	if err == nil {
		err = begin()
	}
	if err != nil {
		return err
	}
	t := s.table
	if len(t.Key) == 0 {
		if sqlkit.ErrorNumber(refusal) == sqlkit.LockTimeout {
			return refusal
		}
		return fmt.Errorf("table %v has no primary key, so its snapshot needs a brief lock; run GRANT LOCK TABLES ON %s.* TO %s", t, sqlkit.Quote(t.Database), s.account)
	}
	after, err := s.logStatus()
	if err != nil {
		return err
	}
	t.From = after.Position
	from, err := s.findSettled(before.Position, settled)
	if err != nil {
		return err
	}
	reader, err := newRowReader(t)
	if err != nil {
		return err
	}
	s.changed = map[string]Row{}
	c := &cursor{at: &Bookmark{Position: from}, onStatement: s.refuseStatement}
	c.onRows = func(e *replication.RowsEvent, header *replication.EventHeader) error {
		if err := s.refuseRows(e); err != nil || !s.isTable(e.Table.Schema, e.Table.Table, t.Database, t.Name) {
			return err
		}
		return reader.read(e, header, c.at.Position, s.maria, s.note)
	}
	return s.server.walk(s.ctx, s.facts, c, t.From, s.among([]*Table{t}), nil)
}

// findSettled returns a position from which replay misses no transaction that was still invisible
// when the binlog ended at end. A transaction is logged before it becomes visible, but they become
// visible in order, each keeps a connection waiting until then, and a new file waits for them all.
// Whatever replay could not follow is passed too: a change of definition waits for the table's writers.
func (s *snapshot) findSettled(end Position, settled *Position) (Position, error) {
	if settled.File != end.File {
		*settled = Position{end.File, firstOffset}
	}
	recent, barrier := []Position{*settled}, false
	c := &cursor{at: &Bookmark{Position: *settled}}
	c.onRows = func(e *replication.RowsEvent, _ *replication.EventHeader) error {
		barrier = barrier || s.refuseRows(e) != nil
		return nil
	}
	c.onStatement = func(st *statement, header *replication.EventHeader) error {
		barrier = barrier || s.refuseStatement(st, header) != nil
		return nil
	}
	var passed Position
	err := s.server.walk(s.ctx, s.facts, c, end, s.among([]*Table{s.table}), func() {
		if recent = append(recent, c.at.Position); len(recent) > s.maxConnections+spareThreads {
			recent = recent[1:]
		}
		if barrier {
			passed, barrier = c.at.Position, false
		}
	})
	if *settled = recent[0]; passed.Before(*settled) {
		return *settled, err
	}
	return passed, err
}

// spareThreads allows for those that commit without a connection: events and replication.
const spareThreads = 64

var errUnsettled = errors.New("the table changed without row events while its snapshot began")

func (s *snapshot) refuseStatement(st *statement, _ *replication.EventHeader) error {
	if st.effectOn(s.table.Database, s.table.Name, s.sameName) != noEffect {
		return fmt.Errorf("%w: %v", errUnsettled, s.table)
	}
	return nil
}

func (s *snapshot) refuseRows(e *replication.RowsEvent) error {
	t := s.table
	for _, p := range t.Parents {
		if s.isTable(e.Table.Schema, e.Table.Table, p.Database, p.Name) && p.cascades(e) {
			return fmt.Errorf("%w: %v", errUnsettled, t)
		}
	}
	incomplete := func(skipped []int) bool { return len(skipped) > 0 }
	if s.isTable(e.Table.Schema, e.Table.Table, t.Database, t.Name) && slices.ContainsFunc(e.SkippedColumns, incomplete) {
		return fmt.Errorf("%w: %v", errUnsettled, t)
	}
	return nil
}

func (s *snapshot) note(c *Change) error {
	if c.Before != nil {
		s.changed[string(s.appendKey(nil, c.Before))] = nil
	}
	if c.After != nil {
		row := make(Row, len(c.After))
		for i, value := range c.After {
			row[i] = bytes.Clone(value)
		}
		s.changed[string(s.appendKey(nil, row))] = row
	}
	return nil
}

func (s *snapshot) appendKey(dst []byte, row Row) []byte {
	for _, i := range s.table.Key {
		dst = append(binary.AppendUvarint(dst, uint64(len(row[i]))), row[i]...)
	}
	return dst
}

func (s *snapshot) scan(each func(Row) error) error {
	l, err := newLayout(s.table)
	if err != nil {
		return err
	}
	var selected []string
	for _, f := range l.fields {
		selected = append(selected, f.selected)
	}
	var m image
	var key []byte
	err = s.query(func(values Row) error {
		if err := l.fromSelect(&m, values); err != nil {
			return err
		}
		if len(s.changed) > 0 {
			key = s.appendKey(key[:0], m.row)
			if _, changed := s.changed[string(key)]; changed {
				return nil
			}
		}
		return each(m.row)
	}, "SELECT "+strings.Join(append(selected, "0"), ", ")+" FROM "+s.table.quoted())
	for _, row := range s.changed {
		if row != nil && err == nil {
			err = each(row)
		}
	}
	return err
}

package replica

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"go.uber.org/zap"
)

// A follower passes the binlog to a handler, over one link.
type follower struct {
	*Reader
	ctx     context.Context
	server  facts
	cursor  cursor
	readers map[*Table]*rowReader
	// goal is where the binlog ended when it was last asked.
	goal Position
	// recheck says that the goal must be asked for again.
	recheck bool
	current bool
}

// follow returns nil once it has caught up with a table that needs a new snapshot.
func (r *Reader) follow(ctx context.Context, server facts) error {
	f := &follower{Reader: r, ctx: ctx, server: server, readers: map[*Table]*rowReader{}, recheck: true}
	f.cursor = cursor{at: &r.State.At, onRows: f.takeRows, onStatement: f.takeStatement}
	link, err := r.Server.connect(ctx, server, r.State.At.Position, server.among(r.State.Tables))
	if err != nil {
		return err
	}
	defer link.close()
	ticks := time.NewTicker(silenceLimit / 4)
	defer ticks.Stop()
	ends, stopAsking := r.Server.watchEnd(ctx, server, r.MaxLag)
	defer stopAsking()
	for silentTicks := 0; ; {
		select {
		case event, open := <-link.events:
			if silentTicks = 0; !open {
				return fmt.Errorf("%v: %w", r.Server, link.err)
			}
			if err := f.cursor.take(event); err != nil {
				return err
			}
			// The file's first event shows whether the position still means what it did.
			if f.cursor.open || r.State.At.FileCreated == 0 || event.Header.EventType == replication.ROTATE_EVENT {
				continue
			}
			if reload, err := f.settle(len(link.events) == 0); reload || err != nil {
				return err
			}
		case end := <-ends:
			if err := f.moveGoal(end); err != nil {
				return err
			}
		case <-ticks.C:
			if silentTicks++; silentTicks > 4 && f.current {
				f.recheck = true
				if err := f.setCurrent(false); err != nil {
					return err
				}
			}
		}
	}
}

// among returns a test for the tables and their parents that is safe on another goroutine.
func (f *facts) among(tables []*Table) func(database, table []byte) bool {
	var names [][2]string
	for _, t := range tables {
		names = append(names, [2]string{t.Database, t.Name})
		for _, p := range t.Parents {
			names = append(names, [2]string{p.Database, p.Name})
		}
	}
	return func(database, table []byte) bool {
		return slices.ContainsFunc(names, func(n [2]string) bool { return f.isTable(database, table, n[0], n[1]) })
	}
}

func (f *facts) isTable(loggedDatabase, loggedName []byte, database, name string) bool {
	return f.sameName(string(loggedName), name) && f.sameName(string(loggedDatabase), database)
}

// settle runs between transactions.
func (f *follower) settle(idle bool) (reload bool, err error) {
	if f.recheck {
		if f.goal, err = f.Server.end(f.ctx, f.server); err != nil {
			return false, err
		}
		f.recheck = false
	}
	stale := f.State.stale()
	reached := f.current || !f.State.At.Before(f.goal)
	if err := f.Handler.Commit(idle || reached && !f.current); err != nil {
		return false, err
	}
	return reached && stale, f.setCurrent(reached && !stale)
}

// moveGoal has a follower that missed the last goal catch up with the new one.
func (f *follower) moveGoal(end Position) error {
	behind := f.current && f.State.At.Before(f.goal)
	if f.goal.Before(end) {
		f.goal = end
	}
	if !behind {
		return nil
	}
	f.Server.Log.Warn("the binlog is written faster than it is read; records wait until it has been caught up with",
		zap.Stringers("tables", f.State.Tables), zap.Stringer("at", f.State.At.Position), zap.Stringer("end", end))
	return f.setCurrent(false)
}

func (f *follower) setCurrent(current bool) error {
	if f.current == current {
		return nil
	}
	f.current = current
	return f.Handler.Current(current)
}

func (f *follower) markStale(t *Table, reason string) error {
	if t.Stale != "" {
		return nil
	}
	t.Stale, f.recheck = reason, true
	f.State.Revision++
	return f.setCurrent(false)
}

func (f *follower) takeRows(e *replication.RowsEvent, header *replication.EventHeader) error {
	at := f.State.At.Position
	for _, t := range f.State.Tables {
		if at.Before(t.From) {
			continue
		}
		for _, p := range t.Parents {
			if f.server.isTable(e.Table.Schema, e.Table.Table, p.Database, p.Name) && !f.IgnoreCascades && p.cascades(e) {
				if err := f.markStale(t, "a change to "+p.Database+"."+p.Name+" may have cascaded"); err != nil {
					return err
				}
			}
		}
		if !f.server.isTable(e.Table.Schema, e.Table.Table, t.Database, t.Name) || t.Stale != "" && f.ReloadAltered {
			continue
		}
		reader, err := f.readerOf(t)
		if err == nil {
			err = reader.read(e, header, at, f.server.maria, f.Handler.Change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Parent) cascades(e *replication.RowsEvent) bool {
	if op := opOf(e); op != Updated {
		return op == Deleted && p.OnDelete
	}
	for pair := range slices.Chunk(e.Rows, 2) {
		for _, i := range p.OnUpdate {
			if i >= len(pair[0]) || !reflect.DeepEqual(pair[0][i], pair[1][i]) {
				return true
			}
		}
	}
	return false
}

func (f *follower) readerOf(t *Table) (reader *rowReader, err error) {
	if reader = f.readers[t]; reader != nil && !t.Altered {
		return reader, nil
	}
	if t.Altered {
		if err := f.redefine(t); err != nil {
			return nil, err
		}
	}
	f.readers[t], err = newRowReader(t)
	return f.readers[t], err
}

// redefine takes the table's present definition for that of the rows in hand. That is right
// unless it has changed again since they were written.
func (f *follower) redefine(t *Table) error {
	now := *t
	var end logStatus
	described := f.Server.session(f.ctx, func(s *session) (err error) {
		if err = s.exec("START TRANSACTION READ ONLY"); err == nil {
			err = s.describe(&now, false)
		}
		if !IsOutage(err) {
			var failed error
			if end, failed = s.logStatus(); failed != nil {
				return failed
			}
		}
		return err
	})
	at := f.State.At
	ahead := &cursor{at: &at, onRows: ignoreRows, onStatement: func(s *statement, _ *replication.EventHeader) error {
		if e := s.effectOn(t.Database, t.Name, f.server.sameName); e == altered || e == relinked || e == replaced {
			return lost("table %v was altered before %v and again at %v, and its columns between the two are not known", t, f.State.At.Position, at.Position)
		}
		return nil
	}}
	if err := f.Server.walk(f.ctx, f.server, ahead, end.Position, nil, nil); err != nil {
		return err
	}
	if described == nil {
		t.Columns, t.Key, t.Altered = now.Columns, now.Key, false
		f.State.Revision++
	}
	return described
}

func (f *follower) takeStatement(s *statement, header *replication.EventHeader) error {
	at := f.State.At.Position
	for _, t := range f.State.Tables {
		if at.Before(t.From) {
			continue
		}
		var err error
		switch e := s.effectOn(t.Database, t.Name, f.server.sameName); e {
		case noEffect:
			if slices.ContainsFunc(t.Parents, func(p Parent) bool { return s.effectOn(p.Database, p.Name, f.server.sameName) != noEffect }) {
				err = f.markStale(t, "a table that it refers to has changed")
			}
		case altered, relinked:
			t.Altered = true
			if f.State.Revision++; f.ReloadAltered || e == relinked && !f.IgnoreCascades {
				err = f.markStale(t, "it was altered")
			}
		case truncated:
			err = f.Handler.Change(&Change{Table: t, Op: Truncated, At: at, Time: time.Unix(int64(header.Timestamp), 0)})
		case undone:
			err = f.markStale(t, "a transaction was rolled back after it was logged")
		case replaced:
			err = lost("table %v was dropped, renamed or refilled at %v, which logs no rows", t, at)
		case unlogged:
			err = lost("a statement on table %v at %v was logged without its rows, by a session with its own binlog_format", t, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

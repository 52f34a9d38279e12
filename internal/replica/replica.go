// Package replica reads MySQL or MariaDB tables: a snapshot of each at an exact binlog position,
// and from there on its changes. It serves global tables and capture to Kafka.
//
// A value is MySQL's text in UTF-8, as a session in UTC gets it, and nil is NULL. It has the same
// bytes whether it came from a snapshot or from the binlog.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/mysql"
)

// A Position is a place in the binlog between two transactions.
type Position struct {
	File   string `json:"file"`
	Offset uint32 `json:"offset"`
}

// Before reports whether p is the earlier. A file's number can outgrow its six digits.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// A Bookmark is a position in one server's binlog.
type Bookmark struct {
	Position
	Server string `json:"server"`
	// FileCreated, if known, tells the file from a later one of its name, as a reset makes.
	FileCreated uint32 `json:"file_created,omitempty"`
}

// A State is all that reading needs to resume. It is saved as [Handler.Commit] sees it.
type State struct {
	At     Bookmark
	Tables []*Table
	// Revision grows whenever Tables change.
	Revision int
}

// An Op is what happened to a row, as Debezium's letter.
type Op byte

// The operations.
const (
	Scanned   Op = 'r'
	Inserted  Op = 'c'
	Updated   Op = 'u'
	Deleted   Op = 'd'
	Truncated Op = 't'
)

// A Row has a value for each of its table's columns; one that is not wanted is nil.
type Row = [][]byte

// A Change is valid until the handler returns.
type Change struct {
	Table         *Table
	Op            Op
	Before, After Row
	// At is where the snapshot was taken, or the transaction begins.
	At   Position
	Time time.Time
}

// A Handler takes what is read. Whatever it got since the last Commit is void after an error.
type Handler interface {
	// Load calls scan, which passes the whole table to Change. Those rows replace all earlier ones.
	Load(t *Table, scan func() error) error
	Change(*Change) error
	// Commit follows each snapshot and transaction, other tables' too, and recurs while there
	// are none. Idle says that nothing more is ready to be read.
	Commit(idle bool) error
	// Current says, when it changes, whether the committed changes leave the tables as MySQL has them.
	Current(bool) error
}

// ErrLost is the cause when the binlog cannot give every change. Only a new snapshot helps.
var ErrLost = errors.New("changes cannot be followed")

func lost(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrLost, fmt.Sprintf(format, args...))
}

// A Reader follows the tables of its state.
type Reader struct {
	Server  *Server
	State   *State
	Handler Handler
	// ReloadAltered takes a new snapshot after an ALTER TABLE, which may have changed every row.
	ReloadAltered bool
	// IgnoreCascades leaves out what foreign keys do to the tables.
	IgnoreCascades bool
	// MaxLag, if set, is how often the reader asks where the binlog ends. One that has not got
	// there when it next asks is not current.
	MaxLag time.Duration
}

// Check names every setting, privilege and table that would keep Read from working.
func (r *Reader) Check(ctx context.Context) error {
	return r.Server.session(ctx, func(s *session) error {
		errs := s.check()
		for _, t := range r.State.Tables {
			described := *t
			errs = errors.Join(errs, s.describe(&described, !r.IgnoreCascades))
		}
		return errs
	})
}

// Read runs until the first error. It can then be called again with the last committed state.
func (r *Reader) Read(ctx context.Context) error {
	for reload := false; ; reload = true {
		var server facts
		err := r.Server.session(ctx, func(s *session) error {
			server = s.facts
			return s.check()
		})
		if err != nil {
			return err
		}
		if was := r.State.At.Server; was != "" && was != server.id {
			return lost("the position %v is of server %s, and this is server %s", r.State.At.Position, was, server.id)
		}
		var loadable Position
		for _, t := range r.State.Tables {
			if t.From == (Position{}) || t.Stale != "" && reload {
				if err := r.load(ctx, t, &loadable); err != nil {
					return err
				}
			}
		}
		if err := r.follow(ctx, server); err != nil {
			return err
		}
	}
}

func (r *Reader) load(ctx context.Context, t *Table, settled *Position) error {
	if err := r.Server.snapshots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.Server.snapshots.Release(1)
	start, rows := time.Now(), 0
	r.Server.Log.Info("taking a snapshot", zap.Stringer("table", t), zap.String("reason", cmp.Or(t.Stale, "start")))
	loaded := *t
	err := r.Server.session(ctx, func(s *session) error {
		snapshot, err := s.openSnapshot(&loaded, !r.IgnoreCascades, settled)
		if err != nil {
			return err
		}
		change := Change{Table: &loaded, Op: Scanned, At: loaded.From, Time: start}
		err = r.Handler.Load(&loaded, func() error {
			return snapshot.scan(func(row Row) error {
				change.After, rows = row, rows+1
				return r.Handler.Change(&change)
			})
		})
		if err == nil && r.State.At.Server == "" {
			r.State.At = Bookmark{Position: loaded.From, Server: s.id}
		}
		return err
	})
	if err != nil {
		return err
	}
	loaded.Stale, loaded.Altered = "", false
	*t = loaded
	r.State.Revision++
	r.Server.Log.Info("took a snapshot", zap.Stringer("table", t), zap.Int("rows", rows), zap.Stringer("at", t.From), zap.Duration("took", time.Since(start)))
	return r.Handler.Commit(true)
}

func (s *State) stale() bool {
	return slices.ContainsFunc(s.Tables, func(t *Table) bool { return t.Stale != "" })
}

// IsOutage reports whether an error of Read is worth waiting out.
func IsOutage(err error) bool {
	return mysql.IsOutage(err) || errors.Is(err, errLink) || errors.Is(err, errUnsettled)
}

// A Backoff spaces attempts out, from a tenth of a second to two.
type Backoff struct {
	pause time.Duration
	woke  time.Time
}

// Wait reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool {
	if time.Since(b.woke) > 10*time.Second { // the last attempt worked for a while
		b.pause = 0
	}
	b.pause = min(max(2*b.pause, 100*time.Millisecond), 2*time.Second)
	select {
	case b.woke = <-time.After(b.pause):
		return true
	case <-ctx.Done():
		return false
	}
}

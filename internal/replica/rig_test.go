package replica

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/testenv"
)

// The privileges of a user on a managed server, and the least that will do.
var (
	locking = []string{"SELECT, LOCK TABLES ON @", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*"}
	minimal = []string{"SELECT ON @", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*"}
)

// A rig keeps a copy of the table t. It refuses a change to a row that it does not hold, so
// neither a gap nor a repeat goes unseen.
type rig struct {
	*testing.T
	dsn    string
	db     *sql.DB
	maria  bool
	reader *Reader

	rows      map[string]int
	snapshots int
}

func newRig(t *testing.T, statements ...string) *rig {
	t.Parallel()
	r := &rig{T: t}
	r.dsn, r.db = testenv.MySQL(t)
	r.maria = strings.Contains(testenv.Select(t, r.db, "SELECT VERSION()")[0], "MariaDB")
	r.exec(statements...)
	r.connect(r.dsn)
	return r
}

func (r *rig) exec(statements ...string) {
	r.Helper()
	testenv.Exec(r.T, r.db, statements...)
}

// asAdmin runs statements that need more privileges, on a connection that is not used again.
func (r *rig) asAdmin(statements ...string) {
	r.Helper()
	testenv.Exec(r.T, testenv.MySQLAdmin(r.T), append([]string{"USE " + r.reader.State.Tables[0].Database}, statements...)...)
}

// connect starts again with nothing read.
func (r *rig) connect(dsn string) {
	r.Helper()
	server, err := Open(dsn, zap.NewNop())
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { server.Close() })
	table, _ := server.Table("", "t")
	r.reader = &Reader{Server: server, State: &State{Tables: []*Table{table}}, Handler: r}
}

var errCaughtUp = errors.New("caught up")

func (r *rig) read() error {
	for {
		if err := r.reader.Read(r.Context()); !errors.Is(err, errUnsettled) {
			return err
		}
	}
}

func (r *rig) catchUp() {
	r.Helper()
	if err := r.read(); !errors.Is(err, errCaughtUp) {
		r.Fatal(err)
	}
}

func (r *rig) copied() (rows []string) {
	for _, row := range slices.Sorted(maps.Keys(r.rows)) {
		rows = append(rows, slices.Repeat([]string{row}, r.rows[row])...)
	}
	return rows
}

func (r *rig) wantCopy(snapshots int) {
	r.Helper()
	r.catchUp()
	want := testenv.Select(r.T, r.db, "SELECT * FROM t")
	if slices.Sort(want); !slices.Equal(r.copied(), want) || r.snapshots != snapshots {
		r.Fatalf("after %d snapshots the copy is %.30q; want %d, and %.30q", r.snapshots, r.copied(), snapshots, want)
	}
}

func (r *rig) wantLost(cause string) {
	r.Helper()
	if err := r.read(); !errors.Is(err, ErrLost) || !strings.Contains(err.Error(), cause) {
		r.Fatalf("got %v; want lost changes, with %q", err, cause)
	}
}

func line(row Row) string {
	values := make([]string, len(row))
	for i, value := range row {
		if values[i] = string(value); value == nil {
			values[i] = "NULL"
		}
	}
	return strings.Join(values, "|")
}

func (r *rig) Load(_ *Table, scan func() error) error {
	r.rows, r.snapshots = map[string]int{}, r.snapshots+1
	return scan()
}

func (r *rig) Change(c *Change) error {
	if c.Op == Truncated {
		clear(r.rows)
	}
	if c.Before != nil {
		if r.rows[line(c.Before)]--; r.rows[line(c.Before)] < 0 {
			return fmt.Errorf("%c at %v of the row %q, which the copy does not hold", c.Op, c.At, line(c.Before))
		}
	}
	if c.After != nil {
		r.rows[line(c.After)]++
	}
	return nil
}

func (r *rig) Commit(bool) error { return nil }

func (r *rig) Current(current bool) error {
	if current {
		return errCaughtUp
	}
	return nil
}

// churn changes the table from several connections until stop is called.
func (r *rig) churn(statement func(writer, n int) string) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	const writers = 3
	results := make(chan error, writers)
	for writer := range writers {
		go func() {
			var err error
			for n := 0; err == nil && ctx.Err() == nil && n < 20_000; n++ {
				_, err = r.db.ExecContext(r.Context(), statement(writer, n))
			}
			results <- err
		}()
	}
	return func() {
		cancel()
		for range writers {
			if err := <-results; err != nil {
				r.Errorf("a writer failed: %v", err)
			}
		}
	}
}

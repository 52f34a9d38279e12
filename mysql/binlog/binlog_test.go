package binlog_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql/binlog"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

type ship struct {
	ID   int64
	Flag int64  `cdc:"flag,required"`
	Name string `cdc:"name"`
}

var (
	ships     = cdc.Table[ship]{Name: "ships"}
	questions = topology.NewTopic("questions", codec.String, codec.Int64)
	answers   = topology.NewTopic("answers", codec.String, codec.String)
)

const createShips = "CREATE TABLE ships (id INT PRIMARY KEY, flag INT, name VARCHAR(20))"

func byID(s ship) (int64, bool)   { return s.ID, true }
func byFlag(s ship) (int64, bool) { return s.Flag, s.Flag != 0 }

// A harbour asks a global table for the keys 1 to 5.
type harbour struct {
	*testing.T
	*topologytest.Cluster
	db       *sql.DB
	logs     *observer.ObservedLogs
	answered int
}

func newHarbour[V any](
	t *testing.T, dsn string, db *sql.DB, key func(ship) (int64, bool),
	source func(*binlog.Server, cdc.Table[ship], func(ship) (int64, bool)) topology.TableSource[int64, V],
) *harbour {
	core, logs := observer.New(zap.InfoLevel)
	server, err := binlog.Open(dsn, zap.New(core))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return &harbour{t, topologytest.New(t, func(b *topology.Builder) {
		table := topology.NewGlobalTable(b, "ships", source(server, ships, key))
		joined := processors.LeftJoinGlobal(topology.Read(b, questions), table, func(n int64) int64 { return n })
		joined.Map(func(_ string, j processors.Joined[int64, V]) string {
			if !j.Matched {
				return "-"
			}
			return fmt.Sprint(j.Right)
		}).To(answers)
	}, topologytest.Options{}), db, logs, 0}
}

func (h *harbour) exec(statements ...string) {
	h.Helper()
	testenv.Exec(h.T, h.db, statements...)
}

func (h *harbour) ask() { h.Send(questions, "", 1, 2, 3, 4, 5) }

func (h *harbour) answer() string {
	h.Helper()
	var got []string
	testenv.Await(h.T, "an answer", func() bool {
		h.Cluster.Run()
		got = h.Values(answers)[h.answered:]
		return len(got) == 5
	})
	h.answered += len(got)
	return strings.Join(got, " ")
}

// becomes asks until the answer is want. Any before that must be was.
func (h *harbour) becomes(was, want string) string {
	h.Helper()
	testenv.Await(h.T, want, func() bool {
		h.ask()
		got := h.answer()
		if got != want && got != was {
			h.Fatalf("got %s; want %s, or still %s", got, want, was)
		}
		return got == want
	})
	return want
}

func (h *harbour) awaitLog(message string) {
	h.Helper()
	testenv.Await(h.T, message, func() bool {
		h.Cluster.Run()
		return slices.ContainsFunc(h.logs.TakeAll(), func(e observer.LoggedEntry) bool { return strings.Contains(e.Message, message) })
	})
}

func TestRowsFollowChangesToTheTableAndItsDefinition(t *testing.T) {
	t.Parallel()
	dsn, db := testenv.MySQL(t)
	testenv.Exec(t, db, createShips, "INSERT INTO ships VALUES (1, 7, 'a'), (2, NULL, 'a flag is needed')")
	h := newHarbour(t, dsn, db, byID, binlog.Rows)
	was := h.becomes("", "{1 7 a} - - - -")
	h.awaitLog("a row is left out")
	for _, step := range [][]string{
		{"{1 7 a} {2 8 b} - - -", "UPDATE ships SET flag = 8, name = 'b' WHERE id = 2"},
		{"- {2 8 b} {3 7 a} - -", "UPDATE ships SET id = 3 WHERE id = 1"},
		{"- {2 8 } {3 7 } - -", "ALTER TABLE ships DROP name, MODIFY id INT AFTER flag"},
		{"- - - {4 1 n} -", strings.Replace(createShips, "ships", "next", 1), "INSERT INTO next VALUES (4, 1, 'n')", "RENAME TABLE ships TO old, next TO ships"},
		{"- - - - -", "TRUNCATE ships"},
		{"- - - - {5 1 z}", "DROP TABLE ships", "INSERT INTO old VALUES (1, 5)", "CREATE TABLE ships (PRIMARY KEY (id)) SELECT id, flag, 'z' AS name FROM old WHERE id = 5"},
	} {
		h.exec(step[1:]...)
		was = h.becomes(was, step[0])
	}
}

func TestCountsKeepAKeyUntilItsLastRowGoesAndShowWholeTransactions(t *testing.T) {
	t.Parallel()
	dsn, db := testenv.MySQL(t)
	testenv.Exec(t, db, "CREATE TABLE ships (flag INT)", "INSERT INTO ships VALUES (1), (1), (2), (0)")
	h := newHarbour(t, dsn, db, byFlag, binlog.Counts)
	was := h.becomes("", "2 1 - - -")
	h.exec("BEGIN", "DELETE FROM ships WHERE flag = 1 LIMIT 1", "UPDATE ships SET flag = 3 WHERE flag = 2", "COMMIT")
	was = h.becomes(was, "1 - 1 - -")
	h.exec(append(append([]string{"BEGIN"}, slices.Repeat([]string{"INSERT INTO ships SELECT flag FROM ships"}, 14)...), "COMMIT")...)
	h.becomes(was, "16384 - 16384 - -")
}

func TestRecordsWaitThroughAnOutageAndAGapTakesANewSnapshot(t *testing.T) {
	t.Parallel()
	dsn, admin := testenv.PrivateMySQL(t)
	dsn, proxy := testenv.ProxyMySQL(t, dsn)
	testenv.Exec(t, admin, createShips, "INSERT INTO ships VALUES (1, 1, ''), (2, 2, ''), (3, 3, '')")
	h := newHarbour(t, dsn, admin, byFlag, binlog.Counts)
	h.becomes("", "1 1 1 - -")
	for id, want := range []string{"- 1 1 - -", "- - 1 - -"} {
		h.logs.TakeAll()
		proxy.Cut()
		h.awaitLog("records wait")
		if h.exec(fmt.Sprint("DELETE FROM ships WHERE id = ", id+1)); id == 1 {
			testenv.PurgeBinlogs(t, admin)
		}
		h.ask()
		proxy.Restore()
		if got, snapshots := h.answer(), h.logs.FilterMessage("took a snapshot").Len(); got != want || snapshots != id {
			t.Errorf("got %s after %d snapshots; want %s after %d", got, snapshots, want, id)
		}
	}
}

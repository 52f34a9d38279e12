package mysql_test

import (
	"database/sql"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A visit has no key, so a row that is written twice shows.
type visit struct {
	N    int    `json:"n"`
	Page string `json:"page"`
}

const visitColumns, badPage = "n INT, page VARCHAR(4)", "too long"

var (
	visits     = cdc.Table[visit]{Name: "visits"}
	visitTopic = topology.NewTopic("visits", codec.String, codec.JSON[visit]())
)

func visitSink(t *testing.T, dsn string) *mysql.Sink[string, visit] {
	t.Helper()
	return must(mysql.NewSink[string](open(t, dsn), visits, mysql.CreateIfAbsent(visitColumns)))
}

// batchOf numbers its rows from the offset first.
func batchOf[T any](first int, rows ...T) topology.Batch[string, T] {
	batch := topology.Batch[string, T]{Incarnation: "one", Sink: "sink", Topic: "topic"}
	for i, row := range rows {
		batch.Records = append(batch.Records, topology.Record[string, T]{Value: row})
		batch.Records[i].Origin.Offset = int64(first + i)
	}
	return batch
}

// visitsFrom has one visit for each page, whose N is its offset.
func visitsFrom(first int, pages ...string) topology.Batch[string, visit] {
	var rows []visit
	for i, page := range pages {
		rows = append(rows, visit{first + i, page})
	}
	return batchOf(first, rows...)
}

func wantRefused[T any](t *testing.T, sink topology.Sink[string, T], batch topology.Batch[string, T], offsets ...int64) {
	t.Helper()
	refused, err := sink.Write(t.Context(), batch)
	if err != nil || !slices.Equal(slices.Sorted(maps.Keys(refused)), offsets) {
		t.Errorf("refused %v, %v; want the offsets %v", refused, err, offsets)
	}
}

func selected(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	var text sql.NullString
	if err := db.QueryRowContext(t.Context(), query).Scan(&text); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return text.String
}

func wantVisits(t *testing.T, db *sql.DB, want string) {
	t.Helper()
	if got := selected(t, db, "SELECT GROUP_CONCAT(n ORDER BY n) FROM visits"); got != want {
		t.Errorf("the table holds %s; want %s", got, want)
	}
}

func TestReplayWritesNothingTwiceAndRepeatsItsRefusals(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	stale := visitSink(t, dsn)
	wantRefused(t, stale, visitsFrom(0, "a", badPage, "c", badPage), 1, 3)
	wantRefused(t, visitSink(t, dsn), visitsFrom(1, badPage, "c", badPage, "e", badPage), 1, 3, 5)
	exec(t, server, "ALTER TABLE visits MODIFY page TEXT")
	wantRefused(t, stale, visitsFrom(0, "a", badPage, "c", badPage, "e", badPage), 1, 3, 5)
	wantVisits(t, server, "0,2,4")
}

func TestRowsThatStoppedTheServiceAreWrittenOnceTheTableIsMended(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	batch := visitsFrom(0, badPage, "b", badPage, badPage)
	wantRefused(t, visitSink(t, dsn), batch, 0, 2, 3)
	exec(t, server, "ALTER TABLE visits MODIFY page TEXT", "UPDATE millrace_sink_refusals SET refused_at = refused_at - INTERVAL 1 HOUR")
	for range 2 {
		wantRefused(t, visitSink(t, dsn), batch, 0)
	}
	wantVisits(t, server, "1,2,3")
}

func TestAFreshSinkPrunesOnlyTheRefusalsThatCannotComeAgain(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	wantKept := func(want string) {
		t.Helper()
		if got := selected(t, server, "SELECT GROUP_CONCAT(topic_partition, ':', topic_offset ORDER BY topic_partition, topic_offset) FROM millrace_sink_refusals"); got != want {
			t.Errorf("the refusals are %s; want %s", got, want)
		}
	}
	stale, other := visitSink(t, dsn), batchOf(0, visit{Page: badPage}, visit{N: 9})
	other.Partition = 1
	wantRefused(t, stale, other, 0)
	wantRefused(t, stale, visitsFrom(0, badPage, "b", badPage), 0, 2)
	wantRefused(t, stale, visitsFrom(3, "d", badPage), 4)
	wantKept("0:0,0:2,0:4,1:0") // no dead letter is known to be committed

	exec(t, server, "INSERT INTO millrace_sink_refusals WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 150) "+
		"SELECT 'one', 'sink', 'topic', 0, -1000 * a.i - b.i, '', NOW() FROM n a, n b") // more than one statement drops
	resumed := visitSink(t, dsn)
	wantRefused(t, resumed, visitsFrom(2, badPage), 2)
	wantRefused(t, resumed, visitsFrom(3, "d", badPage), 4)
	wantKept("0:2,0:4,1:0")

	wantRefused(t, visitSink(t, dsn), visitsFrom(5, badPage), 5)
	wantKept("0:4,0:5,1:0") // no row follows these, so only they keep a stale writer from writing theirs
	exec(t, server, "ALTER TABLE visits MODIFY page TEXT")
	wantRefused(t, stale, visitsFrom(0, badPage, "b", badPage, "d", badPage), 4)
	wantVisits(t, server, "1,3,9")
}

func TestAnOutageAtAnyStatementRefusesNoRow(t *testing.T) {
	t.Parallel()
	dsn, server := testenv.MySQL(t)
	dsn = testenv.MySQLUser(t, dsn, "ALL ON @")
	admin := testenv.MySQLAdmin(t)
	user, _, _ := strings.Cut(dsn, ":")
	allow := func(queries int) {
		exec(t, admin, fmt.Sprint("ALTER USER ", user, " WITH MAX_QUERIES_PER_HOUR ", queries))
	}
	n := 0
	for failed := true; failed; n++ {
		db := must(mysql.Open(dsn)) // a limit holds only for new connections
		sink := must(mysql.NewSink[string](db, visits, mysql.CreateIfAbsent(visitColumns)))
		allow(n + 1)
		_, err := sink.Write(t.Context(), visitsFrom(n, "a"))
		if failed = err != nil; failed && !mysql.IsOutage(err) {
			t.Fatal(err)
		}
		allow(0) // which is no limit
		wantRefused(t, sink, visitsFrom(n, "a"))
		db.Close()
	}
	if got := selected(t, server, "SELECT COUNT(*) FROM visits"); n < 10 || got != fmt.Sprint(n) {
		t.Errorf("%s rows after %d outages; want one for each, and an outage for each statement", got, n)
	}
}

func TestEachFeedHasItsOwnPosition(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	sink := visitSink(t, dsn)
	var writers sync.WaitGroup
	for n, feed := range []topology.Feed{{}, {Incarnation: "a"}, {Incarnation: "A"}, {Sink: "a"}, {Topic: "a"}, {Partition: 1}} {
		batch := batchOf(0, visit{N: n})
		batch.Feed = feed
		for range 3 {
			writers.Go(func() { wantRefused(t, sink, batch) })
		}
	}
	writers.Wait()
	wantVisits(t, server, "0,1,2,3,4,5")
}

type cell[V any] struct {
	V V `cdc:"v"`
}

func wantUnfit[V any](t *testing.T, sqlType string, good V, bad ...V) {
	t.Helper()
	dsn, server := testenv.MySQL(t)
	sink := must(mysql.NewSink[string](open(t, dsn+"?sql_mode=''"), cdc.Table[cell[V]]{Name: "t"}, mysql.CreateIfAbsent("v "+sqlType)))
	rows, offsets := []cell[V]{{good}}, []int64(nil)
	for i, v := range bad {
		rows, offsets = append(rows, cell[V]{v}), append(offsets, int64(i+1))
	}
	wantRefused(t, sink, batchOf(0, rows...), offsets...)
	if got := selected(t, server, "SELECT COUNT(*) FROM t"); got != "1" {
		t.Errorf("%s: %s rows were written; want 1", sqlType, got)
	}
}

func TestValuesThatDoNotFitAreRefusedNotCoerced(t *testing.T) {
	t.Parallel()
	wantUnfit(t, "VARCHAR(3) CHARSET latin1", "abé", "abcd", "北", "\xff")
	wantUnfit(t, "TINYINT", "12.0", "128", "x", "", "12x", "1.5", "15e-1")
	wantUnfit(t, "INT CHECK (v > 0)", 2, 0, 1.5, math.NaN(), math.Inf(1))
	wantUnfit(t, "DECIMAL(4,2)", decimal.New(1500, 3), decimal.New(1005, 3), decimal.New(100, 0))
	wantUnfit(t, "INT NOT NULL UNIQUE", new(1), nil, new(1))
	wantUnfit(t, "ENUM('a')", "a", "b")
	wantUnfit(t, "DATETIME", "2020-02-29", "2021-02-29", "soon")
	wantUnfit(t, "JSON", "{}", "{")
}

func TestWrittenRowsReadBackTheSame(t *testing.T) {
	type row struct {
		ID      cdc.ID `cdc:"id,key"`
		Text    string
		Bytes   []byte
		Money   cdc.Null[decimal.Decimal]
		Ratio   *float64
		Flag    bool
		Wall    time.Time
		Instant cdc.DateTime
	}
	const name, column = "a`b?; DROP TABLE x", "c`?) -- '"
	zone := must(time.LoadLocation("Asia/Shanghai"))
	table := cdc.Table[row]{Name: name, Columns: map[string]string{"Text": column}, Zone: zone}
	dsn, server := testenv.MySQL(t)
	exec(t, server, "CREATE TABLE `a``b?; DROP TABLE x` (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, `c``?) -- '` TEXT, bytes BLOB, "+
		"money DECIMAL(30,2), ratio DOUBLE, flag BOOL, wall DATETIME(6), instant TIMESTAMP(6) NULL)")
	when := time.Date(2020, 6, 29, 19, 42, 0, 5000, zone)
	rows := []row{
		{cdc.UintID(math.MaxUint64), `\'); DROP TABLE x; -- ? 𠮷` + "\x00", []byte{0xff, '\'', 0}, cdc.NotNull(decimal.New(math.MaxInt64, 2)), new(0.1), true, when, cdc.NewDateTime(when)},
		{},
	}
	db := open(t, dsn)
	sink := must(mysql.NewSink[string](db, table, mysql.Upsert()))
	wantRefused(t, sink, batchOf(0, row{Text: "replaced"}, row{ID: rows[0].ID}))
	wantRefused(t, sink, batchOf(2, rows...))
	found := must(must(mysql.Lookup(db, table, func(r row) cdc.ID { return r.ID }))(t.Context(), []cdc.ID{rows[0].ID, {}}))
	for _, want := range rows {
		if got := found[want.ID]; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v; want %+v", got, want)
		}
	}
}

func TestLargeBatchesAreSplitAndHugeRowsRefused(t *testing.T) {
	t.Parallel()
	dsn, server := testenv.MySQL(t)
	sink := must(mysql.NewSink[string](open(t, dsn), visits, mysql.CreateIfAbsent("n INT, page LONGTEXT")))
	var limit int
	must(fmt.Sscan(selected(t, server, "SELECT @@max_allowed_packet"), &limit))
	large := strings.Repeat("'", 900_000)
	wantRefused(t, sink, visitsFrom(0, large, large, large, strings.Repeat("x", limit), large, large), 3)
	wantVisits(t, server, "0,1,2,4,5")
}

func TestUnsuitableTablesStopTheService(t *testing.T) {
	type keyedVisit struct {
		N    int `cdc:"n,key"`
		Page string
	}
	for definition, want := range map[string]string{
		"(n INT PRIMARY KEY, page TEXT) ENGINE = MyISAM": "ENGINE = InnoDB",
		"(n INT PRIMARY KEY)":                            "no column Page",
		"(n INT, page CHAR(1), UNIQUE (n, page))":        "unique index on (n)",
	} {
		dsn, server := testenv.MySQL(t)
		exec(t, server, "CREATE TABLE t "+definition)
		sink := must(mysql.NewSink[string](open(t, dsn), cdc.Table[keyedVisit]{Name: "t"}, mysql.Upsert()))
		if _, err := sink.Write(t.Context(), batchOf(0, keyedVisit{})); !topology.Stops(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want a stop that says %q", definition, err, want)
		}
	}
}

func TestSinkIsExactlyOnceThroughCrashesAndAnOutage(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		dsn, server := testenv.MySQL(t)
		proxied, proxy := testenv.ProxyMySQL(t, dsn)
		sink := visitSink(t, proxied)
		c := topologytest.New(t, func(b *topology.Builder) { processors.WriteTo(b, visitTopic, "rows", sink) },
			topologytest.Options{Seed: seed + 1, InputPartitions: map[string]int{"visits": 3}})
		var good, bad, dead []string
		for n := range 90 {
			if v := (visit{n, "/"}); n%7 > 0 {
				c.SendTo(visitTopic, n%3, "", v)
				good = append(good, fmt.Sprint(n))
			} else {
				bad = append(bad, fmt.Sprintf(`{"n": %2d, "page": %q, "more": 1}`, n, badPage))
				c.SendBytes("visits", n%3, nil, []byte(bad[len(bad)-1]))
			}
			switch n {
			case 30:
				proxy.Cut()
			case 50:
				proxy.Restore()
			}
			if n%5 == 0 {
				c.Advance(200 * time.Millisecond)
			}
		}
		c.Drain()
		wantVisits(t, server, strings.Join(good, ","))
		for _, letter := range c.DeadLetters() {
			if dead = append(dead, letter.Value); !strings.Contains(letter.Headers["cause"], "Data too long for column 'page'") {
				t.Errorf("a dead letter has the headers %v", letter.Headers)
			}
		}
		if slices.Sort(dead); !slices.Equal(dead, bad) {
			t.Errorf("seed %d: the dead letters are %q; want %q", seed, dead, bad)
		}
	}
}

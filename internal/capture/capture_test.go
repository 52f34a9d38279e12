package capture_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
)

const createT = "CREATE TABLE t (id INT PRIMARY KEY, n INT)"

func TestEachChangeIsWrittenOnceThroughKillsAndOutages(t *testing.T) {
	s := newSite(t, testenv.MySQL, createT, "INSERT INTO t SELECT n, 0 FROM "+thousands(40))
	var proxy *testenv.Proxy
	s.dsn, proxy = testenv.ProxyMySQL(t, s.dsn)
	writing, stop := context.WithCancel(t.Context())
	defer stop()
	written := make(chan error)
	go func() {
		var err error
		for n := 0; err == nil && writing.Err() == nil && n < 10_000; n++ {
			_, err = s.db.ExecContext(t.Context(), fmt.Sprintf([]string{
				"UPDATE t SET n = n + 1 WHERE id BETWEEN %d AND %[1]d + 20", "DELETE FROM t WHERE id = %d",
				"INSERT INTO t VALUES (-%d, 0)", "UPDATE t SET id = id + 100000 WHERE id = %d",
			}[n%4], 3*n))
		}
		written <- err
	}()
	for _, moment := range []string{"taking a snapshot", "taking a snapshot", "took a snapshot", "caught up"} {
		p := s.start("t", "--partitions", "3")
		testenv.Await(t, moment, func() bool { return strings.Contains(p.Stderr(), moment) || strings.Contains(p.Stderr(), "caught up") })
		p.Signal(syscall.SIGKILL)
		p.Wait(patience)
	}
	p := s.awaitLog(s.start("t"), "caught up")
	proxy.Cut()
	s.awaitLog(p, "waiting for MySQL")
	stop()
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	proxy.Restore()
	testenv.Await(t, "the end of the outage", func() bool { return strings.Count(p.Stderr(), "caught up") > 1 })
	s.stop(p)
	s.catchUp("t")
	s.wantCopy("t")
}

func TestAFrozenCopyIsFenced(t *testing.T) {
	s := newSite(t, testenv.MySQL, createT)
	frozen := s.awaitLog(s.start("t"), "caught up")
	frozen.Signal(syscall.SIGSTOP)
	s.exec("INSERT INTO t VALUES (1, 1)")
	second := s.awaitLog(s.start("t"), "caught up")
	frozen.Signal(syscall.SIGCONT)
	s.exits(frozen, 1, "this copy is fenced")

	s.exits(s.start("t=another-topic"), 1, "give a second capture its own --name")
	s.exec("UPDATE t SET n = 2")
	testenv.Await(t, "the update", func() bool { return len(s.history("t")) > 1 })
	s.stop(second)
	s.wantHistory(`c null {"id":1,"n":1}`, `u {"id":1,"n":1} {"id":1,"n":2}`)
}

func TestTruncationAndCascadesLeaveTheTopicEqualToTheTable(t *testing.T) {
	s := newSite(t, testenv.MySQL, createT, "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)",
		"CREATE TABLE child (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES t (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE keyless (id INT, n INT, FOREIGN KEY (n) REFERENCES t (id) ON DELETE CASCADE)",
		"INSERT INTO child VALUES (1, 1), (2, 1), (3, 2), (4, 3)", "INSERT INTO keyless VALUES (0, 1), (0, 1), (0, 3), (0, 3)")
	args := []string{"t", "child", "keyless", "--partitions", "2"}
	s.catchUp(args[:1]...) // the others are added to a capture that has begun
	for _, statements := range [][]string{
		{"DELETE FROM keyless WHERE n = 3 LIMIT 1"},
		{"DELETE FROM t WHERE id = 1", "UPDATE t SET id = 5 WHERE id = 2"},
		{"TRUNCATE child", "INSERT INTO child VALUES (4, 5), (6, 3)", "DELETE FROM t WHERE id = 3"},
	} {
		s.exec(statements...)
		s.catchUp(args...)
		for _, table := range args[:3] {
			s.wantCopy(table)
		}
	}
}

func TestColumnsThatChangeWhileStoppedAreReadRightlyOrStopIt(t *testing.T) {
	s := newSite(t, testenv.MySQL, createT)
	s.catchUp("t")
	s.exec("INSERT INTO t VALUES (1, 10)", "ALTER TABLE t MODIFY n INT FIRST, ADD c INT", "INSERT INTO t (id, n) VALUES (2, 20)")
	s.catchUp("t")
	s.exec("ALTER TABLE t DROP c", "DELETE FROM t WHERE id = 2", "ALTER TABLE t MODIFY id INT FIRST")
	s.exits(s.start("t"), 1, "--resnapshot")
	s.catchUp("t", "--resnapshot")
	s.wantHistory(`c null {"id":1,"n":10}`, `c null {"n":20,"id":2,"c":null}`, `d {"n":20,"id":2,"c":null} null`)
}

func TestThePositionAdvancesThroughRotationsAndAGapStopsIt(t *testing.T) {
	s := newSite(t, testenv.PrivateMySQL, createT, "CREATE TABLE other (n INT)", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
	p := s.awaitLog(s.start("t"), "caught up")
	s.exec("INSERT INTO other VALUES (1)", "FLUSH BINARY LOGS", "INSERT INTO other VALUES (2)")
	testenv.PurgeBinlogs(t, s.db)
	file, _, _ := strings.Cut(testenv.Select(t, s.db, "SHOW BINARY LOGS")[0], "|")
	testenv.Await(t, "a position in "+file, func() bool {
		records := s.read("capture-position")
		return strings.Contains(string(records[len(records)-1].Value), file)
	})
	s.stop(p)
	s.catchUp("t")

	s.exec("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 2")
	testenv.PurgeBinlogs(t, s.db)
	s.exits(s.start("t"), 1, "start once with --resnapshot")
	s.catchUp("t", "--resnapshot")
	s.wantHistory(`r null {"id":1,"n":0}`, `r null {"id":2,"n":0}`, `r null {"id":3,"n":0}`, `u {"id":2,"n":0} {"id":2,"n":1}`, `d {"id":1,"n":0} null`)
}

func TestValuesNeedNoSchemaAndALargeRowIsNamed(t *testing.T) {
	s := newSite(t, testenv.MySQL,
		"CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, `\"m` DECIMAL(9,2), d DATETIME, s TIMESTAMP(1) NULL, b BIT(9), x LONGBLOB, w TEXT)",
		"SET time_zone = '+08:00'", `INSERT INTO t VALUES (~0, 0.1, '2020-06-29 19:42:00', '2020-06-29 19:42:00.5', 257, x'ff', '"北\n')`)
	s.catchUp("t")
	s.wantHistory(`r null {"id":18446744073709551615,"\"m":"0.10","d":"2020-06-29 19:42:00","s":"2020-06-29T11:42:00.5Z","b":257,"x":"/w==","w":"\"北\n"}`)
	s.exec("INSERT INTO t (id, x) VALUES (7, REPEAT('x', 2000000))")
	s.exits(s.start("t"), 1, `raise --max-record-bytes and the topic's max.message.bytes: writing key {"id":7}`)
}

func TestOrderjoinOnCapturedStatementsEqualsMySQLsSum(t *testing.T) {
	s := newSite(t, testenv.MySQL)
	if err := shoptest.Generate(shoptest.Hostile(1, 2000)).Load(t.Context(), s.db); err != nil {
		t.Fatal(err)
	}
	p := s.awaitLog(s.start("ordermain", "orderdetail", "--partitions", "2"), "caught up")
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 60 {
		s.exec(fmt.Sprintf([]string{
			"UPDATE ordermain SET status = 1 - LEAST(status, 1) WHERE oid %% 41 = %d",
			"UPDATE orderdetail SET amount = amount + 1, money = money / 2 WHERE id %% 41 = %d",
			"UPDATE orderdetail SET order_id = order_id - 1, category_id = 3 WHERE id %% 97 = %d",
			"DELETE FROM orderdetail WHERE id %% 197 = %d",
			"DELETE FROM ordermain WHERE oid %% 197 = %d",
			"UPDATE IGNORE orderdetail SET id = -id WHERE id %% 97 = %d",
			"INSERT IGNORE INTO orderdetail (id, order_id, category_id, money, amount, create_time) SELECT oid + 500000, oid, 2, 19.99, 2, NOW() FROM ordermain WHERE oid %% 41 = %d",
		}[n%7], random.IntN(41)))
		if n == 30 {
			p.Signal(syscall.SIGKILL)
			p = s.start("ordermain", "orderdetail")
		}
	}
	s.stop(s.awaitLog(p, "caught up"))
	s.catchUp("ordermain", "orderdetail")

	s.exits(testenv.Start(t, testenv.Build(t, "../../services/orderjoin"), "run", "--drain", "--brokers", strings.Join(s.brokers, ","), "--namespace", s.namespace,
		"--mysql", s.dsn, "--paid-status", "1", "--backfill", "off", "--state-dir", t.TempDir(), "--partitions", "2", "--http", "off"), 0, " 0 dead letters")
	got := map[string]string{}
	for _, r := range s.read("orderjoin.revenue") {
		var total struct{ Revenue string }
		if err := json.Unmarshal(r.Value, &total); err != nil {
			t.Fatal(err)
		}
		got[string(r.Key)] = total.Revenue
	}
	maps.DeleteFunc(got, func(_, revenue string) bool { return strings.Trim(revenue, "0.") == "" })
	if want, err := shoptest.QueryRevenue(t.Context(), s.db, 1); err != nil || len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("revenue is %v; want %v (%v)", got, want, err)
	}
}

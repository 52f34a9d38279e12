package main

import (
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/internal/servicetest"
	"github.com/millrace-go/millrace/internal/testenv"
)

// patience is how long a test waits for something that must happen.
const patience = 3 * time.Minute

// A port is a namespace on real Kafka and a database on real MySQL.
type port struct {
	testing.TB
	*servicetest.Site
	db                    *sql.DB
	dsn, binary, stateDir string
}

func newPort(t testing.TB) *port {
	p := &port{TB: t, Site: servicetest.NewSite(t, positionInput), stateDir: t.TempDir()}
	p.dsn, p.db = testenv.MySQL(t)
	p.binary = testenv.Build(t, ".")
	p.exec("CREATE TABLE vessel_info_main (id INT PRIMARY KEY, name VARCHAR(20), mmsi VARCHAR(12))")
	return p
}

func (p *port) exec(statement string) {
	p.Helper()
	if _, err := p.db.ExecContext(p.Context(), statement); err != nil {
		p.Fatal(err)
	}
}

// selected is "" while the table does not exist.
func (p *port) selected(query string) string {
	var text sql.NullString
	if err := p.db.QueryRowContext(p.Context(), query).Scan(&text); err != nil && !strings.Contains(err.Error(), "doesn't exist") {
		p.Fatal(err)
	}
	return text.String
}

func (p *port) start(flags ...string) *testenv.Process {
	return testenv.Start(p.TB, p.binary, append([]string{
		"run", "--brokers", strings.Join(testenv.Kafka(p.TB), ","), "--namespace", p.Namespace, "--mysql", p.dsn,
		"--state-dir", p.stateDir, "--session-timeout", "6s", "--partitions", "2", "--http", "off",
	}, flags...)...)
}

func (p *port) await(process *testenv.Process, what string, done func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		select {
		case <-process.Exited():
			p.Fatalf("the service exited before %s", what)
		default:
		}
		if time.Now().After(deadline) {
			p.Fatalf("still waiting for %s", what)
		}
	}
}

func (p *port) awaitLog(process *testenv.Process, text string) {
	p.Helper()
	p.await(process, "the log line "+text, func() bool { return strings.Contains(process.Stderr(), text) })
}

func (p *port) exits(process *testenv.Process, code int) {
	p.Helper()
	if got := process.Wait(patience); got != code {
		p.Fatalf("exit code %d; want %d", got, code)
	}
}

// throttle has MySQL's answers arrive at a few megabytes a second.
func (p *port) throttle() {
	config, _ := driver.ParseDSN(p.dsn)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { listener.Close() })
	target := config.Addr
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client) // an error ends the link, as EOF does
			server.Close()
		}()
		for ; err == nil; time.Sleep(2 * time.Millisecond) {
			_, err = io.CopyN(client, server, 8<<10)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	config.Addr = listener.Addr().String()
	p.dsn = config.FormatDSN()
}

func TestEveryPositionMeetsTheWholeListAndIsOneRowThroughKills(t *testing.T) {
	t.Parallel()
	vessels, positions := 100_000, 10_000
	if os.Getenv("MILLRACE_TEST_FULL_SIZE") != "" {
		vessels, positions = 10*vessels, 10*positions
	}
	p := newPort(t)
	// Even numbers are listed, in the order of the table's key.
	p.exec(fmt.Sprintf(`INSERT INTO vessel_info_main WITH RECURSIVE k (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM k WHERE n < 999)
		SELECT a.n * 1000 + b.n, 'a ship', 2 * (a.n * 1000 + b.n) FROM k a, k b WHERE a.n < %d`, vessels/1000))
	p.throttle()

	// The first position is of the last vessel to load. Each comes twice, and is two rows.
	var input strings.Builder
	want := map[string]int{}
	for i := range positions {
		ship := 2*(vessels-1) - i/2*7
		fmt.Fprintf(&input, `{"mmsi":"%09d","lon":%d.5,"time":"t%d"}`+"\n", ship, i/2%180, i/2)
		if ship%2 == 0 {
			want[fmt.Sprintf("%09d %d.5 t%d", ship, i/2%180, i/2)]++
		}
	}
	p.Send(input.String())

	written := func() string { return strings.TrimLeft(p.selected("SELECT COUNT(*) FROM ais_position"), "0") }
	kill := func(process *testenv.Process) {
		process.Signal(syscall.SIGKILL)
		process.Wait(patience)
		t.Logf("killed with %q rows written", written())
	}
	for _, moment := range []string{"taking a snapshot", "the table is current"} {
		process := p.start()
		p.awaitLog(process, moment)
		kill(process)
	}
	for range 2 {
		process, before := p.start(), written()
		p.await(process, "more rows", func() bool { now := written(); return now != before || now == fmt.Sprint(positions/2) })
		kill(process)
	}
	p.exits(p.start("--drain"), 0)

	rows, err := p.db.QueryContext(t.Context(), "SELECT CONCAT_WS(' ', mmsi, lon, time) FROM ais_position")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		var row string
		if err := rows.Scan(&row); err != nil {
			t.Fatal(err)
		}
		want[row]--
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	for row, missing := range want {
		if missing != 0 {
			t.Fatalf("the table has %d too few of the row %q", missing, row)
		}
	}
	if matched := p.Read(matchedName, "aisfilter.dlq"); len(matched) != positions/2 {
		t.Errorf("%d records were written; want %d", len(matched), positions/2)
	}
}

// The marker is listed in the same transaction as each change, so once one of its positions is
// matched, the change has taken effect.
func (p *port) change(process *testenv.Process, marker int, statement string) {
	p.Helper()
	tx, err := p.db.BeginTx(p.Context(), nil)
	for _, s := range []string{statement, fmt.Sprintf("INSERT INTO vessel_info_main VALUES (%d, 'marker', %[1]d)", marker)} {
		if err == nil {
			_, err = tx.ExecContext(p.Context(), s)
		}
	}
	if err != nil || tx.Commit() != nil {
		p.Fatalf("%s: %v", statement, err)
	}
	start := time.Now()
	p.await(process, "the effect of "+statement, func() bool {
		p.Send(fmt.Sprintf(`{"mmsi":%d}`, marker))
		return p.selected(fmt.Sprintf("SELECT MAX(mmsi) FROM ais_position WHERE mmsi = %d", marker)) != ""
	})
	p.Logf("%v from commit to a row of ais_position: %s", time.Since(start).Round(time.Millisecond), statement)
}

func TestTheListFollowsMySQLAndPositionsWaitOutAnOutage(t *testing.T) {
	t.Parallel()
	p := newPort(t)
	var proxy *testenv.Proxy
	p.dsn, proxy = testenv.ProxyMySQL(t, p.dsn)
	p.exec("INSERT INTO vessel_info_main VALUES (1, 'a', '001'), (2, 'a', '1'), (3, 'b', NULL), (4, 'c', 'unknown')")
	process := p.start()
	probe := func(step int) { p.Send(fmt.Sprintf(`{"mmsi":1,"time":%d}`+"\n"+`{"mmsi":2,"time":%[1]d}`, step)) }
	for step, statement := range []string{
		"DO 0",
		"DELETE FROM vessel_info_main WHERE id = 1",
		"UPDATE vessel_info_main SET mmsi = 2 WHERE id = 2",
		"INSERT INTO vessel_info_main VALUES (5, 'a', 1)",
		"DELETE FROM vessel_info_main WHERE id = 2",
		"TRUNCATE vessel_info_main",
	} {
		p.change(process, 100+step, statement)
		probe(step)
		p.change(process, 200+step, "DO 'the probes have been judged'")
	}
	proxy.Cut()
	p.awaitLog(process, "records wait")
	p.exec("INSERT INTO vessel_info_main VALUES (6, 'b', 2)")
	probe(6)
	proxy.Restore()
	p.change(process, 300, "DO 'the outage is over'")
	process.Signal(syscall.SIGTERM)
	p.exits(process, 0)
	p.exits(p.start("--drain"), 0)

	got := p.selected("SELECT GROUP_CONCAT(time, ':', mmsi + 0 ORDER BY time, mmsi SEPARATOR ' ') FROM ais_position WHERE mmsi < 100")
	if want := "0:1 1:1 2:2 3:1 3:2 4:1 6:2"; got != want {
		t.Errorf("the steps matched %s; want %s", got, want)
	}
}

func TestPositionTableOffStopsAtTheTopic(t *testing.T) {
	t.Parallel()
	p := newPort(t)
	p.exec("INSERT INTO vessel_info_main VALUES (1, 'a', 7)")
	p.Send(`{"mmsi":7}` + "\n" + `{"mmsi":8}`)
	p.exits(p.start("--drain", "--position-table=off"), 0)
	tables := p.selected("SELECT GROUP_CONCAT(TABLE_NAME) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()")
	if matched := p.Read(matchedName); len(matched) != 1 || matched[0].Key != "000000007" || tables != "vessel_info_main" {
		t.Errorf("matched %v, with the tables %s", matched, tables)
	}
}

func TestAWrongVesselTableIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	p := newPort(t)
	p.exec("CREATE TABLE ships (id INT PRIMARY KEY)")
	for table, want := range map[string]string{"ships": "has no column mmsi", "boats": "create the table"} {
		process := p.start("--vessel-table", table)
		if p.exits(process, 1); !strings.Contains(process.Stderr(), want) {
			t.Errorf("%s: %s; want %q", table, process.Stderr(), want)
		}
	}
}

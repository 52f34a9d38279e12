package testenv

import (
	"context"
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// PrivateMySQL starts a server for one test that purges binlogs or changes global settings, of
// the version that MYSQL_VERSION names. It returns a user's DSN, and a pool with every privilege.
func PrivateMySQL(t testing.TB) (dsn string, admin *sql.DB) {
	t.Helper()
	setting(t, mysqlVariable, "MySQL")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	listener.Close()
	_, port, _ := net.SplitHostPort(address)
	_, source, _, _ := runtime.Caller(0)
	servers := func(action string) {
		cmd := exec.Command(filepath.Join(filepath.Dir(source), "../../scripts/servers.sh"), action, "mysql")
		cmd.Env = append(os.Environ(), "MYSQL_PORT="+port)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	t.Cleanup(func() { servers("down") })
	servers("up")
	at := ":millrace@tcp(" + address + ")/millrace"
	return "millrace" + at, open(t, "root"+at)
}

// PurgeBinlogs starts a new binlog file on a [PrivateMySQL], and deletes all earlier ones.
func PurgeBinlogs(t testing.TB, admin *sql.DB) {
	t.Helper()
	Exec(t, admin, "FLUSH BINARY LOGS")
	Await(t, "the binlogs to be purged", func() bool { // a file that is being read is kept
		files := Select(t, admin, "SHOW BINARY LOGS")
		last, _, _ := strings.Cut(files[len(files)-1], "|")
		Exec(t, admin, "PURGE BINARY LOGS TO '"+last+"'")
		return len(files) == 1
	})
}

// MySQLUser creates a user on the shared server, and returns dsn with its login. Each grant is
// what GRANT has before TO; "@" in it stands for the tables of the DSN's database.
func MySQLUser(t testing.TB, dsn string, grants ...string) string {
	t.Helper()
	admin, config := MySQLAdmin(t), parseDSN(t, dsn)
	config.User, config.Passwd = "u"+uniqueName(), "secret-"+uniqueName()
	Exec(t, admin, "CREATE USER "+config.User+" IDENTIFIED BY '"+config.Passwd+"'")
	t.Cleanup(func() { Exec(t, admin, "DROP USER "+config.User) })
	for _, grant := range grants {
		Exec(t, admin, "GRANT "+strings.ReplaceAll(grant, "@", config.DBName+".*")+" TO "+config.User)
	}
	return config.FormatDSN()
}

// Exec runs statements in order, on one connection.
func Exec(t testing.TB, db *sql.DB, statements ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// Select returns a query's rows, each as its values with "|" between them.
func Select(t testing.TB, db *sql.DB, query string) (lines []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, targets := make([]string, len(names)), make([]any, len(names))
	for i := range targets {
		targets[i] = new(sql.NullString)
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		for i, target := range targets {
			if value := target.(*sql.NullString); value.Valid {
				values[i] = value.String
			} else {
				values[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	if err != nil || rows.Err() != nil {
		t.Fatalf("%s: %v, %v", query, err, rows.Err())
	}
	return lines
}

// patience is how long a test waits for something that must happen.
const patience = 2 * time.Minute

// Await returns once done reports true.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

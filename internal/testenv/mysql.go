package testenv

import (
	"context"
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// MySQL creates an empty database, and returns its DSN and a pool connected to
// it. The pool is closed and the database dropped at cleanup.
func MySQL(t testing.TB) (dsn string, db *sql.DB) {
	t.Helper()
	serverDSN := setting(t, mysqlVariable, "MySQL")
	server := open(t, serverDSN)
	config := parseDSN(t, serverDSN)
	config.DBName = "millrace_" + uniqueName()

	exec := func(statement string) {
		ctx, cancel := context.WithTimeout(context.Background(), serverTimeout)
		defer cancel()
		if _, err := server.ExecContext(ctx, statement); err != nil {
			t.Fatalf("%s on %s: %v", statement, config.Addr, err)
		}
	}
	exec("CREATE DATABASE " + config.DBName)
	t.Cleanup(func() { exec("DROP DATABASE IF EXISTS " + config.DBName) })

	dsn = config.FormatDSN()
	return dsn, open(t, dsn)
}

// MySQLAdmin returns a pool with every privilege on the server that all tests
// share. The test must undo what it changes there.
func MySQLAdmin(t testing.TB) *sql.DB {
	t.Helper()
	return open(t, setting(t, mysqlAdminVariable, "an administrator's account on MySQL"))
}

// ProxyMySQL puts a [Proxy] in front of the server in dsn, and returns the DSN
// that goes through it.
func ProxyMySQL(t testing.TB, dsn string) (string, *Proxy) {
	t.Helper()
	config := parseDSN(t, dsn)
	proxy := NewProxy(t, config.Addr)
	config.Addr = proxy.Addr()
	return config.FormatDSN(), proxy
}

func parseDSN(t testing.TB, dsn string) *mysql.Config {
	t.Helper()
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		t.Fatalf("%v; want user:password@tcp(host:port)/database", err)
	}
	return config
}

func open(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	connector, err := mysql.NewConnector(parseDSN(t, dsn))
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	return db
}

// Package mysql looks rows up in MySQL or MariaDB. A table is described by the
// same [cdc.Table] as its change events, and a row reads the same from both.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

const (
	dialTimeout = 5 * time.Second
	ioTimeout   = 30 * time.Second
	poolSize    = 8
	// Connections are renewed so that they follow a failover, and dropped when
	// idle before a firewall does it silently.
	maxLifetime = 5 * time.Minute
	maxIdleTime = time.Minute
)

// session overrides the DSN and the server wherever they would change what a
// SELECT returns. An offset needs no time zone tables.
var session = [...]struct{ name, value string }{
	{"time_zone", "'+00:00'"},
	{"character_set_client", "utf8mb4"},
	{"character_set_connection", "utf8mb4"},
	{"character_set_results", "utf8mb4"},
	{"sql_mode", "''"},
	{"sql_select_limit", "18446744073709551615"},
	{"autocommit", "1"}, // or a connection would keep its first snapshot
}

// The driver's own messages quote parts of a DSN, which may be the password.
var errBadDSN = errors.New("the MySQL DSN is not valid; want user:password@tcp(host:3306)/database, " +
	"optionally followed by go-sql-driver/mysql's ?option=value")

// A DB is a pool of connections to one server. It is safe for concurrent use.
type DB struct {
	pool                    *sql.DB
	user, address, database string
}

// Open checks dsn, which has go-sql-driver/mysql's form, and returns a pool that
// connects when it is first used. No error of this package holds the password.
func Open(dsn string) (*DB, error) {
	config, ok := parseDSN(dsn)
	if !ok {
		return nil, errBadDSN
	}
	config.Timeout = cmp.Or(config.Timeout, dialTimeout)
	config.ReadTimeout = cmp.Or(config.ReadTimeout, ioTimeout)
	config.WriteTimeout = cmp.Or(config.WriteTimeout, ioTimeout)
	config.Logger = &driver.NopLogger{}
	config.ParseTime, config.ColumnsWithAlias, config.MultiStatements, config.AllowAllFiles = false, false, false, false
	config.CheckConnLiveness = true
	config.InterpolateParams = true // one round trip a query; the driver escapes the values
	options := []driver.Option{driver.Charset("utf8mb4", ""), driver.TinyInt1IsBool(false)}
	for _, variable := range session {
		options = append(options, driver.AddParam(variable.name, variable.value))
	}
	if config.Apply(options...) != nil {
		return nil, errBadDSN
	}
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, errBadDSN
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	pool.SetConnMaxLifetime(maxLifetime)
	pool.SetConnMaxIdleTime(maxIdleTime)
	return &DB{pool: pool, user: config.User, address: config.Addr, database: config.DBName}, nil
}

func parseDSN(dsn string) (config *driver.Config, ok bool) {
	defer func() { _ = recover() }() // the driver panics on its former option "strict"
	config, err := driver.ParseDSN(dsn)
	// The driver takes a URL's scheme for the user, and what follows a slash in
	// the password for the database if none is named.
	if err != nil || dsn == "" || strings.HasPrefix(dsn, "mysql://") || strings.Contains(config.DBName, "@") {
		return nil, false
	}
	switch config.Net {
	case "tcp", "tcp4", "tcp6":
		_, port, _ := net.SplitHostPort(config.Addr)
		_, err := strconv.ParseUint(port, 10, 16)
		return config, err == nil
	default:
		return config, config.Net == "unix"
	}
}

// Close closes the pool, once the queries that have begun are over.
func (db *DB) Close() error { return db.pool.Close() }

// Ping connects and logs in.
func (db *DB) Ping(ctx context.Context) error { return db.explain(db.pool.PingContext(ctx)) }

// String names the server and the user, for logs.
func (db *DB) String() string { return fmt.Sprintf("MySQL at %s (user %s)", db.address, db.user) }

// Location names the server and the DSN's database, without a secret.
func (db *DB) Location() string { return db.address + "/" + db.database }

// query calls each with every row's values, which last until it returns.
func (db *DB) query(ctx context.Context, query string, args []any, each func(values [][]byte)) error {
	return db.explain(sqlkit.Query(ctx, db.pool, func(values [][]byte) error {
		each(values)
		return nil
	}, query, args...))
}

// probe has the server check a SELECT without reading rows.
func (db *DB) probe(ctx context.Context, query string) error {
	return db.query(ctx, query+" LIMIT 0", nil, func([][]byte) {})
}

// Exclusive lends use one connection, for connectors whose locks, snapshots or variables must
// last from one statement to the next. The connection is closed afterwards, which ends them all.
// The error gains the server's name and the remedy.
func (db *DB) Exclusive(ctx context.Context, use func(*sql.Conn) error) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer conn.Close()
	defer discard(conn)
	return db.explain(use(conn))
}

// discard keeps a connection out of the pool.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return sqldriver.ErrBadConn }) }

// repeated lists item n times.
func repeated(item string, n int) string { return strings.Repeat(","+item, n)[1:] }

package replica

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/internal/sqlkit"
	"github.com/millrace-go/millrace/mysql"
)

// A Server is where tables are read from.
type Server struct {
	*mysql.DB
	Log    *zap.Logger
	config *driver.Config
	// snapshots limits how many are taken at once. Each holds one of the pool's connections while
	// it asks for a second, and lookups and sinks need theirs.
	snapshots *semaphore.Weighted
}

// Open is [mysql.Open], and likewise connects on first use.
func Open(dsn string, log *zap.Logger) (*Server, error) {
	db, err := mysql.Open(dsn)
	if err != nil {
		return nil, err
	}
	config, _ := driver.ParseDSN(dsn) // mysql.Open has checked it
	return &Server{db, log, config, semaphore.NewWeighted(2)}, nil
}

// Table returns a table that has not been read yet. The database is the DSN's if it is "".
func (s *Server) Table(database, name string) (*Table, error) {
	if database == "" {
		if database = s.config.DBName; database == "" {
			return nil, fmt.Errorf("table %s is in no database; name one in the DSN, or the table as database.table", name)
		}
	}
	return &Table{Database: database, Name: name}, nil
}

// facts are what one connection found out about its server.
type facts struct {
	id, account    string
	maria, tls     bool
	foldsCase      bool // of table names
	maxConnections int
}

// A session is one connection, for as long as its context lasts.
type session struct {
	facts
	ctx       context.Context
	server    *Server
	conn      *sql.Conn
	variables map[string]string
}

func (s *Server) session(ctx context.Context, use func(*session) error) error {
	return s.Exclusive(ctx, func(conn *sql.Conn) error {
		c := &session{ctx: ctx, server: s, conn: conn, variables: map[string]string{}}
		if err := c.learn(); err != nil {
			return err
		}
		return use(c)
	})
}

func (s *session) learn() error {
	note := func(row Row) error {
		s.variables[strings.ToLower(string(row[0]))] = string(row[1])
		return nil
	}
	err := errors.Join(
		s.query(note, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid', 'log_bin',
			'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'lower_case_table_names', 'max_connections',
			'read_only', 'log_slave_updates', 'log_replica_updates')`),
		s.query(note, "SHOW SESSION STATUS LIKE 'Ssl_cipher'"),
		s.query(note, "SELECT 'account', CURRENT_USER()"),
	)
	if err != nil {
		return err
	}
	v := s.variables
	at := strings.LastIndex(v["account"], "@")
	s.facts = facts{
		id: strings.TrimSuffix(v["server_id"]+"/"+v["server_uuid"], "/"), account: sqlkit.Quote(v["account"][:max(at, 0)]) + "@" + sqlkit.Quote(v["account"][at+1:]),
		maria: strings.Contains(v["version"], "MariaDB"), tls: v["ssl_cipher"] != "", foldsCase: v["lower_case_table_names"] != "0",
	}
	s.maxConnections, err = strconv.Atoi(v["max_connections"])
	return err
}

// query calls each with every row, which lasts until it returns.
func (s *session) query(each func(Row) error, query string, args ...any) error {
	return sqlkit.Query(s.ctx, s.conn, each, query, args...)
}

func (s *session) exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(s.ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// A logStatus is where the binlog ends, and which databases it is limited to or leaves out.
type logStatus struct {
	Position
	only, except string
}

func (s *session) logStatus() (status logStatus, err error) {
	read := func(row Row) error {
		offset, err := strconv.ParseUint(string(row[1]), 10, 32)
		status = logStatus{Position{string(row[0]), uint32(offset)}, string(row[2]), string(row[3])}
		return err
	}
	if err = s.query(read, "SHOW BINARY LOG STATUS"); sqlkit.ErrorNumber(err) == sqlkit.BadSyntax { // before MySQL 8.2
		err = s.query(read, "SHOW MASTER STATUS")
	}
	return status, err
}

// end is where server's binlog ends.
func (s *Server) end(ctx context.Context, server facts) (end Position, err error) {
	err = s.session(ctx, func(c *session) error {
		if c.id != server.id {
			return fmt.Errorf("%w: the address now leads to server %s", errLink, c.id)
		}
		status, err := c.logStatus()
		end = status.Position
		return err
	})
	return end, err
}

// watchEnd says where the binlog ends, a period after it last did; with a period of 0, never. It
// passes over a failure, and an answer from another server, since the link may work all the same.
func (s *Server) watchEnd(ctx context.Context, server facts, period time.Duration) (_ <-chan Position, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ends := make(chan Position)
	var done sync.WaitGroup
	done.Go(func() {
		for period > 0 {
			select {
			case <-time.After(period):
			case <-ctx.Done():
				return
			}
			if end, err := s.end(ctx, server); err == nil {
				select {
				case ends <- end:
				case <-ctx.Done():
				}
			}
		}
	})
	return ends, func() {
		cancel()
		done.Wait()
	}
}

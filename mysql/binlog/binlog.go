// Package binlog keeps global tables in step with MySQL or MariaDB. Each instance takes a snapshot
// of the table, and then follows the binlog. No record meets a table that is still loading, has
// lost touch with the server, or has fallen far behind it: records wait instead.
package binlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/replica"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/topology"
)

// A Server is where tables are read from.
type Server struct{ server *replica.Server }

// Open checks dsn as [mysql.Open] does, and connects on first use. Its TLS settings serve the
// binlog connection too. Snapshots and outages are logged to log, which may be nil.
func Open(dsn string, log *zap.Logger) (*Server, error) {
	if log == nil {
		log = zap.NewNop()
	}
	server, err := replica.Open(dsn, log)
	if err != nil {
		return nil, err
	}
	return &Server{server}, nil
}

// DB returns the server's pool, for lookups and sinks.
func (s *Server) DB() *mysql.DB { return s.server.DB }

// Close closes the pool.
func (s *Server) Close() error { return s.server.Close() }

// IsOutage reports whether an error of [Check] is worth waiting out.
func IsOutage(err error) bool { return replica.IsOutage(err) }

// Check names each setting, privilege or column that would keep the table from being followed,
// with the statement that fixes it. The sources check the same when the topology starts.
func Check[T any](ctx context.Context, s *Server, table cdc.Table[T]) error {
	reader, err := newReader(s, table)
	if err != nil {
		return err
	}
	if err = reader.Check(ctx); err == nil {
		_, err = mysql.Check(ctx, s.DB(), table)
	}
	return err
}

// maxLag lets a burst of writes pass, and costs the server a connection that often.
const maxLag = 5 * time.Second

func newReader[T any](s *Server, table cdc.Table[T]) (*replica.Reader, error) {
	rows, err := cdc.NewResultReader(table)
	if err != nil {
		return nil, err
	}
	t, err := s.server.Table(table.Split())
	if err != nil {
		return nil, err
	}
	for _, c := range rows.Columns() {
		t.Wanted = append(t.Wanted, c.Name)
	}
	return &replica.Reader{Server: s.server, State: &replica.State{Tables: []*replica.Table{t}}, ReloadAltered: true, MaxLag: maxLag}, nil
}

// Rows is the source, for [topology.NewGlobalTable], of a table's rows by key. A row for which
// key reports false is left out. Two rows with one key stop the service: see [Counts].
func Rows[K comparable, T any](s *Server, table cdc.Table[T], key func(T) (K, bool)) topology.TableSource[K, T] {
	return Fold(s, table, func(rows *topology.TableEditor[K, T], row T, added bool) error {
		k, listed := key(row)
		if !listed {
			return nil
		}
		if !added {
			rows.Delete(k)
			return nil
		}
		if _, taken := rows.Get(k); taken {
			return fmt.Errorf("table %s has two rows with the key %v; use a unique column, or binlog.Counts", table.Name, k)
		}
		rows.Put(k, row)
		return nil
	})
}

// Counts is the source, for [topology.NewGlobalTable], of a list whose key need be neither primary
// nor unique. It holds how many rows have each key, and a key goes with the last of them. A row
// for which key reports false is left out.
func Counts[K comparable, T any](s *Server, table cdc.Table[T], key func(T) (K, bool)) topology.TableSource[K, int] {
	return Fold(s, table, func(counts *topology.TableEditor[K, int], row T, added bool) error {
		if k, listed := key(row); listed {
			Count(counts, k, added)
		}
		return nil
	})
}

// Count adds a row to a key's count, or takes one away.
func Count[K comparable](counts *topology.TableEditor[K, int], key K, added bool) {
	switch n, _ := counts.Get(key); {
	case added:
		counts.Put(key, n+1)
	case n > 1:
		counts.Put(key, n-1)
	default:
		counts.Delete(key)
	}
}

// Fold is the source, for [topology.NewGlobalTable], of whatever apply makes of a table's rows. It
// is told of each row that is added or removed; an update is both. Its error stops the service.
// Records see all of a transaction or none. A row that T cannot hold is logged and left out.
//
// A wrong setting stops the service until the table has loaded once. From then on every failure
// is waited out, and a new snapshot is taken wherever the binlog does not tell what changed.
func Fold[K comparable, V, T any](s *Server, table cdc.Table[T], apply func(edit *topology.TableEditor[K, V], row T, added bool) error) topology.TableSource[K, V] {
	return func(ctx context.Context, feed topology.TableFeed[K, V]) error {
		reader, err := newReader(s, table)
		if err != nil {
			return err
		}
		log := s.server.Log.With(zap.String("table", table.Name))
		c := &copier[K, V, T]{table: table, feed: feed, apply: apply, log: log}
		reader.Handler = c
		for backoff := new(replica.Backoff); ; {
			err := reader.Read(ctx)
			resumable := c.interrupt() && !errors.Is(err, replica.ErrLost)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case c.failure != nil:
				return c.failure
			case !c.loaded && !IsOutage(err) && !errors.Is(err, replica.ErrLost):
				return err
			case !resumable:
				reader.State.At, reader.State.Tables[0].From = replica.Bookmark{}, replica.Position{}
			}
			log.Warn("records wait until the table can be followed again", zap.Error(err), zap.Bool("new_snapshot", !resumable))
			if !backoff.Wait(ctx) {
				return ctx.Err()
			}
		}
	}
}

package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/topology"
)

// A Sink writes each record's value as one row, exactly once. Give it to processors.WriteTo.
//
// Rows, the offset that they reach and the refusals among them are one transaction. The last
// two go to the tables millrace_sink_positions and millrace_sink_refusals, beside the sink's
// own, which are created if absent. A sink drops the refusals below its first batch of each feed.
type Sink[K, T any] struct {
	db      *DB
	table   cdc.Table[T]
	options sinkOptions
	opened  time.Time

	mu    sync.Mutex
	known *target[T]
	// resumed holds the feeds that have had their first batch.
	resumed sync.Map
}

// A SinkOption changes how a [Sink] writes.
type SinkOption func(*sinkOptions)

type sinkOptions struct {
	upsert      bool
	definitions string
}

// Upsert has a row replace the values of the one with the same key, where a plain insert would
// be refused. The row type's key columns must be a unique index of the table.
func Upsert() SinkOption { return func(o *sinkOptions) { o.upsert = true } }

// CreateIfAbsent creates a table that does not exist, with InnoDB and utf8mb4. The definitions
// are what CREATE TABLE has in brackets. They are SQL, so never build them from input.
func CreateIfAbsent(definitions string) SinkOption {
	return func(o *sinkOptions) { o.definitions = definitions }
}

// NewSink returns a sink that inserts into table, which must be transactional and have a column
// for every field of T. Its other columns get their defaults. The server is not contacted
// before [Sink.Check] or the first write.
//
// Whatever the server's sql_mode, a value that does not fit its column is refused, as is a
// number that would lose digits. Only floats and fractions of a second are rounded.
func NewSink[K, T any](db *DB, table cdc.Table[T], options ...SinkOption) (*Sink[K, T], error) {
	s := &Sink[K, T]{db: db, table: table, opened: time.Now()}
	for _, option := range options {
		option(&s.options)
	}
	reader, err := cdc.NewResultReader(table)
	if err != nil {
		return nil, err
	}
	if s.options.upsert && !slices.ContainsFunc(reader.Columns(), func(c cdc.Column) bool { return c.Key }) {
		return nil, fmt.Errorf("table %s has no key column; an upsert needs a field tagged `cdc:\",key\"`", table.Name)
	}
	return s, nil
}

// Check creates the tables that are absent, and verifies them and this user's privileges.
// Call it at start, and carry on if the error [IsOutage]: writes check for themselves.
func (s *Sink[K, T]) Check(ctx context.Context) error {
	_, err := s.target(ctx)
	return err
}

func (s *Sink[K, T]) target(ctx context.Context) (t *target[T], err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil || time.Now().After(s.known.expires) {
		s.known, err = prepareTarget(ctx, s.db, s.table, s.options)
	}
	return s.known, err
}

// Replaces implements [topology.Replacer].
func (s *Sink[K, T]) Replaces() bool { return s.options.upsert }

// Write implements [topology.Sink].
func (s *Sink[K, T]) Write(ctx context.Context, batch topology.Batch[K, T]) (refused map[int64]error, err error) {
	if len(batch.Records) == 0 {
		return refused, nil
	}
	t, err := s.target(ctx)
	if err != nil {
		return nil, err
	}
	var p *position
	err = s.db.strictly(ctx, func(tx *sql.Tx) (err error) {
		if p, err = lockPosition(ctx, tx, t.database, batch.Feed); err == nil {
			refused, err = s.write(ctx, p, t, batch)
		}
		return err
	})
	// A feed resumes where Kafka has committed. A later batch says nothing of that: the dead letters
	// of the one before it may yet be taken back.
	if _, resumed := s.resumed.Load(batch.Feed); err == nil && !resumed {
		if err = p.pruneRefusals(ctx, s.db.pool, batch.Records[0].Origin.Offset); err == nil {
			s.resumed.Store(batch.Feed, nil)
		}
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.known = nil // the table may have changed
		return nil, s.db.explainWrite(err)
	}
	return refused, nil
}

func (s *Sink[K, T]) write(ctx context.Context, p *position, t *target[T], batch topology.Batch[K, T]) (map[int64]error, error) {
	first, last := batch.Records[0].Origin.Offset, batch.Records[len(batch.Records)-1].Origin.Offset
	refused, err := p.recallRefusals(ctx, first, last, s.opened)
	if err != nil {
		return nil, err
	}
	rows, err := newInserter(p.tx, t, refused, len(batch.Records))
	if err != nil {
		return nil, err
	}
	for i := range batch.Records {
		if r := &batch.Records[i]; r.Origin.Offset >= p.next && refused[r.Origin.Offset] == nil {
			if err := rows.add(ctx, r.Origin.Offset, &r.Value); err != nil {
				return nil, err
			}
		}
	}
	if err := rows.flush(ctx); err != nil {
		return nil, err
	}
	return refused, p.save(ctx, rows.next, refused)
}

// A writer that freezes in a transaction holds its position's lock. The timeouts, in seconds,
// have the server drop it, so that its successor can go on.
const (
	writingSession = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ERROR_FOR_DIVISION_BY_ZERO', " +
		"wait_timeout = 10, net_read_timeout = 10"
	readingSession = "SET sql_mode = '', wait_timeout = DEFAULT, net_read_timeout = DEFAULT"
)

// strictly commits what work does, in a session that coerces no values.
func (db *DB) strictly(ctx context.Context, work func(*sql.Tx) error) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if _, err := conn.ExecContext(ctx, readingSession); err != nil {
			discard(conn)
		}
		_ = conn.Close() // fails only if it is closed
	}()
	if _, err := conn.ExecContext(ctx, writingSession); err != nil {
		return err
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails after a commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

var _ topology.Sink[string, struct{}] = (*Sink[string, struct{}])(nil)

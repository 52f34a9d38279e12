package mysql

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqlkit"
	"github.com/millrace-go/millrace/topology"
)

const (
	positionsTable, refusalsTable = "millrace_sink_positions", "millrace_sink_refusals"

	feedDefinitions = "incarnation VARBINARY(128) NOT NULL, sink VARBINARY(249) NOT NULL, " +
		"topic VARBINARY(300) NOT NULL, topic_partition INT NOT NULL, "
	feedColumns          = "incarnation, sink, topic, topic_partition"
	whereFeed            = " WHERE incarnation = ? AND sink = ? AND topic = ? AND topic_partition = ?"
	positionsDefinitions = feedDefinitions + "next_offset BIGINT NOT NULL, PRIMARY KEY (" + feedColumns + ")"
	refusalsDefinitions  = feedDefinitions + "topic_offset BIGINT NOT NULL, cause BLOB NOT NULL, " +
		"refused_at DATETIME(6) NOT NULL, PRIMARY KEY (" + feedColumns + ", topic_offset)"

	maxCauseBytes    = 1000
	refusalsPerWrite = 200
	refusalsPerPrune = 10_000
)

// A position is a feed's row in the positions table, locked until the transaction ends. Every
// record below next has been written, is in the refusals table, or has a committed dead letter.
type position struct {
	tx                  *sql.Tx
	positions, refusals string
	feed                []any
	// next follows the last row that was written.
	next int64
}

func lockPosition(ctx context.Context, tx *sql.Tx, database string, feed topology.Feed) (*position, error) {
	p := &position{
		tx: tx, positions: sqlkit.Qualified(database, positionsTable), refusals: sqlkit.Qualified(database, refusalsTable),
		feed: []any{feed.Incarnation, feed.Sink, feed.Topic, feed.Partition},
	}
	// Selecting an absent row would lock its gap, and deadlock with the other partitions.
	_, err := tx.ExecContext(ctx, "INSERT INTO "+p.positions+" ("+feedColumns+", next_offset) VALUES (?, ?, ?, ?, 0) "+
		"ON DUPLICATE KEY UPDATE next_offset = next_offset", p.feed...)
	if err != nil {
		return nil, err
	}
	return p, tx.QueryRowContext(ctx, "SELECT next_offset FROM "+p.positions+whereFeed+" FOR UPDATE", p.feed...).Scan(&p.next)
}

func (p *position) with(arguments ...any) []any { return slices.Concat(p.feed, arguments) }

// recallRefusals returns the refusals that stand between two offsets. Their dead letters may
// have been lost in a crash.
//
// A refusal is forgotten, so that its row is tried again, if no row has been written after it
// and it is older than the sink. Such a sink is given the record only if no dead letter was
// committed, as when a run of them stopped the service and the table has since been mended.
func (p *position) recallRefusals(ctx context.Context, first, last int64, opened time.Time) (map[int64]error, error) {
	rows, err := p.tx.QueryContext(ctx, "SELECT topic_offset, cause, TIMESTAMPDIFF(MICROSECOND, refused_at, UTC_TIMESTAMP(6)) FROM "+
		p.refusals+whereFeed+" AND topic_offset BETWEEN ? AND ?", p.with(first, last)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	refused, sinkAge := map[int64]error{}, time.Since(opened).Microseconds()
	var forgotten []any
	for rows.Next() {
		var offset, age int64
		var cause string
		if err := rows.Scan(&offset, &cause, &age); err != nil {
			return nil, err
		}
		if offset >= p.next && age > sinkAge {
			forgotten = append(forgotten, offset)
		} else {
			refused[offset] = errors.New(cause)
		}
	}
	if err = rows.Err(); err == nil && len(forgotten) > 0 {
		_, err = p.tx.ExecContext(ctx, "DELETE FROM "+p.refusals+whereFeed+" AND topic_offset IN ("+repeated("?", len(forgotten))+")", p.with(forgotten...)...)
	}
	return refused, err
}

// save moves the position forward to next, and notes the refusals, recalled ones too, as of now.
func (p *position) save(ctx context.Context, next int64, refused map[int64]error) error {
	for offsets := range slices.Chunk(slices.Sorted(maps.Keys(refused)), refusalsPerWrite) {
		var arguments []any
		for _, offset := range offsets {
			cause := []byte(refused[offset].Error())
			arguments = append(arguments, p.with(offset, cause[:min(len(cause), maxCauseBytes)])...)
		}
		_, err := p.tx.ExecContext(ctx, "INSERT INTO "+p.refusals+" ("+feedColumns+", topic_offset, cause, refused_at) VALUES "+
			repeated("(?, ?, ?, ?, ?, ?, UTC_TIMESTAMP(6))", len(offsets))+" ON DUPLICATE KEY UPDATE refused_at = UTC_TIMESTAMP(6)", arguments...)
		if err != nil {
			return err
		}
	}
	if next <= p.next {
		return nil
	}
	p.next = next
	_, err := p.tx.ExecContext(ctx, "UPDATE "+p.positions+" SET next_offset = ?"+whereFeed, append([]any{next}, p.feed...)...)
	return err
}

// pruneRefusals drops those below committed, whose dead letters are safe in Kafka. Any that no row
// follows stay, since nothing else keeps a stale writer from trying them again.
//
// It runs after the transaction, in which its gap locks would deadlock with other partitions.
func (p *position) pruneRefusals(ctx context.Context, pool *sql.DB, committed int64) error {
	for {
		result, err := pool.ExecContext(ctx, "DELETE FROM "+p.refusals+whereFeed+" AND topic_offset < ? ORDER BY topic_offset LIMIT ?",
			p.with(min(committed, p.next), refusalsPerPrune)...)
		if err != nil {
			return err
		}
		if dropped, err := result.RowsAffected(); err != nil || dropped < refusalsPerPrune {
			return err
		}
	}
}

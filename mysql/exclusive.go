package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
)

// Exclusive lends use one connection, for connectors whose locks, snapshots or variables must
// last from one statement to the next. The connection is closed afterwards, which ends them all.
// The error gains the server's name and the remedy.
func (db *DB) Exclusive(ctx context.Context, use func(*sql.Conn) error) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer conn.Close()
	defer func() { _ = conn.Raw(func(any) error { return sqldriver.ErrBadConn }) }() // keeps it out of the pool
	return db.explain(use(conn))
}

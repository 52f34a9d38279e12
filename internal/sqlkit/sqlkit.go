// Package sqlkit is what the MySQL connectors and the binlog reader share: the spelling of names and
// types, the server's error numbers, and the reading of results.
package sqlkit

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Quote returns an identifier as SQL.
func Quote(identifier string) string { return "`" + strings.ReplaceAll(identifier, "`", "``") + "`" }

// Qualified returns a table's name as SQL. An empty database is the connection's.
func Qualified(database, table string) string {
	if database == "" {
		return Quote(table)
	}
	return Quote(database) + "." + Quote(table)
}

// BaseType returns a column's type without its width and attributes.
func BaseType(sqlType string) string { return sqlType[:strings.IndexAny(sqlType+" ", "( ")] }

// The server's error numbers.
const (
	DatabaseDenied  = 1044
	LoginDenied     = 1045
	UnknownColumn   = 1054
	BadSyntax       = 1064
	TableDenied     = 1142
	ColumnDenied    = 1143
	NoSuchTable     = 1146
	LockTimeout     = 1205
	PrivilegeNeeded = 1227
	BinlogUnread    = 1236
	NoDefault       = 1364
)

// ErrorNumber returns the number of the server's error, or 0.
func ErrorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// A Querier is a pool or a connection.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Query calls each with every row's values, which last until it returns. NULL is nil.
func Query(ctx context.Context, on Querier, each func(values [][]byte) error, query string, args ...any) error {
	// The driver reads a result to its end on Close, unless the context has ended.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := on.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, targets := make([][]byte, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = (*sql.RawBytes)(&values[i])
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(targets...); err == nil {
			err = each(values)
		}
	}
	if err != nil {
		cancel()
		return err
	}
	return rows.Err()
}

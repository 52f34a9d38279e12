package mysql

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/sqlkit"
	"github.com/millrace-go/millrace/topology"
)

const rowsPerPage = 2000

// Scan returns a function for processors.Scan that reads table in the order of its primary key,
// or of a unique index without NULLs. Each page is one SELECT that takes no locks, and needs no
// other privilege. The server is not contacted before the first call.
//
// Pages are no snapshot: a row that stays under its key throughout is read once, in some version,
// and no key is read twice.
func Scan[T any](db *DB, table cdc.Table[T]) (topology.Scanner[T], error) {
	if _, err := cdc.NewResultReader(table); err != nil {
		return nil, err
	}
	return func(ctx context.Context, cursor string) (topology.Page[T], error) {
		return readPage(ctx, db, table, cursor)
	}, nil
}

// A scanCursor is the key of the last row read.
type scanCursor struct {
	Columns []string `json:"columns"`
	Values  [][]byte `json:"values"`
}

func readPage[T any](ctx context.Context, db *DB, table cdc.Table[T], cursor string) (page topology.Page[T], err error) {
	d, err := describe(ctx, db, table)
	if err != nil {
		return page, err
	}
	reader, err := cdc.NewResultReader(d.table)
	if err != nil {
		return page, err
	}
	database, name := table.Split()
	key, err := db.scanKey(ctx, database, name)
	if err != nil {
		return page, err
	}
	last := scanCursor{Values: make([][]byte, len(key))}
	for _, c := range key {
		last.Columns = append(last.Columns, sqlkit.Quote(c.name))
	}
	order, where, args := strings.Join(last.Columns, ", "), "", []any(nil)
	if cursor != "" {
		var from scanCursor
		if json.Unmarshal([]byte(cursor), &from) != nil || !slices.Equal(from.Columns, last.Columns) || len(from.Values) != len(key) {
			return page, topology.Stop(fmt.Errorf("%v: the primary key of %s has changed during its scan; undo that, or reset the service", db, name))
		}
		where, args = after(key, from.Values)
		where = " WHERE " + where
	}

	query := fmt.Sprintf("SELECT %s, %s%s ORDER BY %[1]s LIMIT %[4]d", order, strings.TrimPrefix(d.selectAll, "SELECT "), where, rowsPerPage)
	page.Rows = make([]T, 0, rowsPerPage)
	var row T
	err = db.query(ctx, query, args, func(values [][]byte) {
		for i := range key {
			last.Values[i] = append(last.Values[i][:0], values[i]...)
		}
		if err := reader.Read(values[len(key):], &row); err != nil {
			page.Unreadable = append(page.Unreadable, topology.UnreadableRow{
				Key: bytes.Clone(bytes.Join(last.Values, []byte(","))), Value: rowJSON(reader.Columns(), values[len(key):]), Cause: err,
			})
			return
		}
		page.Rows = append(page.Rows, row)
	})
	if err != nil || len(page.Rows)+len(page.Unreadable) < rowsPerPage {
		return page, err
	}
	next, err := json.Marshal(last)
	page.Next = string(next)
	return page, err
}

// after returns the condition that a row's key follows values. MySQL would not use the index
// for (a, b) > (?, ?).
func after(key []column, values [][]byte) (condition string, args []any) {
	c, placeholder := key[0], "?"
	argument, _ := c.argument(string(values[0])) // it came from the column
	if c.baseType() == "decimal" {
		placeholder = fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", c.scale()) // as text, it would be compared as a float
	}
	condition = sqlkit.Quote(c.name) + " > " + placeholder
	if len(key) == 1 {
		return condition, []any{argument}
	}
	rest, args := after(key[1:], values[1:])
	return condition + " OR " + sqlkit.Quote(c.name) + " = " + placeholder + " AND (" + rest + ")", append([]any{argument, argument}, args...)
}

// scanKey returns the columns of the first index that puts all rows in one order.
func (db *DB) scanKey(ctx context.Context, database, table string) ([]column, error) {
	indexes, err := db.uniqueIndexes(ctx, database, table)
	if err != nil {
		return nil, err
	}
	columns, err := db.columns(ctx, database, table)
	if err != nil {
		return nil, err
	}
	unordered := []string{"enum", "set", "bit", "float", "double"} // they sort otherwise than they compare with their own text
	for _, i := range indexes {
		var key []column
		for _, name := range i.columns {
			if c, ok := columns[strings.ToLower(name)]; ok && !slices.Contains(unordered, c.baseType()) {
				key = append(key, c)
			}
		}
		if !i.nullable && len(key) == len(i.columns) {
			return key, nil
		}
	}
	return nil, topology.Stop(fmt.Errorf("%v: table %s cannot be scanned; give it a primary key of integers, decimals, strings or times, "+
		"and GRANT SELECT on that to this user", db, table))
}

// rowJSON shows a row in a dead letter.
func rowJSON(columns []cdc.Column, values [][]byte) []byte {
	row := map[string]*string{}
	for i, c := range columns {
		if row[c.Name] = nil; values[i] != nil {
			row[c.Name] = new(string(values[i]))
		}
	}
	data, _ := json.Marshal(row) // strings always can be
	return data
}

package mysql

import (
	"context"
	"slices"
)

// An index is a primary key or a unique index.
type index struct {
	name     string
	columns  []string
	nullable bool
}

// uniqueIndexes lists the primary key first.
func (db *DB) uniqueIndexes(ctx context.Context, database, table string) (indexes []index, err error) {
	err = db.query(ctx, "SHOW INDEX FROM "+qualified(database, table), nil, func(values [][]byte) {
		nonUnique, name, column, null := string(values[1]), string(values[2]), values[4], string(values[9])
		if nonUnique != "0" {
			return
		}
		at := slices.IndexFunc(indexes, func(i index) bool { return i.name == name })
		if at < 0 {
			at, indexes = len(indexes), append(indexes, index{name: name})
		}
		i := &indexes[at]
		i.columns, i.nullable = append(i.columns, string(column)), i.nullable || null == "YES" || column == nil // an expression
	})
	return indexes, err
}

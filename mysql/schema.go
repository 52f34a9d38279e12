package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

type column struct{ name, sqlType, collation string }

func (c column) baseType() string { return sqlkit.BaseType(c.sqlType) }

// scale is the digits that an integer or DECIMAL keeps after the point, and otherwise -1.
func (c column) scale() int {
	switch base := c.baseType(); {
	case base == "decimal":
		_, digits, _ := strings.Cut(c.sqlType, ",")
		digits, _, _ = strings.Cut(digits, ")")
		scale, _ := strconv.Atoi(digits) // none is 0
		return scale
	case strings.HasSuffix(base, "int") && !strings.HasSuffix(base, "point"):
		return 0
	}
	return -1
}

// columns returns those that this user may read, by their names in lower case.
func (db *DB) columns(ctx context.Context, database, table string) (map[string]column, error) {
	columns := map[string]column{}
	return columns, db.query(ctx, "SHOW FULL COLUMNS FROM "+sqlkit.Qualified(database, table), nil, func(values [][]byte) {
		c := column{name: string(values[0]), sqlType: string(values[1]), collation: string(values[2])}
		columns[strings.ToLower(c.name)] = c
	})
}

// An index is a primary key or a unique index.
type index struct {
	name     string
	columns  []string
	nullable bool
}

// uniqueIndexes lists the primary key first.
func (db *DB) uniqueIndexes(ctx context.Context, database, table string) (indexes []index, err error) {
	err = db.query(ctx, "SHOW INDEX FROM "+sqlkit.Qualified(database, table), nil, func(values [][]byte) {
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

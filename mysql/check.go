package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/sqlkit"
)

// Check verifies that the table exists and that this user can read its columns,
// and returns it with Unsigned and Types filled in. A key, required or mapped
// column must exist. Any other that does not reads as NULL or zero, as it does
// in a change event, and is left out of Types.
func Check[T any](ctx context.Context, db *DB, table cdc.Table[T]) (cdc.Table[T], error) {
	d, err := describe(ctx, db, table)
	if err != nil {
		return table, err
	}
	return d.table, nil
}

// A description is a table as the server has it.
type description[T any] struct {
	table cdc.Table[T]
	// selectAll reads every column of T, with NULL for the absent ones.
	selectAll string
	// key is the last key column.
	key column
}

func describe[T any](ctx context.Context, db *DB, table cdc.Table[T]) (*description[T], error) {
	reader, err := cdc.NewResultReader(table)
	if err != nil {
		return nil, err
	}
	database, name := table.Split()
	from := " FROM " + sqlkit.Qualified(database, name)
	columns, err := db.columns(ctx, database, name)
	if err != nil {
		return nil, err
	}

	d := &description[T]{table: table}
	d.table.Unsigned, d.table.Types = slices.Clone(table.Unsigned), map[string]string{}
	var selected, missing []string
	for _, wanted := range reader.Columns() {
		c, exists := columns[strings.ToLower(wanted.Name)]
		if exists {
			d.add(wanted, c)
			selected = append(selected, sqlkit.Quote(c.name))
			continue
		}
		// SHOW COLUMNS also leaves out those that this user may not read.
		if err := db.probe(ctx, "SELECT "+sqlkit.Quote(wanted.Name)+from); err != nil && sqlkit.ErrorNumber(err) != sqlkit.UnknownColumn {
			return nil, err
		}
		if selected = append(selected, "NULL"); wanted.Required || wanted.Mapped {
			missing = append(missing, wanted.Name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%v: table %s has no column %s; map each to one of its columns: %s", db, table.Name,
			strings.Join(missing, ", "), strings.Join(slices.Sorted(maps.Keys(columns)), ", "))
	}
	d.selectAll = "SELECT " + strings.Join(selected, ", ") + from
	return d, db.probe(ctx, d.selectAll)
}

func (d *description[T]) add(wanted cdc.Column, c column) {
	d.table.Types[wanted.Name] = c.sqlType
	if wanted.Key {
		d.key = c
	}
	if c.baseType() == "bigint" && strings.Contains(c.sqlType, "unsigned") && !slices.Contains(d.table.Unsigned, wanted.Name) {
		d.table.Unsigned = append(d.table.Unsigned, wanted.Name)
	}
}

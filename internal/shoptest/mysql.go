package shoptest

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
)

const insertBatch = 1000

// Load creates both tables in db, and fills them with the final rows.
func (s *Shop) Load(ctx context.Context, db *sql.DB) error {
	if err := load(ctx, db, orderSchema, s.Orders, (*Order).row); err != nil {
		return err
	}
	return load(ctx, db, lineSchema, s.Lines, (*Line).row)
}

func load[T any](ctx context.Context, db *sql.DB, s *schema, items []T, rowOf func(T) row) error {
	create := fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) DEFAULT CHARSET=utf8mb4",
		s.table, s.join(func(c column) string { return c.name + " " + c.typ.mysql }), s.primaryKey())
	if _, err := db.ExecContext(ctx, create); err != nil {
		return fmt.Errorf("creating %s: %w", s.table, err)
	}
	tuple := ",(" + s.join(func(column) string { return "?" }) + ")"
	var args []any
	for batch := range slices.Chunk(items, insertBatch) {
		args = args[:0]
		for _, item := range batch {
			cells := rowOf(item)
			for i, c := range s.columns {
				args = append(args, sqlValue(c.typ, cells[i]))
			}
		}
		insert := "INSERT INTO " + string(s.table) + " VALUES " + strings.Repeat(tuple, len(batch))[1:]
		if _, err := db.ExecContext(ctx, insert, args...); err != nil {
			return fmt.Errorf("filling %s: %w", s.table, err)
		}
	}
	return nil
}

// sqlValue gives times as text, so that the DSN's time zone plays no part.
func sqlValue(typ *columnType, c cell) any {
	switch {
	case !c.valid:
		return nil
	case typ == varcharType:
		return c.text
	case typ == datetimeType:
		return time.Unix(c.number, 0).UTC().Format(time.DateTime)
	case typ == decimalType:
		return Cents(c.number).String()
	default:
		return c.number
	}
}

// QueryRevenue is [Shop.Revenue] as MySQL's own SUM over the tables in db.
func QueryRevenue(ctx context.Context, db *sql.DB, paid ...int) (map[string]string, error) {
	statuses := "NULL"
	for _, status := range paid {
		statuses += fmt.Sprintf(",%d", status)
	}
	rows, err := db.QueryContext(ctx, `
		SELECT COALESCE(category_id, 'null'), SUM(money * amount) AS revenue
		FROM orderdetail JOIN ordermain ON oid = order_id
		WHERE status IN (`+statuses+`)
		GROUP BY category_id HAVING revenue <> 0`)
	if err != nil {
		return nil, fmt.Errorf("summing revenue: %w", err)
	}
	defer rows.Close()
	revenue := map[string]string{}
	for rows.Next() {
		var category, sum string
		if err := rows.Scan(&category, &sum); err != nil {
			return nil, fmt.Errorf("reading revenue: %w", err)
		}
		revenue[category] = sum
	}
	return revenue, rows.Err()
}

package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/sqlkit"
	"github.com/millrace-go/millrace/topology"
)

// A target is a sink's table as the server has it.
type target[T any] struct {
	table    cdc.Table[T]
	database string
	columns  []targetColumn
	// A statement is head, then row for each row, then tail.
	head, row, tail string
	maxPacket       int
	expires         time.Time
}

type targetColumn struct {
	name, sqlType string
	scale         int
}

func prepareTarget[T any](ctx context.Context, db *DB, table cdc.Table[T], options sinkOptions) (*target[T], error) {
	database, name := table.Split()
	for _, t := range [...][2]string{{name, options.definitions}, {positionsTable, positionsDefinitions}, {refusalsTable, refusalsDefinitions}} {
		if err := db.ensureTransactional(ctx, database, t[0], t[1]); err != nil {
			return nil, err
		}
	}
	d, err := describe(ctx, db, table)
	if err != nil {
		return nil, err
	}
	reader, err := cdc.NewResultReader(d.table)
	if err != nil {
		return nil, err
	}
	t := &target[T]{table: d.table, database: database, expires: time.Now().Add(describeEvery)}
	var names, updates []string
	for _, c := range reader.Columns() {
		if c.Absent {
			return nil, topology.Stop(fmt.Errorf("%v: table %s has no column %s; add it, map it, or tag its field `cdc:\"-\"`", db, table.Name, c.Name))
		}
		sqlType := d.table.Types[c.Name]
		t.columns = append(t.columns, targetColumn{c.Name, sqlType, column{sqlType: sqlType}.scale()})
		names, updates = append(names, sqlkit.Quote(c.Name)), append(updates, sqlkit.Quote(c.Name)+" = VALUES("+sqlkit.Quote(c.Name)+")")
	}
	into := "INSERT INTO " + sqlkit.Qualified(database, name) + " (" + strings.Join(names, ", ") + ") "
	t.head, t.row = into+"VALUES ", "("+repeated("?", len(names))+")"
	if options.upsert {
		t.tail = " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", ")
		if err := db.requireUniqueKey(ctx, database, name, reader.Columns()); err != nil {
			return nil, err
		}
	}
	// This writes nothing, but needs the same privileges.
	if _, err := db.pool.ExecContext(ctx, into+"SELECT "+repeated("NULL", len(names))+" FROM DUAL WHERE FALSE"+t.tail); err != nil {
		return nil, db.explainWrite(err)
	}
	if err := db.pool.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&t.maxPacket); err != nil {
		return nil, db.explain(err)
	}
	return t, nil
}

// ensureTransactional creates the table if it is absent and has definitions. It looks first,
// since even CREATE TABLE IF NOT EXISTS needs the privilege.
func (db *DB) ensureTransactional(ctx context.Context, database, name, definitions string) error {
	table := sqlkit.Qualified(database, name)
	err := db.probe(ctx, "SELECT 1 FROM "+table)
	if sqlkit.ErrorNumber(err) == sqlkit.NoSuchTable && definitions != "" {
		statement := "CREATE TABLE IF NOT EXISTS " + table + " (" + definitions + ") ENGINE = InnoDB DEFAULT CHARSET = utf8mb4"
		if _, err = db.pool.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%w, or run: %s", db.explainWrite(err), statement)
		}
	}
	if err != nil {
		return err
	}
	engine, transactional := "", false
	err = db.query(ctx, "SELECT COALESCE(t.ENGINE, t.TABLE_TYPE), e.TRANSACTIONS FROM information_schema.TABLES t "+
		"LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE "+
		"WHERE t.TABLE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND t.TABLE_NAME = ?", []any{database, name},
		func(values [][]byte) { engine, transactional = string(values[0]), string(values[1]) == "YES" })
	if err == nil && !transactional {
		return topology.Stop(fmt.Errorf("%v: %s is a %s table, which has no transactions, so rows could be written twice; "+
			"run: ALTER TABLE %s ENGINE = InnoDB", db, name, engine, table))
	}
	return err
}

// requireUniqueKey looks for a unique index of just the key columns.
func (db *DB) requireUniqueKey(ctx context.Context, database, name string, columns []cdc.Column) error {
	var keys []string
	for _, c := range columns {
		if c.Key {
			keys = append(keys, strings.ToLower(c.Name))
		}
	}
	indexes, err := db.uniqueIndexes(ctx, database, name)
	if err != nil || slices.ContainsFunc(indexes, func(i index) bool {
		return len(i.columns) == len(keys) && !slices.ContainsFunc(i.columns, func(c string) bool { return !slices.Contains(keys, strings.ToLower(c)) })
	}) {
		return err
	}
	return topology.Stop(fmt.Errorf("%v: table %s has no primary key or unique index on (%s); add one, or mark other columns as the key",
		db, name, strings.Join(keys, ", ")))
}

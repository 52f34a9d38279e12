package mysql_test

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
)

// race runs both contenders in turn, so that they meet the same server, and reports their rates.
func race(b *testing.B, rows int, millrace, plain func()) {
	var spent [2]time.Duration
	for b.Loop() {
		for i, run := range []func(){millrace, plain} {
			start := time.Now()
			run()
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(b.N*rows)/spent[0].Seconds(), "rows/s")
	b.ReportMetric(float64(b.N*rows)/spent[1].Seconds(), "driver-rows/s")
	b.ReportMetric(100*spent[1].Seconds()/spent[0].Seconds(), "%-of-driver")
}

// benchOrders creates a table of orders, and returns a pool of the plain driver at its fastest.
func benchOrders(b *testing.B) (db *mysql.DB, plain *sql.DB) {
	dsn, _ := testenv.MySQL(b)
	db, plain = must(mysql.Open(dsn)), must(sql.Open("mysql", dsn+"?interpolateParams=true"))
	b.Cleanup(func() { db.Close(); plain.Close() })
	must(plain.ExecContext(b.Context(), "CREATE TABLE orders (oid BIGINT PRIMARY KEY, status INT, total DECIMAL(12,2), city VARCHAR(32))"))
	return db, plain
}

func numberedOrders(first, n int) []order {
	rows := make([]order, n)
	for i := range rows {
		rows[i] = order{cdc.IntID(int64(first + i)), 1, decimal.New(int64(i), 2), cdc.NotNull("北京市")}
	}
	return rows
}

func insertPlainly(b *testing.B, plain *sql.DB, rows []order) {
	arguments := make([]any, 0, 4*len(rows))
	for _, o := range rows {
		id, _ := o.ID.Int64()
		arguments = append(arguments, id, o.Status, o.Total.String(), o.City.V)
	}
	must(plain.ExecContext(b.Context(), "INSERT INTO orders VALUES "+strings.Repeat(",(?,?,?,?)", len(rows))[1:], arguments...))
}

func BenchmarkSinkBesideTheDriver(b *testing.B) {
	const rows = 2000
	db, plain := benchOrders(b)
	sink, next := must(mysql.NewSink[string](db, orders)), 0
	must(0, sink.Check(b.Context()))
	race(b, rows, func() {
		if refused := must(sink.Write(b.Context(), batchOf(next, numberedOrders(next, rows)...))); len(refused) > 0 {
			b.Fatal(refused)
		}
	}, func() {
		insertPlainly(b, plain, numberedOrders(next+rows, rows))
		next += 2 * rows
	})
}

func BenchmarkLookupBesideTheDriver(b *testing.B) {
	const rows, spacing = 1000, 20
	db, plain := benchOrders(b)
	insertPlainly(b, plain, numberedOrders(0, rows*spacing))
	find := must(mysql.Lookup(db, orders, order.key))
	var keys []cdc.ID
	var arguments []any
	for i := range int64(rows) {
		keys, arguments = append(keys, cdc.IntID(i*spacing)), append(arguments, i*spacing)
	}
	race(b, rows, func() {
		if found := must(find(b.Context(), keys)); len(found) != rows {
			b.Fatalf("found %d rows", len(found))
		}
	}, func() {
		type plainOrder struct {
			id, status  int64
			total, city sql.NullString
		}
		result := must(plain.QueryContext(b.Context(), "SELECT oid, status, total, city FROM orders WHERE oid IN ("+strings.Repeat(",?", rows)[1:]+")", arguments...))
		defer result.Close()
		found := make(map[int64]plainOrder, rows)
		for o := (plainOrder{}); result.Next(); found[o.id] = o {
			must(0, result.Scan(&o.id, &o.status, &o.total, &o.city))
		}
		if result.Err() != nil || len(found) != rows {
			b.Fatalf("found %d rows: %v", len(found), result.Err())
		}
	})
}

package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
)

type order struct {
	ID     cdc.ID           `cdc:"oid,key"`
	Status int              `cdc:"status,required"`
	Total  decimal.Decimal  `cdc:"total"`
	City   cdc.Null[string] `cdc:"city"`
}

func (o order) key() cdc.ID { return o.ID }

var orders = cdc.Table[order]{Name: "orders"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func exec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(context.WithoutCancel(t.Context()), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func open(t *testing.T, dsn string) *mysql.DB {
	t.Helper()
	db := must(mysql.Open(dsn))
	t.Cleanup(func() { db.Close() })
	return db
}

// shop returns a database that holds order 1.
func shop(t *testing.T) (string, *sql.DB) {
	t.Helper()
	dsn, db := testenv.MySQL(t)
	exec(t, db, "CREATE TABLE orders (oid bigint PRIMARY KEY, status int, total decimal(12,2), city varchar(32))",
		"INSERT INTO orders VALUES (1, 1, 20.10, '北京市')")
	return dsn, db
}

func edit(dsn string, change func(*driver.Config)) string {
	config := must(driver.ParseDSN(dsn))
	change(config)
	return config.FormatDSN()
}

func withOptions(dsn, options string) string {
	if strings.Contains(dsn, "?") {
		return dsn + "&" + options
	}
	return dsn + "?" + options
}

func wantSettingError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || mysql.IsOutage(err) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "s3cret") {
		t.Fatalf("got %v; want one line about a setting, without the password", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func TestBadDSNShowsTheFormAndNotThePassword(t *testing.T) {
	for _, dsn := range []string{
		"", "s3cret", "app:s3cret@127.0.0.1:3306/shop", "app:s3cret@tcp(127.0.0.1:3306)", "app:s3cret/x",
		"mysql://app:s3cret@127.0.0.1/shop", "mysql://app:s3cret@tcp(127.0.0.1)/shop", "app:s3cret(x)/shop",
		"app:@/s3cret@tcp(127.0.0.1)", "app:s3cret@tcp(127.0.0.1:port)/shop",
		"app:s3cret@tcp(127.0.0.1)/shop?timeout=s3cret", "app:s3cret@tcp(127.0.0.1)/shop?strict=true",
	} {
		_, err := mysql.Open(dsn)
		wantSettingError(t, err, "user:password@tcp(host:3306)/database")
	}
}

func TestWrongSettingsAreNamedAndAreNoOutage(t *testing.T) {
	dsn, _ := shop(t)
	check := func(dsn string, table cdc.Table[order]) error {
		_, err := mysql.Check(t.Context(), open(t, dsn), table)
		return err
	}
	wantSettingError(t, open(t, edit(dsn, func(c *driver.Config) { c.Passwd = "s3cret" })).Ping(t.Context()), "user and password")
	wantSettingError(t, check(edit(dsn, func(c *driver.Config) { c.DBName += "x" }), orders), "database's name")
	wantSettingError(t, check(edit(dsn, func(c *driver.Config) { c.DBName = "" }), orders), "name a database")
	wantSettingError(t, check(withOptions(dsn, "useSSL=false"), orders), "useSSL", "remove")
	wantSettingError(t, check(dsn, cdc.Table[order]{Name: "ordres"}), "ordres", "create the table")
	wantSettingError(t, check(dsn, cdc.Table[order]{Name: "orders", Columns: map[string]string{"status": "state", "city": "town"}}),
		"no column state, town", "city, oid, status, total")
}

func TestCheckNamesADeniedColumn(t *testing.T) {
	dsn, _ := shop(t)
	admin, database := testenv.MySQLAdmin(t), must(driver.ParseDSN(dsn)).DBName
	user := fmt.Sprintf("'%s'@'%%'", database)
	exec(t, admin, "CREATE USER "+user+" IDENTIFIED BY 's3cret'")
	t.Cleanup(func() { exec(t, admin, "DROP USER "+user) })
	exec(t, admin, "GRANT SELECT (oid, status, total) ON "+database+".orders TO "+user)

	db := open(t, edit(dsn, func(c *driver.Config) { c.User, c.Passwd = database, "s3cret" }))
	_, err := mysql.Check(t.Context(), db, orders)
	wantSettingError(t, err, "city", "GRANT SELECT")
}

func TestCheckFindsUnsignedColumnsAndToleratesAbsentOptionalOnes(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	exec(t, server, "CREATE TABLE orders (OID bigint unsigned PRIMARY KEY, status int unsigned)", "INSERT INTO orders VALUES (7, 2)")
	db := open(t, dsn)
	table := must(mysql.Check(t.Context(), db, orders))
	if got := fmt.Sprint(table.Unsigned, len(table.Types)); got != "[oid] 2" {
		t.Errorf("Unsigned is %v and Types %v", table.Unsigned, table.Types)
	}
	found := must(must(mysql.Lookup(db, table, order.key))(t.Context(), []cdc.ID{cdc.IntID(7)}))
	if got, want := found[cdc.IntID(7)], (order{ID: cdc.IntID(7), Status: 2}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantOrderOne(t *testing.T, find func(context.Context, []cdc.ID) (map[cdc.ID]order, error)) {
	t.Helper()
	found, err := find(t.Context(), []cdc.ID{cdc.IntID(1)})
	if want := (order{cdc.IntID(1), 1, decimal.New(2010, 2), cdc.NotNull("北京市")}); err != nil || found[want.ID] != want {
		t.Fatalf("got %v, %v", found, err)
	}
}

func TestLookupOutlivesWaitTimeout(t *testing.T) {
	dsn, server := shop(t)
	find := must(mysql.Lookup(open(t, withOptions(dsn, "wait_timeout=1")), orders, order.key))
	wantOrderOne(t, find)
	server.SetMaxOpenConns(1)
	const others = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
	for polls, connections := 0, 1; connections > 0; polls++ {
		if err := server.QueryRowContext(t.Context(), others).Scan(&connections); err != nil || polls > 300 || polls == 0 && connections == 0 {
			t.Fatalf("%d idle connections after %d polls: %v", connections, polls, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
	wantOrderOne(t, find)
}

func TestOutageIsAnErrorAndNeverAMiss(t *testing.T) {
	dsn, _ := shop(t)
	dsn, proxy := testenv.ProxyMySQL(t, dsn)
	db := open(t, dsn)
	find := must(mysql.Lookup(db, orders, order.key))
	for range 2 { // before the first connection, and with one in the pool
		proxy.Cut()
		found, err := find(t.Context(), []cdc.ID{cdc.IntID(1)})
		if _, isRows := errors.AsType[mysql.RowErrors[cdc.ID]](err); found != nil || isRows || !mysql.IsOutage(err) {
			t.Fatalf("got %v, %v", found, err)
		}
		if err := db.Ping(t.Context()); !mysql.IsOutage(err) || !strings.Contains(err.Error(), proxy.Addr()) {
			t.Fatalf("ping: %v", err)
		}
		proxy.Restore()
		wantOrderOne(t, find)
	}
}

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/mysql/binlog"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/redis"
	"github.com/millrace-go/millrace/topology"
)

const columns = "id BIGINT PRIMARY KEY, name VARCHAR(20) NOT NULL, at BIGINT NOT NULL, amount BIGINT NOT NULL, note TEXT NOT NULL"

// accounts holds the rows of the input.
var accounts = cdc.Table[event]{Name: "accounts"}

var connectorCases = []benchCase{
	{name: "MySQLLookup", want: eachRow, needsMySQL: true, declare: func(b *topology.Builder, at *site) {
		byID := topology.Read(b, events).Rekey(eventID)
		found := processors.Lookup(byID, "op", must(mysql.Lookup(must(mysql.Open(at.DSN)), accounts, eventID)), 0)
		matches(found.Rekey(func(j processors.Joined[event, event]) string { return j.Left.Key })).To(results)
	}},
	{name: "MySQLScan", want: eachRow, needsMySQL: true, needsKafkaRecords: true, ownInput: true, declare: func(b *topology.Builder, at *site) {
		processors.Scan(b, "op", must(mysql.Scan(must(mysql.Open(at.DSN)), accounts))).Rekey(event.key).To(results)
	}},
	{name: "MySQLBinlog", want: eachRow, needsMySQL: true, declare: func(b *topology.Builder, at *site) {
		source := binlog.Rows(must(binlog.Open(at.DSN, zap.NewNop())), accounts, func(e event) (int64, bool) { return e.ID, true })
		matches(processors.JoinGlobal(topology.Read(b, events), topology.NewGlobalTable(b, "global", source), eventID)).To(results)
	}},
	{name: "MySQLSink", want: eachRow, needsMySQL: true, written: rowsInMySQL, declare: func(b *topology.Builder, at *site) {
		sink := must(mysql.NewSink[string](must(mysql.Open(at.DSN)), cdc.Table[event]{Name: at.sinkTable()}, mysql.CreateIfAbsent(columns)))
		processors.WriteTo(b, events, "op", sink)
	}},
	{name: "RedisCache", want: eachRow, declare: func(b *topology.Builder, at *site) {
		cached := must(redis.Cache(must(redis.Open(at.Redis)), findAll, redis.CacheOptions{Scope: []string{at.Namespace}, TTL: time.Minute}))
		matches(processors.Lookup(topology.Read(b, events).Rekey(event.key), "op", cached, 0)).To(results)
	}},
	{name: "RedisMirror", want: eachKey, needsKafkaRecords: true, written: fieldsInRedis, declare: func(b *topology.Builder, at *site) {
		processors.WriteTo(b, topology.WithTombstones(events), "op", redis.NewSink(must(redis.Open(at.Redis)), at.Namespace, events))
	}},
}

func eventID(e event) int64 { return e.ID }

// must ends a trial's process if its connector is set up wrongly.
func must[T any](value T, err error) T {
	if err != nil {
		fatal{}.Fatalf("%v", err)
	}
	return value
}

func (at *site) sinkTable() string {
	return strings.NewReplacer("-", "_", ".", "").Replace(at.Namespace)
}

func rowsInMySQL(ctx context.Context, at *site) (total int64, err error) {
	db, err := sql.Open("mysql", at.DSN)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+at.sinkTable()).Scan(&total)
	return total, err
}

// fieldsInRedis also deletes the mirror.
func fieldsInRedis(ctx context.Context, at *site) (int64, error) {
	client := goredis.NewClient(&goredis.Options{Addr: at.Redis})
	defer client.Close()
	total, err := client.HLen(ctx, at.Namespace).Result()
	return total, errors.Join(err, client.Del(ctx, at.Namespace, at.Namespace+":millrace").Err())
}

// Load makes the table of accounts.
func (in input) Load(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "CREATE TABLE accounts ("+columns+")")
	var values []string
	for _, e := range in.events() {
		if values = append(values, fmt.Sprintf("(%d,'%s',%d,1,'%s')", e.ID, e.Key, e.At, e.Note)); err == nil && (len(values) == 5000 || e.ID == int64(in.Rows-1)) {
			_, err = db.ExecContext(ctx, "INSERT INTO accounts VALUES "+strings.Join(values, ","))
			values = values[:0]
		}
	}
	return err
}

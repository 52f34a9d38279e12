package mysql

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/sqlkit"
)

const (
	keysPerQuery = 1000
	// describeEvery bounds how long an ALTER TABLE goes unnoticed.
	describeEvery = time.Minute
)

// Lookup returns a function that reads rows by the table's one key column, in
// batches. Key returns that column of a row: an integer, a string, a [cdc.ID]
// or a [cdc.Null] of one. The server is not contacted before the first call.
//
// The function is safe for concurrent use. A key that is NULL or in no row is
// left out of its result. Keys match exactly, whatever the collation. Rows that
// cannot be read, or that share a key, come as [RowErrors] beside the good ones;
// with any other error there is no result.
func Lookup[K comparable, T any](db *DB, table cdc.Table[T], key func(T) K) (func(ctx context.Context, keys []K) (map[K]T, error), error) {
	reader, err := cdc.NewResultReader(table)
	if err != nil {
		return nil, err
	}
	if keys := slices.DeleteFunc(reader.Columns(), func(c cdc.Column) bool { return !c.Key }); len(keys) != 1 {
		return nil, fmt.Errorf("table %s has %d key columns; a lookup needs one field tagged `cdc:\",key\"`", table.Name, len(keys))
	}
	l := &lookup[K, T]{db: db, table: table, key: key, keyText: keyTextOf(reflect.TypeFor[K]())}
	if l.keyText == nil {
		return nil, fmt.Errorf("table %s: the lookup key is a %v; want an integer, a string, a cdc.ID or a cdc.Null of one", table.Name, reflect.TypeFor[K]())
	}
	return l.find, nil
}

type lookup[K comparable, T any] struct {
	db      *DB
	table   cdc.Table[T]
	key     func(T) K
	keyText keyText
	known   atomic.Pointer[recentDescription[T]]
}

type recentDescription[T any] struct {
	*description[T]
	expires time.Time
}

func (l *lookup[K, T]) describe(ctx context.Context) (*description[T], error) {
	if known := l.known.Load(); known != nil && time.Now().Before(known.expires) {
		return known.description, nil
	}
	d, err := describe(ctx, l.db, l.table)
	if err == nil {
		l.known.Store(&recentDescription[T]{d, time.Now().Add(describeEvery)})
	}
	return d, err
}

func (l *lookup[K, T]) find(ctx context.Context, keys []K) (map[K]T, error) {
	found, bad := make(map[K]T, len(keys)), RowErrors[K]{}
	asked := make(map[K]bool, len(keys))
	var distinct []K
	for _, key := range keys {
		if _, valid := l.keyText(reflect.ValueOf(key)); valid && !asked[key] {
			asked[key], distinct = true, append(distinct, key)
		}
	}
	for batch := range slices.Chunk(distinct, keysPerQuery) {
		if err := l.findBatch(ctx, batch, found, bad); err != nil {
			l.known.Store(nil) // the table may have changed
			return nil, err
		}
	}
	if len(bad) > 0 {
		return found, bad
	}
	return found, nil
}

func (l *lookup[K, T]) findBatch(ctx context.Context, keys []K, found map[K]T, bad RowErrors[K]) error {
	d, err := l.describe(ctx)
	if err != nil {
		return err
	}
	reader, err := cdc.NewResultReader(d.table)
	if err != nil {
		return err
	}
	args, matches := make([]any, 0, len(keys)), make(map[K]int, len(keys))
	for _, key := range keys {
		text, _ := l.keyText(reflect.ValueOf(key))
		if arg, ok := d.key.argument(text); ok {
			args, matches[key] = append(args, arg), 0
		}
	}
	if len(args) == 0 {
		return nil
	}
	query := d.selectAll + " WHERE " + sqlkit.Quote(d.key.name) + " IN (" + repeated(d.key.placeholder(), len(args)) + ")"
	return l.db.query(ctx, query, args, func(values [][]byte) {
		var row T
		err := reader.Read(values, &row)
		key := l.key(row)
		earlier, asked := matches[key]
		if !asked { // equal only by the collation
			return
		}
		if matches[key]++; earlier > 0 {
			err = fmt.Errorf("table %s: several rows have this %s; look up by a unique column", l.table.Name, d.key.name)
		}
		if err != nil {
			bad[key] = err
			delete(found, key)
			return
		}
		found[key] = row
	})
}

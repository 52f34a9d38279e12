package disk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/changelog"
)

// A Part is what one changelog partition has gained, up to its mark.
type Part struct {
	Mark
	Snapshot changelog.Snapshot
}

// Save writes parts atomically. It may run beside the other methods, but not beside itself. Call
// Saved afterwards.
func (db *DB) Save(parts []Part) {
	p, err := db.open()
	if err != nil {
		db.fail(err)
		return
	}
	var paths []string
	var writers errgroup.Group
	shares := split(parts, runtime.GOMAXPROCS(0))
	for i, share := range shares {
		path, marked := filepath.Join(db.dir, fmt.Sprintf("incoming-%d.tmp", i)), []Part(nil)
		if paths = append(paths, path); i == len(shares)-1 {
			marked = parts // marks sort after all data, and tables may not overlap
		}
		writers.Go(func() error { return db.writeTable(p, path, share, marked) })
	}
	if err = writers.Wait(); err == nil {
		err = p.Ingest(context.Background(), paths)
	}
	if db.fail(err); err != nil {
		for _, path := range paths {
			_ = os.Remove(path) // the disk may be full, and the next save overwrites it anyway
		}
	}
}

// Saved notes the marks of a Save that succeeded.
func (db *DB) Saved(parts []Part) {
	db.hastySaves++
	for _, part := range parts {
		db.marks[part.name()] = part.Mark
	}
}

// leastShareBytes is worth a table and a core of its own.
const leastShareBytes = 4 << 20

// split sorts parts by key, and cuts them into runs of about equal size, one for each core at most.
// Only the last may be without data.
func split(parts []Part, cores int) (shares [][]Part) {
	parts = slices.SortedFunc(slices.Values(parts), func(a, b Part) int { return bytes.Compare(dataPrefix(a.Mark), dataPrefix(b.Mark)) })
	total := 0
	for _, part := range parts {
		total += part.Snapshot.Bytes()
	}
	count, start, seen := min(cores, 1+total/leastShareBytes), 0, 0
	for i, part := range parts {
		size := part.Snapshot.Bytes()
		if size > 0 && seen > 0 && (seen+size/2)*count/total > len(shares) {
			shares, start = append(shares, parts[start:i]), i
		}
		seen += size
	}
	return append(shares, parts[start:])
}

// writeTable writes the data of some parts, which are in key order, and then the marks of others.
func (db *DB) writeTable(p *pebble.DB, path string, data, marked []Part) (err error) {
	file, err := createTableFile(path)
	if err != nil {
		return err
	}
	table := sstable.NewWriter(file, db.options.MakeWriterOptions(0, p.TableFormat()))
	defer func() { err = cmp.Or(err, table.Close()) }()

	for _, part := range data {
		key := dataPrefix(part.Mark)
		prefixLength := len(key)
		for changed, value := range part.Snapshot.Sorted() {
			if key = append(key[:prefixLength], changed...); value == nil {
				err = table.Delete(key)
			} else {
				err = table.Set(key, value)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, part := range slices.SortedFunc(slices.Values(marked), func(a, b Part) int { return cmp.Compare(a.name(), b.name()) }) {
		part.Format = format
		value, err := json.Marshal(part.Mark)
		if err == nil {
			err = table.Set([]byte("m"+part.name()), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package capture

import (
	"bytes"
	"maps"
	"time"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/replica"
)

// A knownRow is one that a topic's events leave. A table without a key can have copies of it.
type knownRow struct {
	key, row []byte
	copies   int
}

// identity is a row's key or, without one, all of it.
func identity(key, row []byte) string {
	if len(key) == 0 {
		return string(row)
	}
	return string(key)
}

// Load writes what differs between the table and its topic, which at first start is every row.
func (w *writer) Load(t *replica.Table, scan func() error) (err error) {
	w.choose(t)
	partitions, settings := w.config.Partitions, keyedSettings
	if len(t.Key) == 0 {
		partitions, settings = 1, keylessSettings
	}
	if w.output.partitions, err = w.ensureTopic(w.ctx, w.output.topic, partitions, settings); err != nil {
		return w.fail(err)
	}
	defer func() { w.known = nil }()
	if err := w.recall(t); err != nil {
		return err
	}
	if err := scan(); err != nil {
		return err
	}
	gone := &replica.Change{Table: t, At: t.From, Time: time.Now()}
	for _, known := range w.known {
		for range known.copies {
			if err := w.delete(gone, known.key, known.row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) reconcile(c *replica.Change) error {
	known := w.known[identity(w.key, w.after)]
	if known == nil || known.copies <= 0 {
		return w.event(c, replica.Scanned, w.key, null, w.after)
	}
	if known.copies--; bytes.Equal(known.row, w.after) {
		return nil
	}
	return w.event(c, replica.Updated, w.key, known.row, w.after)
}

// recall replays this capture's events about the table.
func (w *writer) recall(t *replica.Table) error {
	partitions := map[int32]map[string]*knownRow{}
	err := w.readAll(w.ctx, w.output.topic, w.admin.ListEndOffsets, func(r *kgo.Record) error {
		var e struct {
			Before, After json.RawMessage
			Op            string
			Source        struct{ Version, DB, Table string }
		}
		if json.Unmarshal(r.Value, &e) != nil || e.Source.Version != sourceVersion || e.Source.DB != t.Database || e.Source.Table != t.Name {
			return nil //nolint:nilerr // a tombstone, or another writer's record
		}
		if partitions[r.Partition] == nil || e.Op == string(replica.Truncated) {
			partitions[r.Partition] = map[string]*knownRow{}
		}
		rows := partitions[r.Partition]
		if len(e.Before) > len(null) {
			id := identity(r.Key, e.Before)
			if known := rows[id]; known != nil && known.copies > 1 {
				known.copies--
			} else {
				delete(rows, id)
			}
		}
		if len(e.After) > len(null) {
			id := identity(r.Key, e.After)
			if known := rows[id]; known != nil && r.Key == nil {
				known.copies++
			} else {
				rows[id] = &knownRow{bytes.Clone(r.Key), bytes.Clone(e.After), 1}
			}
		}
		return nil
	})
	w.known = map[string]*knownRow{}
	for _, rows := range partitions {
		maps.Copy(w.known, rows)
	}
	return err
}

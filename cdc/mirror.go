package cdc

import (
	"cmp"
	"context"
	"sync"
)

// A Mirror is a table in memory, as a stream of change events leaves it. It stands in for the
// database where there is none, as in a service's local and demo commands.
type Mirror[K comparable, T any] struct {
	keyOf func(T) K

	mu      sync.Mutex
	decoder *Decoder[T]
	rows    map[K]T
	// database is the first that was seen. [Read] refuses the rows of a second.
	database string
}

// NewMirror returns an empty mirror of table.
func NewMirror[K comparable, T any](table Table[T], keyOf func(T) K) (*Mirror[K, T], error) {
	decoder, err := NewDecoder(table)
	return &Mirror[K, T]{keyOf: keyOf, decoder: decoder, rows: map[K]T{}}, err
}

// Apply takes one Kafka record. It passes over what it cannot read, which [Read] reports.
func (m *Mirror[K, T]) Apply(key, value []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rows, _ := m.decoder.Decode(value)
	if m.decoder.Tombstone() {
		var deleted T
		if ours, err := m.decoder.DecodeKey(key, &deleted); ours && err == nil {
			delete(m.rows, m.keyOf(deleted))
		}
	}
	if database := m.decoder.Database(); len(rows) > 0 && database != "" {
		if m.database = cmp.Or(m.database, database); database != m.database {
			return
		}
	}
	for _, row := range rows {
		if row.Err != nil {
			continue
		}
		if row.Change.HasBefore {
			delete(m.rows, m.keyOf(row.Change.Before))
		}
		if id := m.keyOf(row.Change.Row); row.Change.Op == Delete {
			delete(m.rows, id)
		} else {
			m.rows[id] = row.Change.Row
		}
	}
}

// Lookup is a topology.Lookup.
func (m *Mirror[K, T]) Lookup(_ context.Context, keys []K) (map[K]T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := make(map[K]T, len(keys))
	for _, key := range keys {
		if row, ok := m.rows[key]; ok {
			found[key] = row
		}
	}
	return found, nil
}

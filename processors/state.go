package processors

import (
	"github.com/millrace-go/millrace/changelog"
)

// Value is state of a keyed processor that holds one value for each key.
type Value[K comparable, V any] struct {
	key   *K
	table *changelog.Table[K, V]
}

// NewValue opens the value state called name. Values take codec.Binary's form, and are
// limited to changelog.MaxEntryBytes.
func NewValue[V any, K comparable, Out any](k *Keyed[K, Out], name string) Value[K, V] {
	return Value[K, V]{&k.key, changelog.NewTable[K, V](k.log, name)}
}

// Get returns a copy of the current key's value. Changes to it count only once it is Set.
func (v Value[K, V]) Get() (value V, found bool) { return v.table.Get(*v.key) }

// Set stores the current key's value.
func (v Value[K, V]) Set(value V) { v.table.Put(*v.key, value) }

// Clear forgets the current key's value.
func (v Value[K, V]) Clear() { v.table.Delete(*v.key) }

// MapState is state of a keyed processor that holds a map for each key. Entries are stored
// one by one, so a key may have any number of them.
type MapState[K comparable, E, V any] struct {
	key   *K
	table *changelog.Table[entryKey[K, E], V]
}

type entryKey[K, E any] struct {
	Key   K
	Entry E
}

// NewMap opens the map state called name, from E to V.
func NewMap[E, V any, K comparable, Out any](k *Keyed[K, Out], name string) MapState[K, E, V] {
	return MapState[K, E, V]{&k.key, changelog.NewTable[entryKey[K, E], V](k.log, name)}
}

// Get returns a copy of an entry of the current key.
func (m MapState[K, E, V]) Get(entry E) (value V, found bool) {
	return m.table.Get(entryKey[K, E]{*m.key, entry})
}

// Put stores an entry of the current key.
func (m MapState[K, E, V]) Put(entry E, value V) { m.table.Put(entryKey[K, E]{*m.key, entry}, value) }

// Delete removes an entry of the current key.
func (m MapState[K, E, V]) Delete(entry E) { m.table.Delete(entryKey[K, E]{*m.key, entry}) }

package processors

import (
	"iter"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
)

// Value is state of a keyed processor that holds one value for each key.
type Value[K comparable, V any] struct {
	key     *K
	entries *expiring[K, V]
}

// NewValue opens the value state called name, with a TTL if one is given. Values take
// codec.Binary's form, and are limited to changelog.MaxEntryBytes.
func (k *Keyed[K, Out]) NewValue[V any](name string, ttl ...TTL) Value[K, V] {
	return Value[K, V]{&k.key, newExpiring[K, V](k, name, ttl)}
}

// Get returns a copy of the current key's value. Changes to it count only once it is Set.
func (v Value[K, V]) Get() (value V, found bool) { return v.entries.get(*v.key) }

// Set stores the current key's value.
func (v Value[K, V]) Set(value V) { v.entries.put(*v.key, value) }

// Clear forgets the current key's value.
func (v Value[K, V]) Clear() { v.entries.delete(*v.key) }

// MapState is state of a keyed processor that holds a map for each key. Entries are stored
// one by one, so a key may have any number of them. To list them, use an [OrderedMap].
type MapState[K comparable, E, V any] struct {
	key     *K
	entries *expiring[changelog.GroupKey[K, E], V]
}

// NewMap opens the map state called name, from E to V. A TTL applies to each entry.
func (k *Keyed[K, Out]) NewMap[E, V any](name string, ttl ...TTL) MapState[K, E, V] {
	return MapState[K, E, V]{&k.key, newExpiring[changelog.GroupKey[K, E], V](k, name, ttl)}
}

func (m MapState[K, E, V]) place(entry E) changelog.GroupKey[K, E] {
	return changelog.GroupKey[K, E]{Group: *m.key, Entry: entry}
}

// Get returns a copy of an entry of the current key.
func (m MapState[K, E, V]) Get(entry E) (value V, found bool) { return m.entries.get(m.place(entry)) }

// Put stores an entry of the current key.
func (m MapState[K, E, V]) Put(entry E, value V) { m.entries.put(m.place(entry), value) }

// Delete removes an entry of the current key.
func (m MapState[K, E, V]) Delete(entry E) { m.entries.delete(m.place(entry)) }

// Append adds values to the end of an entry that is a list, and returns the bytes that it took
// before, which is 0 for a new entry. Without a TTL, and while the list is under 4 KiB, that is
// several times as quick as Get and Put. Spread a longer list over several entries.
func Append[K comparable, E, V any](m MapState[K, E, []V], entry E, values ...V) (before int) {
	if m.entries.plain != nil {
		return changelog.Append(m.entries.plain, m.place(entry), values...)
	}
	list, found := m.Get(entry)
	if found {
		stored, _ := codec.Binary[[]V]().Append(nil, new(list)) // it has just been decoded
		before = len(stored)
	}
	m.Put(entry, append(list, values...))
	return before
}

// An OrderedMap is a [MapState] whose entries can be read in order, as codec.Key sorts
// them. It may be changed while it is read.
type OrderedMap[K comparable, E, V any] struct {
	MapState[K, E, V]
	// One of these is open, as in the MapState.
	plain  changelog.GroupedTable[K, E, V]
	leases changelog.GroupedTable[K, E, leased[V]]
}

// NewOrderedMap opens the ordered map state called name, from E to V. A TTL applies to
// each entry.
func (k *Keyed[K, Out]) NewOrderedMap[E, V any](name string, ttl ...TTL) OrderedMap[K, E, V] {
	k.requireSetup("state", name)
	var m OrderedMap[K, E, V]
	if m.key = &k.key; len(ttl) == 0 {
		m.plain = changelog.NewGroupedTable[K, E, V](k.log, name)
		m.entries = &expiring[changelog.GroupKey[K, E], V]{plain: m.plain.Table}
	} else {
		m.leases = changelog.NewGroupedTable[K, E, leased[V]](k.log, leasedName(name))
		m.entries = newLeases(k, name, m.leases.Table, ttl)
	}
	return m
}

// All yields the current key's entries in ascending order.
func (m OrderedMap[K, E, V]) All() iter.Seq2[E, V] { return m.ascend(nil) }

// From yields the entries that are not below first, in ascending order.
func (m OrderedMap[K, E, V]) From(first E) iter.Seq2[E, V] {
	return m.ascend(&first)
}

// Backward yields the current key's entries in descending order.
func (m OrderedMap[K, E, V]) Backward() iter.Seq2[E, V] { return m.descend(nil) }

// DownFrom yields the entries that are not above last, in descending order.
func (m OrderedMap[K, E, V]) DownFrom(last E) iter.Seq2[E, V] {
	return m.descend(&last)
}

// Clear removes all entries of the current key.
func (m OrderedMap[K, E, V]) Clear() {
	for entry := range m.All() {
		m.Delete(entry)
	}
}

func (m OrderedMap[K, E, V]) ascend(first *E) iter.Seq2[E, V] {
	if m.entries.plain != nil {
		return m.plain.Ascend(*m.key, first)
	}
	return m.unexpired(m.leases.Ascend(*m.key, first))
}

func (m OrderedMap[K, E, V]) descend(last *E) iter.Seq2[E, V] {
	if m.entries.plain != nil {
		return m.plain.Descend(*m.key, last)
	}
	return m.unexpired(m.leases.Descend(*m.key, last))
}

func (m OrderedMap[K, E, V]) unexpired(entries iter.Seq2[E, leased[V]]) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		for entry, held := range entries {
			if held.Expires > m.entries.now() && !yield(entry, held.Value) {
				return
			}
		}
	}
}

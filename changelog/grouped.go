package changelog

import (
	"bytes"
	"iter"

	"github.com/millrace-go/millrace/codec"
)

// A GroupKey is an entry's place in a [GroupedTable].
type GroupKey[G, E any] struct {
	Group G
	Entry E
}

// A GroupedTable is an OrderedTable that can be read one group at a time. The table may
// be changed while it is read.
type GroupedTable[G, E, V any] struct {
	OrderedTable[GroupKey[G, E], V]
	groupCodec codec.KeyCodec[G]
}

// NewGroupedTable opens the grouped table called name.
func NewGroupedTable[G, E, V any](log *Log, name string) GroupedTable[G, E, V] {
	return GroupedTable[G, E, V]{NewOrderedTable[GroupKey[G, E], V](log, name), codec.Key[G]()}
}

// Ascend yields a group's entries in ascending order, from first on, or all if it is nil.
func (t GroupedTable[G, E, V]) Ascend(group G, first *E) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		prefix, start, ok := t.bounds(group, first)
		if !ok {
			return
		}
		key, found := t.store.seek(start)
		for found && bytes.HasPrefix(key, prefix) && t.load(key) && yield(t.key.Entry, t.value) {
			key, found = t.store.seek(successor(key))
		}
	}
}

// Descend yields a group's entries in descending order, from last on, or all if it is nil.
func (t GroupedTable[G, E, V]) Descend(group G, last *E) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		prefix, start, ok := t.bounds(group, last)
		if !ok {
			return
		}
		key, found := t.store.seekBelow(beyond(start))
		for found && bytes.HasPrefix(key, prefix) && t.load(key) && yield(t.key.Entry, t.value) {
			key, found = t.store.seekBelow(key)
		}
	}
}

// bounds returns the bytes that a group's keys begin with, and the key of entry or, if
// that is nil, the prefix again.
func (t GroupedTable[G, E, V]) bounds(group G, entry *E) (prefix, start []byte, ok bool) {
	t.key.Group = group
	prefix, err := t.groupCodec.Append(nil, &t.key.Group)
	if !t.ok(err) || entry == nil {
		return prefix, prefix, err == nil
	}
	ok = t.encodeKey(GroupKey[G, E]{group, *entry})
	return prefix, t.keyBytes, ok
}

// beyond returns a bound between the keys that begin with prefix and all greater keys.
func beyond(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xFF {
			return append(prefix[:i:i], prefix[i]+1)
		}
	}
	return aboveAllKeys
}

var aboveAllKeys = bytes.Repeat([]byte{0xFF}, MaxKeyBytes+1)

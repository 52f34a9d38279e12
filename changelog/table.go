package changelog

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace-go/millrace/codec"
)

// A Table maps keys to values. Keys take codec.Key's form and values codec.Binary's.
// An entry that cannot be stored fails the record in hand; one that cannot be read
// back stops the service.
type Table[K, V any] struct {
	name       string
	store      *store
	fail       func(error)
	keyCodec   codec.Codec[K]
	valueCodec codec.Codec[V]
	shared     bool

	// Scratch space: a pointer given to a codec would otherwise cost an allocation.
	key                  K
	value                V
	keyBytes, valueBytes []byte
}

// Check reports why a table from K to V cannot be stored, or nil if it can.
func Check[K, V any]() error {
	return errors.Join(codec.Check(codec.Key[K]()), codec.Check(codec.Binary[V]()))
}

// NewTable opens the table called name.
func NewTable[K, V any](log *Log, name string) *Table[K, V] {
	return newTable[K, V](log, name, false)
}

func newTable[K, V any](log *Log, name string, ordered bool) *Table[K, V] {
	t := &Table[K, V]{
		name: name, store: log.open(name, ordered, codec.ShapeOf[K, V]()), fail: log.fail,
		keyCodec: codec.Key[K](), valueCodec: codec.Binary[V](), keyBytes: make([]byte, 0, 64), valueBytes: make([]byte, 0, 64),
	}
	t.store.form = form[K, V]{}
	t.ok(Check[K, V]())
	return t
}

// Reader returns a Get of its own for another goroutine. Any number of readers may run at
// once, but not beside a change to the table.
func (t *Table[K, V]) Reader(fail func(error)) func(K) (V, bool) {
	reader := &Table[K, V]{name: t.name, store: t.store, fail: fail, keyCodec: t.keyCodec, valueCodec: t.valueCodec, shared: true, keyBytes: make([]byte, 0, 64)}
	return reader.Get
}

func (t *Table[K, V]) ok(err error) bool {
	if err != nil {
		t.fail(fmt.Errorf("state %q: %w", t.name, err))
	}
	return err == nil
}

func (t *Table[K, V]) decoded(err error) bool {
	return err == nil || t.ok(fmt.Errorf("%w: %w", ErrUnreadable, err))
}

func (t *Table[K, V]) encodeKey(key K) bool {
	var err error
	t.key = key
	t.keyBytes, err = t.keyCodec.Append(t.keyBytes[:0], &t.key)
	return t.ok(err)
}

// Get returns a copy of key's value.
func (t *Table[K, V]) Get(key K) (value V, found bool) {
	if !t.encodeKey(key) {
		return value, false
	}
	var data []byte
	if t.shared {
		data, found = t.store.peek(t.keyBytes)
	} else {
		data, found = t.store.get(t.keyBytes)
	}
	if !found || !t.decoded(t.valueCodec.Decode(data, &t.value)) {
		return value, false
	}
	return t.value, true
}

// Put sets key's value. Later changes to what value points to do not reach the table.
func (t *Table[K, V]) Put(key K, value V) {
	var err error
	t.value = value
	t.valueBytes, err = t.valueCodec.Append(t.valueBytes[:0], &t.value)
	if t.ok(err) && t.encodeKey(key) {
		t.putEncoded()
	}
}

func (t *Table[K, V]) putEncoded() {
	if t.ok(t.checkSize()) {
		t.store.put(t.keyBytes, t.valueBytes)
	}
}

func (t *Table[K, V]) checkSize() error {
	switch size := len(t.keyBytes) + len(t.valueBytes); {
	case len(t.keyBytes) > MaxKeyBytes:
		return fmt.Errorf("the key takes %d bytes, and the limit is %d", len(t.keyBytes), MaxKeyBytes)
	case size > MaxEntryBytes:
		return fmt.Errorf("the entry takes %d bytes, and the limit is %d; spread it over several entries", size, MaxEntryBytes)
	case t.store.arena.full():
		return errors.New("the table is full; use more partitions")
	}
	return nil
}

// Delete removes key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	if t.encodeKey(key) {
		t.store.delete(t.keyBytes)
	}
}

// An OrderedTable is a Table that can also be read in key order. A struct key
// orders field by field.
type OrderedTable[K, V any] struct {
	*Table[K, V]
}

// NewOrderedTable opens the ordered table called name.
func NewOrderedTable[K, V any](log *Log, name string) OrderedTable[K, V] {
	return OrderedTable[K, V]{newTable[K, V](log, name, true)}
}

// All yields every entry in ascending order. The table may be changed meanwhile.
func (t OrderedTable[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { t.ascend(nil, yield) }
}

// From yields the entries whose key is not below first, in ascending order. The
// table may be changed meanwhile.
func (t OrderedTable[K, V]) From(first K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if t.encodeKey(first) {
			t.ascend(t.keyBytes, yield)
		}
	}
}

// DownFrom yields the entries whose key is not above last, in descending order. The
// table may be changed meanwhile.
func (t OrderedTable[K, V]) DownFrom(last K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if !t.encodeKey(last) {
			return
		}
		key, found := t.store.seekBelow(successor(bytes.Clone(t.keyBytes)))
		for found && t.load(key) && yield(t.key, t.value) {
			key, found = t.store.seekBelow(key)
		}
	}
}

func (t OrderedTable[K, V]) ascend(from []byte, yield func(K, V) bool) {
	key, found := t.store.seek(from)
	for found && t.load(key) && yield(t.key, t.value) {
		key, found = t.store.seek(successor(key))
	}
}

func (t OrderedTable[K, V]) load(key []byte) bool {
	value, _ := t.store.get(key)
	return t.decoded(t.keyCodec.Decode(key, &t.key)) && t.decoded(t.valueCodec.Decode(value, &t.value))
}

// successor returns the least byte string above key, reusing its memory.
func successor(key []byte) []byte { return append(key, 0) }

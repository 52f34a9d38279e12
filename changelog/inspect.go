package changelog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/codec"
)

// A Form turns a table's stored bytes into what people read, for queries.
type Form interface {
	// Shape is how the table is stored.
	Shape() codec.Shape
	// ParseKey reads a key as codec.Text spells it or, if that cannot, as JSON.
	ParseKey(text string) (key []byte, err error)
	// KeyText is the inverse of ParseKey.
	KeyText(key []byte) (string, error)
	// ZeroKeyText shows how keys are spelled.
	ZeroKeyText() string
	// JSON renders an entry.
	JSON(key, value []byte) (keyJSON, valueJSON []byte, err error)
}

type form[K, V any] struct{}

func (form[K, V]) Shape() codec.Shape { return codec.ShapeOf[K, V]() }

func (form[K, V]) spelling() codec.Codec[K] {
	if text := codec.Text[K](); codec.Check(text) == nil {
		return text
	}
	return codec.JSON[K]()
}

func (f form[K, V]) ParseKey(text string) ([]byte, error) {
	var key K
	if err := f.spelling().Decode([]byte(text), &key); err != nil {
		return nil, fmt.Errorf("not a key of type %v: %w", reflect.TypeFor[K](), err)
	}
	return codec.Key[K]().Append(nil, &key)
}

func (f form[K, V]) KeyText(data []byte) (string, error) {
	var key K
	if err := codec.Key[K]().Decode(data, &key); err != nil {
		return "", err
	}
	text, err := f.spelling().Append(nil, &key)
	return string(text), err
}

func (f form[K, V]) ZeroKeyText() string {
	text, _ := f.spelling().Append(nil, new(K)) // no example, then
	return string(text)
}

func (form[K, V]) JSON(key, value []byte) (keyJSON, valueJSON []byte, err error) {
	if keyJSON, err = render(codec.Key[K](), key); err == nil {
		valueJSON, err = render(codec.Binary[V](), value)
	}
	return keyJSON, valueJSON, err
}

// render falls back on a string for what JSON cannot say, such as NaN.
func render[T any](stored codec.Codec[T], data []byte) ([]byte, error) {
	var value T
	if err := stored.Decode(data, &value); err != nil {
		return nil, err
	}
	if text, err := json.Marshal(&value); err == nil {
		return text, nil
	}
	return json.Marshal(fmt.Sprintf("%+v", value))
}

// Forms returns the tables that can be queried, by name: all but buffers, and the engine's
// own, whose names begin with a dot.
func (l *Log) Forms() map[string]Form {
	forms := map[string]Form{}
	for _, t := range l.tables {
		if t.form != nil && !strings.HasPrefix(t.name, ".") {
			forms[t.name] = t.form
		}
	}
	return forms
}

// Peek returns the stored value of a key of one of [Log.Forms]. The bytes never change.
func (l *Log) Peek(table string, key []byte) (value []byte, found bool) {
	return l.table([]byte(table)).peek(key)
}

// Keys returns a table's least keys, up to limit, that are not below from and, unless to is nil,
// are below to. For a table that is not ordered it looks at every key in memory.
func (l *Log) Keys(table string, from, to []byte, limit int) [][]byte {
	s, least := l.table([]byte(table)), leastKeys{below: to, limit: limit}
	if s.order != nil {
		for key := range s.order.from(from) {
			if !least.add(bytes.Clone(key)) || len(least.keys) >= limit {
				break
			}
		}
	} else {
		for _, e := range s.arena.current(refTo(0, 0)) {
			if !e.is(flagDeleted) && bytes.Compare(e.key(), from) >= 0 {
				least.add(e.key())
			}
		}
	}
	least.trim()
	for at := from; s.partial; {
		key, found := s.own(s.disk.Seek(s.diskKey(at)))
		if !found || !least.wants(key) {
			break
		}
		if s.entry(key) == nil {
			least.add(key)
		}
		at = successor(bytes.Clone(key))
	}
	least.trim()
	return least.keys
}

// leastKeys keeps the least of the distinct keys that it is given, in bounded memory.
type leastKeys struct {
	keys  [][]byte
	below []byte
	limit int
}

func (l *leastKeys) wants(key []byte) bool { return l.below == nil || bytes.Compare(key, l.below) < 0 }

func (l *leastKeys) add(key []byte) bool {
	if !l.wants(key) {
		return false
	}
	if l.keys = append(l.keys, key); len(l.keys) >= 2*l.limit {
		l.trim()
	}
	return true
}

func (l *leastKeys) trim() {
	slices.SortFunc(l.keys, bytes.Compare)
	if len(l.keys) >= l.limit {
		l.keys, l.below = l.keys[:l.limit], l.keys[l.limit-1]
	}
}

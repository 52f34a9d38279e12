package changelog

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// An order is a sorted set of keys. They lie packed in pages, because a tree with an item for each
// costs an allocation a key, a cache miss a comparison, and the collector's time.
type order struct {
	pages *btree.BTreeG[*page]
	probe page
	bytes int // of memory, roughly
}

// A page has the keys from its bound up to that of the next. Only the first can be empty.
type page struct {
	bound  []byte
	data   []byte   // { length in 2 bytes | key }, also of keys that have been removed
	places []uint32 // in data, sorted by key
	live   int      // the bytes of data that places point to
}

const (
	pageBytes = 4 << 10
	// keyOverhead allows for pages that are half full.
	keyOverhead = 12
)

func newOrder() *order {
	less := func(a, b *page) bool { return bytes.Compare(a.bound, b.bound) < 0 }
	o := &order{pages: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
	o.pages.Set(new(page))
	return o
}

func (p *page) keyAt(place uint32) []byte {
	return p.data[place+2:][:binary.LittleEndian.Uint16(p.data[place:])]
}

// search returns the number of the page's keys that are below key.
func (p *page) search(key []byte) int {
	below, _ := slices.BinarySearchFunc(p.places, key, func(place uint32, key []byte) int { return bytes.Compare(p.keyAt(place), key) })
	return below
}

func (p *page) insert(i int, key []byte) {
	p.places, p.live = slices.Insert(p.places, i, uint32(len(p.data))), p.live+2+len(key)
	p.data = append(binary.LittleEndian.AppendUint16(p.data, uint16(len(key))), key...)
}

// packed returns a page of some of p's keys, with room for as many again.
func (p *page) packed(bound []byte, places []uint32) page {
	room := min(2*p.live, pageBytes+pageBytes/8)
	packed := page{bound: bound, data: make([]byte, 0, room), places: make([]uint32, 0, 2*len(places))}
	for i, place := range places {
		packed.insert(i, p.keyAt(place))
	}
	return packed
}

func (o *order) pageOf(key []byte) (found *page) {
	o.probe.bound = key
	o.pages.Descend(&o.probe, func(p *page) bool {
		found = p
		return false
	})
	return found
}

// insert takes a key that is absent.
func (o *order) insert(key []byte) {
	p := o.pageOf(key)
	p.insert(p.search(key), key)
	o.bytes += 2*len(key) + keyOverhead
	if len(p.data) <= pageBytes {
		return
	}
	kept := len(p.places)
	if p.live > pageBytes/2 && kept > 1 {
		kept /= 2
		o.pages.Set(new(p.packed(bytes.Clone(p.keyAt(p.places[kept])), p.places[kept:])))
	}
	*p = p.packed(p.bound, p.places[:kept])
}

// remove takes a key that is present.
func (o *order) remove(key []byte) {
	p := o.pageOf(key)
	i := p.search(key)
	p.places, p.live = slices.Delete(p.places, i, i+1), p.live-2-len(key)
	o.bytes -= 2*len(key) + keyOverhead
	if len(p.places) == 0 && p.bound != nil {
		o.pages.Delete(p)
	} else if p.live < cap(p.data)/16 {
		*p = p.packed(p.bound, p.places)
	}
}

// from yields the keys that are not below first, ascending. They must be neither kept nor changed meanwhile.
func (o *order) from(first []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		within := func(p *page, i int) bool {
			return !slices.ContainsFunc(p.places[i:], func(place uint32) bool { return !yield(p.keyAt(place)) })
		}
		if start := o.pageOf(first); within(start, start.search(first)) {
			o.pages.Ascend(start, func(p *page) bool { return p == start || within(p, 0) })
		}
	}
}

// below returns a copy of the greatest key that is below limit.
func (o *order) below(limit []byte) (key []byte, found bool) {
	o.probe.bound = limit
	o.pages.Descend(&o.probe, func(p *page) bool {
		if i := p.search(limit); i > 0 {
			key, found = bytes.Clone(p.keyAt(p.places[i-1])), true
		}
		return !found
	})
	return key, found
}

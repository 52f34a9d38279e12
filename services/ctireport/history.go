package main

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/millrace-go/millrace/processors"
)

// A step is a subject's entry into a state. The zero step, which has no state, is none.
type step struct {
	Time, Partition, Offset int64
	State                   string
}

// compareSteps gives a tie in time to the later arrival or, between partitions, which have no
// order of arrival that a replay would keep, to the higher one.
func compareSteps(a, b step) int {
	if a.Time != b.Time {
		return cmp.Compare(a.Time, b.Time)
	}
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}

// A history holds each subject's steps by window, unsorted and packed in pages, so that adding
// one costs the same in whatever order they come and however many there are.
type history struct {
	pages  processors.OrderedMap[string, pageID, page]
	packed []byte
	steps  []step
}

// A pageID has the number 0 for the page that is being filled.
type pageID struct {
	WindowEnd int64
	Number    int
}

// A page is { uvarint(window end - time) | uvarint(partition) | uvarint(offset) | uvarint(len) | state }.
type page = []byte

const fullPageBytes = 900

// add reports whether the step is the first of its window.
func (h *history) add(windowEnd int64, s step) (first bool) {
	h.packed = h.packed[:0]
	for _, n := range [...]int64{windowEnd - s.Time, s.Partition, s.Offset, int64(len(s.State))} {
		h.packed = binary.AppendUvarint(h.packed, uint64(n))
	}
	h.packed = append(h.packed, s.State...)
	open := pageID{windowEnd, 0}
	before := processors.Append(h.pages.MapState, open, h.packed...)
	if before >= fullPageBytes {
		full, _ := h.pages.Get(open)
		for last := range h.pages.DownFrom(pageID{windowEnd, math.MaxInt}) {
			h.pages.Put(pageID{windowEnd, last.Number + 1}, full)
			break
		}
		h.pages.Put(open, page{})
	}
	return before == 0
}

func appendSteps(steps []step, p page, windowEnd int64) []step {
	text, at := string(p), 0
	next := func() int64 {
		n, size := binary.Uvarint(p[at:])
		at += size
		return int64(n)
	}
	for at < len(text) {
		s, length := step{Time: windowEnd - next(), Partition: next(), Offset: next()}, int(next())
		s.State, at = text[at:at+length], at+length
		steps = append(steps, s)
	}
	return steps
}

// window returns a window's steps in order. They are valid until the next call.
func (h *history) window(end int64) []step {
	h.steps = h.steps[:0]
	for number := 0; ; number++ {
		p, found := h.pages.Get(pageID{end, number})
		if !found {
			break
		}
		h.steps = appendSteps(h.steps, p, end)
	}
	slices.SortFunc(h.steps, compareSteps)
	return h.steps
}

const earlier, later = -1, 1

// neighbour returns the step that is closest to s on one side, or none.
func (h *history) neighbour(windowEnd int64, s step, side int) (closest step) {
	pages := h.pages.From(pageID{windowEnd, 0})
	if side == earlier {
		pages = h.pages.DownFrom(pageID{windowEnd, math.MaxInt})
	}
	for id, p := range pages {
		if closest.State != "" && id.WindowEnd != windowEnd {
			break
		}
		windowEnd, h.steps = id.WindowEnd, appendSteps(h.steps[:0], p, id.WindowEnd)
		for _, other := range h.steps {
			if compareSteps(other, s) == side && (closest.State == "" || compareSteps(closest, other) == side) {
				closest = other
			}
		}
	}
	return closest
}

// forget drops the windows that end by a time. It returns their last step, if they had any, and
// whether other windows remain.
func (h *history) forget(until int64) (last step, remain bool) {
	last = h.neighbour(until, step{Time: until, Partition: -1}, earlier)
	for id := range h.pages.All() {
		if id.WindowEnd > until {
			return last, true
		}
		h.pages.Delete(id)
	}
	return last, false
}

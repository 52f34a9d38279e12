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

type page struct {
	// Steps is { uvarint(window end - time) | uvarint(partition) | uvarint(offset) | uvarint(len) | state }.
	Steps []byte
	// Full counts the window's other pages, in page 0.
	Full int
}

const fullPageBytes = 400

// add reports whether the step is the first of its window.
func (h *history) add(windowEnd int64, s step) (first bool) {
	open, found := h.pages.Get(pageID{windowEnd, 0})
	if len(open.Steps) >= fullPageBytes {
		h.pages.Put(pageID{windowEnd, open.Full + 1}, page{Steps: open.Steps})
		open = page{Full: open.Full + 1}
	}
	h.packed = append(h.packed[:0], open.Steps...)
	for _, n := range [...]int64{windowEnd - s.Time, s.Partition, s.Offset, int64(len(s.State))} {
		h.packed = binary.AppendUvarint(h.packed, uint64(n))
	}
	h.packed = append(h.packed, s.State...)
	h.pages.Put(pageID{windowEnd, 0}, page{h.packed, open.Full})
	return !found
}

func (p page) appendSteps(steps []step, windowEnd int64) []step {
	text, at := string(p.Steps), 0
	next := func() int64 {
		n, size := binary.Uvarint(p.Steps[at:])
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
	open, _ := h.pages.Get(pageID{end, 0})
	h.steps = open.appendSteps(h.steps[:0], end)
	for number := 1; number <= open.Full; number++ {
		full, _ := h.pages.Get(pageID{end, number})
		h.steps = full.appendSteps(h.steps, end)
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
		windowEnd, h.steps = id.WindowEnd, p.appendSteps(h.steps[:0], id.WindowEnd)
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

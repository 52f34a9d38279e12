package processors

import (
	"slices"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A windowPartial is the merged records of one key that belong in the same windows.
//
// The sender cannot know whether idleness or a drain has closed those windows, in which case
// every record must reach the late output as itself. So the records travel along, packed, and
// the receiver skips them in one step unless that has happened.
type windowPartial[A any] struct {
	// First and Last are window ends. First is the greater if the records are late by their
	// own watermark, or have no window.
	First, Last int64
	Total       A
	// Members is in memberCodec's form.
	Members []byte
}

const (
	// A key starts another partial once its members take this much.
	maxPartialBytes  = 4 << 10
	maxCombinedBytes = 2 << 20
)

// combineWindows merges records in memory, until a commit or until their window is due.
func combineWindows[K comparable, V, A any](stream topology.Stream[K, V], windows Windows, fold windowFold[V, A]) topology.Stream[K, windowPartial[A]] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "Combine", KeepsKeys: true})
	in, out := o.AddInput(stream), o.AddOutput[K, windowPartial[A]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		c := &windowCombiner[K, V, A]{
			journal: ctx.Journal(), out: out.Open(ctx), grid: windows.grid(), fold: fold, members: newMemberCodec[V](),
			bySpan: map[windowSpan]*spanPartials[K, A]{}, earliest: topology.Never, undo: make([]combineUndo[K, A], 0, 1),
		}
		in.Open(ctx, c.add)
		ctx.OnFlush(func() { c.flush(topology.Never) })
		ctx.OnAdvance(c.advance)
	})
	return out.Stream()
}

type windowSpan struct{ first, last int64 }

// due is the time at which the first of the windows closes.
func (s windowSpan) due() int64 { return min(s.first, s.last) }

// spanPartials are the partials that belong in one span of windows.
type spanPartials[K comparable, A any] struct {
	windowSpan
	partials []openPartial[K, A]
	// filling has the place in partials that each key is filling.
	filling map[K]int32
	bytes   int
}

type openPartial[K, A any] struct {
	partialState[A]
	key K
}

type partialState[A any] struct {
	total    A
	members  []byte
	last     memberMark
	greatest topology.Origin
}

type windowCombiner[K comparable, V, A any] struct {
	journal *changelog.Journal
	out     *topology.Emitter[K, windowPartial[A]]
	grid    grid
	fold    windowFold[V, A]
	members memberCodec[V]

	// spans are in the order they began, and spare has emptied ones.
	spans, spare []*spanPartials[K, A]
	bySpan       map[windowSpan]*spanPartials[K, A]
	recent       *spanPartials[K, A]
	earliest     int64 // that a span is due
	bytes, count int   // of all partials

	undo     []combineUndo[K, A]
	lastSeen uint64 // for Journal.Settled
}

type combineUndo[K comparable, A any] struct {
	span   *spanPartials[K, A]
	place  int32
	before partialState[A]
}

func (c *windowCombiner[K, V, A]) add(r *topology.Record[K, V]) (err error) {
	first, last := c.grid.ends(r.Time)
	if first > last {
		last = topology.NoTime
	} else if first <= r.Watermark {
		first = min(c.grid.endBy(r.Watermark), last) + c.grid.slide
	}
	span := c.spanOf(windowSpan{first, last})
	place, found := span.filling[r.Key]
	if !found || len(span.partials[place].members) >= maxPartialBytes {
		place, c.count = span.start(r.Key), c.count+1
	}
	p := &span.partials[place]
	if c.journal.Settled(&c.lastSeen) {
		c.undo = c.undo[:0]
	}
	c.journal.Record(c, uint64(len(c.undo)))
	c.undo = append(c.undo, combineUndo[K, A]{span, place, p.partialState})

	before := len(p.members)
	if first <= last {
		p.total = c.fold.add(p.total, before > 0, r.Value)
	}
	if before == 0 || originAfter(r.Origin, p.greatest) {
		p.greatest = r.Origin
	}
	p.members, err = c.members.append(p.members, &p.last, &r.Value, &r.Meta)
	span.bytes, c.bytes = span.bytes+len(p.members)-before, c.bytes+len(p.members)-before
	return err
}

// Undo takes back one add. It may leave a partial without members.
func (c *windowCombiner[K, V, A]) Undo(mark uint64) {
	u := &c.undo[mark]
	u.span.partials[u.place].partialState = u.before
}

func originAfter(a, b topology.Origin) bool {
	return a.Partition == b.Partition && a.Offset > b.Offset || a.Compare(b) > 0
}

// start takes over the memory of the partial that last had the place.
func (s *spanPartials[K, A]) start(key K) (place int32) {
	place, s.partials = int32(len(s.partials)), slices.Grow(s.partials, 1)[:len(s.partials)+1]
	s.partials[place] = openPartial[K, A]{partialState[A]{members: s.partials[place].members[:0]}, key}
	s.filling[key] = place
	return place
}

func (c *windowCombiner[K, V, A]) spanOf(span windowSpan) *spanPartials[K, A] {
	if c.recent != nil && c.recent.windowSpan == span {
		return c.recent
	}
	if c.recent = c.bySpan[span]; c.recent != nil {
		return c.recent
	}
	// Late records make many small spans, which are not worth a large one's memory.
	if last := len(c.spare) - 1; last >= 0 && span.first <= span.last {
		c.recent, c.spare = c.spare[last], c.spare[:last]
	} else {
		c.recent = &spanPartials[K, A]{filling: map[K]int32{}}
	}
	c.recent.windowSpan, c.bySpan[span] = span, c.recent
	c.spans, c.earliest = append(c.spans, c.recent), min(c.earliest, span.due())
	return c.recent
}

func (c *windowCombiner[K, V, A]) advance(p topology.Progress) topology.Standing {
	if p.Drained || c.bytes >= maxCombinedBytes || c.count >= maxPendingKeys {
		c.flush(topology.Never)
	} else if p.Horizon >= c.earliest {
		c.flush(p.Horizon)
	}
	return topology.Standing{Reached: topology.NoTime, Hold: justBefore(c.earliest)}
}

// flush sends the spans that are due by a time.
func (c *windowCombiner[K, V, A]) flush(until int64) {
	c.earliest, c.recent = topology.Never, nil
	c.spans = slices.DeleteFunc(c.spans, func(span *spanPartials[K, A]) bool {
		if span.due() > until {
			c.earliest = min(c.earliest, span.due())
			return false
		}
		c.send(span)
		return true
	})
}

func (c *windowCombiner[K, V, A]) send(span *spanPartials[K, A]) {
	const maxSpareSpans = 2
	kept := 0 // bytes left for reuse
	for i := range span.partials {
		p := &span.partials[i]
		if len(p.members) > 0 {
			c.out.Emit(p.key, windowPartial[A]{span.first, span.last, p.total, p.members}, &topology.Meta{Origin: p.greatest})
		}
		if kept += cap(p.members); kept > maxCombinedBytes {
			p.members = nil
		}
	}
	c.bytes, c.count = c.bytes-span.bytes, c.count-len(span.partials)
	delete(c.bySpan, span.windowSpan)
	if len(c.spare) < maxSpareSpans && span.first <= span.last {
		clear(span.filling)
		span.partials, span.bytes, c.spare = span.partials[:0], 0, append(c.spare, span)
	}
}

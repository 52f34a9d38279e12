package processors

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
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
	// Members is { uvarint(len(row)) | row }. A row is a record without its key, and with its
	// time and watermark counted from Last.
	Members []byte
}

const (
	maxPartialBytes  = 32 << 10
	maxCombinedBytes = 2 << 20
)

type memberCodec[V any] struct {
	codec  codec.Codec[topology.Record[struct{}, V]]
	record topology.Record[struct{}, V]
	row    []byte
}

func newMemberCodec[V any]() memberCodec[V] {
	return memberCodec[V]{codec: topology.RecordCodec[struct{}, V]()}
}

// encode returns a row that is valid until the next call.
func (m *memberCodec[V]) encode(value V, meta *topology.Meta, last int64) (row []byte, err error) {
	m.record.Value, m.record.Meta = value, *meta
	m.record.Time, m.record.Watermark = meta.Time-last, meta.Watermark-last
	if m.row, err = m.codec.Append(m.row[:0], &m.record); err == nil && len(m.row) > changelog.MaxEntryBytes {
		err = fmt.Errorf("the record takes %d bytes, and the limit is %d", len(m.row), changelog.MaxEntryBytes)
	}
	return m.row, err
}

// unpack yields a partial's records. Each is valid until the next.
func unpack[K, V, A any](ctx *topology.Context, m *memberCodec[V], key K, p *windowPartial[A]) iter.Seq[*topology.Record[K, V]] {
	return func(yield func(*topology.Record[K, V]) bool) {
		r := topology.Record[K, V]{Key: key}
		for rest := p.Members; len(rest) > 0; {
			length, n := binary.Uvarint(rest)
			if n <= 0 || length > uint64(len(rest)-n) {
				ctx.Fail(changelog.ErrUnreadable)
				return
			}
			if !readable(ctx, m.codec.Decode(rest[n:n+int(length)], &m.record)) {
				return
			}
			rest, r.Value, r.Meta = rest[n+int(length):], m.record.Value, m.record.Meta
			r.Time, r.Watermark = r.Time+p.Last, r.Watermark+p.Last
			if !yield(&r) {
				return
			}
		}
	}
}

// readable stops the service if stored bytes did not decode.
func readable(ctx *topology.Context, err error) bool {
	if err != nil {
		ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
	}
	return err == nil
}

// combineWindows merges records in memory, until a commit or until their window is due.
func combineWindows[K comparable, V, A any](stream topology.Stream[K, V], windows Windows, fold windowFold[V, A]) topology.Stream[K, windowPartial[A]] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "Combine", KeepsKeys: true})
	in, out := topology.AddInput(o, stream), topology.AddOutput[K, windowPartial[A]](o, "results")
	o.OnOpen(func(ctx *topology.Context) {
		c := &windowCombiner[K, V, A]{
			journal: ctx.Journal(), out: out.Open(ctx), grid: windows.grid(), fold: fold, members: newMemberCodec[V](),
			spans: map[windowSpan]map[K]int32{}, earliest: topology.Never,
		}
		in.Open(ctx, c.add)
		ctx.OnFlush(c.flush)
		ctx.OnAdvance(c.advance)
	})
	return out.Stream()
}

type windowSpan struct{ first, last int64 }

type windowCombiner[K comparable, V, A any] struct {
	journal *changelog.Journal
	out     *topology.Emitter[K, windowPartial[A]]
	grid    grid
	fold    windowFold[V, A]
	members memberCodec[V]

	partials []topology.Record[K, windowPartial[A]]
	// spans has the place in partials that each key is filling. recent is one of its maps,
	// and spare has emptied ones.
	spans      map[windowSpan]map[K]int32
	recent     map[K]int32
	recentSpan windowSpan
	spare      []map[K]int32
	earliest   int64 // of the windows that wait for a partial
	bytes      int

	undo     []combineUndo[A]
	lastSeen uint64 // for Journal.Settled
}

type combineUndo[A any] struct {
	place, length int32
	total         A
	origin        topology.Origin
}

func (c *windowCombiner[K, V, A]) add(r *topology.Record[K, V]) error {
	first, last := c.grid.ends(r.Time)
	if first > last {
		last = topology.NoTime
	} else if first <= r.Watermark {
		first = min(c.grid.endBy(r.Watermark), last) + c.grid.slide
	}
	row, err := c.members.encode(r.Value, &r.Meta, last)
	if err != nil {
		return err
	}
	place := c.place(r.Key, windowSpan{first, last}, len(row))
	p := &c.partials[place]
	members := p.Value.Members
	if c.journal.Settled(&c.lastSeen) {
		c.undo = c.undo[:0]
	}
	c.journal.Record(c, uint64(len(c.undo)))
	c.undo = append(c.undo, combineUndo[A]{place, int32(len(members)), p.Value.Total, p.Origin})
	if first <= last {
		p.Value.Total = c.fold.add(p.Value.Total, len(members) > 0, r.Value)
	}
	if len(members) == 0 || originAfter(r.Origin, p.Origin) {
		p.Origin = r.Origin
	}
	p.Value.Members = append(binary.AppendUvarint(members, uint64(len(row))), row...)
	c.bytes += len(row)
	return nil
}

func originAfter(a, b topology.Origin) bool {
	return a.Partition == b.Partition && a.Offset > b.Offset || a.Compare(b) > 0
}

// place finds or starts a partial that has room for a row.
func (c *windowCombiner[K, V, A]) place(key K, span windowSpan, room int) int32 {
	if c.recent == nil || span != c.recentSpan {
		c.recent, c.recentSpan = c.keysOf(span), span
	}
	place, found := c.recent[key]
	if found && len(c.partials[place].Value.Members)+room <= maxPartialBytes {
		return place
	}
	place = int32(len(c.partials))
	c.recent[key] = place
	var members []byte
	if len(c.partials) < cap(c.partials) {
		members = c.partials[:place+1][place].Value.Members[:0]
	}
	c.partials = append(c.partials, topology.Record[K, windowPartial[A]]{
		Key: key, Value: windowPartial[A]{First: span.first, Last: span.last, Members: members},
	})
	return place
}

func (c *windowCombiner[K, V, A]) keysOf(span windowSpan) map[K]int32 {
	keys := c.spans[span]
	if keys != nil {
		return keys
	}
	if last := len(c.spare) - 1; last >= 0 {
		keys, c.spare = c.spare[last], c.spare[:last]
	} else {
		keys = map[K]int32{}
	}
	c.spans[span], c.earliest = keys, min(c.earliest, span.first, span.last)
	return keys
}

// Undo takes back one add. It may leave a partial without members.
func (c *windowCombiner[K, V, A]) Undo(mark uint64) {
	u := &c.undo[mark]
	p := &c.partials[u.place]
	p.Value.Total, p.Value.Members, p.Origin = u.total, p.Value.Members[:u.length], u.origin
}

func (c *windowCombiner[K, V, A]) advance(p topology.Progress) topology.Standing {
	if p.Drained || p.Horizon >= c.earliest || c.bytes >= maxCombinedBytes || len(c.partials) >= maxPendingKeys {
		c.flush()
	}
	if len(c.partials) == 0 {
		return topology.Standing{Reached: topology.NoTime, Hold: topology.Never}
	}
	return topology.Standing{Reached: topology.NoTime, Hold: c.earliest - 1}
}

func (c *windowCombiner[K, V, A]) flush() {
	const maxSpareMaps = 4
	kept := 0 // bytes of buffers left for reuse
	for i := range c.partials {
		p := &c.partials[i]
		if len(p.Value.Members) > 0 {
			c.out.Forward(p)
		}
		if kept += cap(p.Value.Members); kept > 2*maxCombinedBytes {
			p.Value.Members = nil
		}
	}
	for _, keys := range c.spans {
		if len(c.spare) < maxSpareMaps {
			clear(keys)
			c.spare = append(c.spare, keys)
		}
	}
	clear(c.spans)
	c.partials, c.recent, c.earliest, c.bytes = c.partials[:0], nil, topology.Never, 0
}

package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A windowTotals merges partials into one total for each key and window, for windows that
// fire once.
type windowTotals[K comparable, V, A any] struct {
	ctx     *topology.Context
	clock   *windowClock
	fold    windowFold[V, A]
	out     *topology.Emitter[K, Windowed[A]]
	lateOut *topology.Emitter[K, V]

	// totals loses each entry as its result goes out, so a restored task repeats none.
	totals *changelog.Table[totalKey[K], windowTotal[A]]
	// keys lists each window's keys, and late the late records that wait for its results.
	keys, late *changelog.Buffer
	lateOutOf  *changelog.Table[int64, int] // how many of those have gone

	keyCodec        codec.Codec[K]
	recordCodec     codec.Codec[topology.Record[K, V]]
	members         memberCodec[V]
	member, scratch topology.Record[K, V]
	row             []byte
	merged          []mergedTotal[A]

	// What is left of the window that is closing.
	closing           bool
	keyRows, lateRows changelog.RowReader
	lateGone          int
}

type totalKey[K any] struct {
	End int64
	Key K
}

type windowTotal[A any] struct {
	Total  A
	Origin topology.Origin // the greatest among its records
}

type mergedTotal[A any] struct {
	windowTotal[A]
	end     int64
	existed bool
}

func openWindowTotals[K comparable, V, A any](
	ctx *topology.Context, windows Windows, fold windowFold[V, A], out *topology.Emitter[K, Windowed[A]], lateOut *topology.Emitter[K, V],
) *windowTotals[K, V, A] {
	log := ctx.State()
	t := &windowTotals[K, V, A]{
		ctx: ctx, clock: newWindowClock(log, windows), fold: fold, out: out, lateOut: lateOut,
		totals: changelog.NewTable[totalKey[K], windowTotal[A]](log, "totals"),
		keys:   changelog.NewBuffer(log, "keys"), late: changelog.NewBuffer(log, "late"),
		lateOutOf: changelog.NewTable[int64, int](log, "closing"),
		keyCodec:  codec.Key[K](), recordCodec: topology.RecordCodec[K, V](), members: newMemberCodec[V](),
	}
	ctx.OnStart(func() { t.clock.load(t.keys, t.late) })
	ctx.OnAdvance(t.advance)
	return t
}

func (t *windowTotals[K, V, A]) add(r *topology.Record[K, windowPartial[A]]) error {
	p := &r.Value
	if t.tryMerge(r.Key, p, r.Origin) && len(t.merged) > 0 {
		return t.store(r.Key)
	}
	// The records are late, or one of them makes merge panic. Each meets its own fate.
	t.member.Key = r.Key
	for member := range unpack(t.ctx, &t.members, &t.member, p.Members) {
		t.ctx.Attempt(member, func() error {
			var none A
			t.merge(r.Key, p.First, p.Last, t.fold.add(none, false, member.Value), member.Origin)
			if len(t.merged) > 0 {
				return t.store(r.Key)
			}
			return t.addLate(member, p.Last)
		})
	}
	return nil
}

func (t *windowTotals[K, V, A]) tryMerge(key K, p *windowPartial[A], origin topology.Origin) (ok bool) {
	defer func() { ok = recover() == nil }()
	t.merge(key, p.First, p.Last, p.Total, origin)
	return true
}

// merge works out the new totals of the open windows from first to last.
func (t *windowTotals[K, V, A]) merge(key K, first, last int64, total A, origin topology.Origin) {
	t.merged = t.merged[:0]
	for end := first; end <= last; end += t.clock.grid.slide {
		if t.clock.isClosed(end) {
			continue
		}
		next := windowTotal[A]{total, origin}
		before, existed := t.totals.Get(totalKey[K]{end, key})
		if existed {
			next.Total = t.fold.merge(before.Total, total)
			if originAfter(before.Origin, origin) {
				next.Origin = before.Origin
			}
		}
		t.merged = append(t.merged, mergedTotal[A]{next, end, existed})
	}
}

func (t *windowTotals[K, V, A]) store(key K) (err error) {
	t.scratch.Key = key
	if t.row, err = t.keyCodec.Append(t.row[:0], &t.scratch.Key); err != nil {
		return err
	}
	for _, m := range t.merged {
		t.totals.Put(totalKey[K]{m.end, key}, m.windowTotal)
		if !m.existed {
			t.keys.Append(m.end, t.row)
			t.clock.open(m.end)
		}
	}
	return nil
}

func (t *windowTotals[K, V, A]) addLate(r *topology.Record[K, V], end int64) (err error) {
	switch {
	case end == topology.NoTime:
		emitWindowless(t.ctx, t.lateOut, r, 0)
	case t.clock.isDone(end):
		emitLate(t.ctx, t.lateOut, r, t.clock.grid.endingAt(end), ReasonLate)
	default:
		if t.row, err = t.recordCodec.Append(t.row[:0], r); err != nil {
			return err
		}
		t.late.Append(end, t.row)
		t.clock.open(end)
	}
	return nil
}

func (t *windowTotals[K, V, A]) advance(p topology.Progress) topology.Standing {
	t.clock.advance(p)
	for end, ok := t.clock.next(); ok && t.close(t.clock.grid.endingAt(end)); end, ok = t.clock.next() {
		t.keys.Drop(end)
		t.late.Drop(end)
		t.lateOutOf.Delete(end)
		t.clock.emitted(end)
		t.closing = false
	}
	return t.clock.standing()
}

// close emits a window's results, then its late records, and reports whether it got through.
func (t *windowTotals[K, V, A]) close(w Window) bool {
	if !t.closing {
		t.closing, t.keyRows, t.lateRows = true, t.keys.Read(w.End, 0), t.late.Read(w.End, 0)
		t.lateGone, _ = t.lateOutOf.Get(w.End)
		for range t.lateGone {
			t.lateRows.Next()
		}
	}
	for !t.ctx.Yield() {
		if row, ok := t.keyRows.Next(); ok {
			t.emitTotal(w, row)
		} else if row, ok = t.lateRows.Next(); !ok {
			return true
		} else if t.lateGone++; readable(t.ctx, t.recordCodec.Decode(row, &t.scratch)) {
			emitLate(t.ctx, t.lateOut, &t.scratch, w, ReasonLate)
		}
	}
	if t.lateGone > 0 {
		t.lateOutOf.Put(w.End, t.lateGone)
	}
	return false
}

func (t *windowTotals[K, V, A]) emitTotal(w Window, keyRow []byte) {
	if !readable(t.ctx, t.keyCodec.Decode(keyRow, &t.scratch.Key)) {
		return
	}
	key := totalKey[K]{w.End, t.scratch.Key}
	if total, found := t.totals.Get(key); found {
		t.totals.Delete(key)
		meta := w.summaryMeta(total.Origin)
		t.out.Emit(key.Key, Windowed[A]{Window: w, Value: total.Total}, &meta)
	}
}

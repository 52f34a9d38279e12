package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A slot names one key's window by what seldom changes: the end of a tumbling, hopping or sliding
// window, or the start of a session. EveryN has one open window, at zero.
type slot[K any] struct {
	Key K
	At  int64
}

type slotState[A any] struct {
	Value    A
	HasValue bool
	// Where records are kept as rows, these are the last row in Value. Otherwise Origin is
	// the greatest among the window's records.
	Time    int64
	Origin  topology.Origin
	Arrival uint64

	Start, End int64 // of sessions and EveryN, which grow
	Records    int   // counted for EveryN only
	Fired      bool  // it has given its result, and is kept for allowed lateness
	Changed    bool  // since its last running update
}

// A resultEmitter gives a window's result, which fails alone.
type resultEmitter[K, A any] func(key K, result Windowed[A], meta topology.Meta)

// keyedWindows runs the windows that differ from key to key, or give several results.
//
// Where the outcome depends on the order of arrival, a record waits until the operator's
// watermark passes the one that it carries. Its own watermark is then the operator's, as if
// its partition were the only one, and partitions interleave in the same way in every run.
type keyedWindows[K comparable, V, A any] struct {
	*timeline[slot[K], K, V]
	Windows
	grid     grid
	lateness int64
	fold     windowFold[V, A]
	// emit, without a fold, reads the window's rows.
	emit    resultEmitter[K, A]
	lateOut *topology.Emitter[K, V]

	slots *changelog.Table[slot[K], slotState[A]]
	// neighbours is slots in order, for sessions and sliding windows.
	neighbours changelog.OrderedTable[slot[K], slotState[A]]
	// rows has the records, unless each can be folded in as it comes.
	rows     changelog.OrderedTable[rowKey[K], V]
	keepRows bool

	// changed has the windows that may be due a running update.
	changed   []slot[K]
	isChanged map[slot[K]]bool
}

func openKeyedWindows[K comparable, V, A any](ctx *topology.Context, windows Windows, fold windowFold[V, A], lateOut *topology.Emitter[K, V]) *keyedWindows[K, V, A] {
	w := &keyedWindows[K, V, A]{
		timeline: newTimeline[slot[K], K, V](ctx), Windows: windows, grid: windows.grid(), lateness: windows.lateness.Milliseconds(),
		fold: fold, lateOut: lateOut, isChanged: map[slot[K]]bool{},
		rows:     changelog.NewOrderedTable[rowKey[K], V](ctx.State(), ".rows"),
		keepRows: fold.add == nil || windows.kind == slidingWindows || fold.merge == nil && windows.kind != countWindows,
	}
	if w.kind == sessionWindows || w.kind == slidingWindows {
		w.neighbours = changelog.NewOrderedTable[slot[K], slotState[A]](ctx.State(), ".windows")
		w.slots = w.neighbours.Table
	} else {
		w.slots = changelog.NewTable[slot[K], slotState[A]](ctx.State(), ".windows")
	}
	w.onTimer, w.onExpiry, w.inForce, w.onLate, w.onTurn, w.drainTo = w.close, w.expire, w.endsAt, w.reject, w.takeTurn, w.lastEnd
	ctx.OnFlush(w.emitUpdates)
	return w
}

// lastEnd returns the end of the last window that can hold a time.
func (w *keyedWindows[K, V, A]) lastEnd(at int64) int64 {
	switch w.kind {
	case fixedWindows:
		return w.grid.lastEnd(at)
	case sessionWindows:
		return at + w.grid.size
	default:
		return at + w.grid.size + 1
	}
}

// ownWindow returns the window by which a record is late.
func (w *keyedWindows[K, V, A]) ownWindow(at int64) Window {
	switch w.kind {
	case fixedWindows:
		return w.grid.endingAt(w.grid.lastEnd(at))
	case sessionWindows:
		return Window{at, at + w.grid.size}
	default:
		return Window{at - w.grid.size, at + 1}
	}
}

func (w *keyedWindows[K, V, A]) window(s slot[K], state *slotState[A]) Window {
	switch w.kind {
	case fixedWindows:
		return w.grid.endingAt(s.At)
	case slidingWindows:
		return w.ownWindow(s.At - 1)
	default:
		return Window{state.Start, state.End}
	}
}

func (w *keyedWindows[K, V, A]) add(r *topology.Record[K, V]) error {
	if r.Time == topology.NoTime || w.ownWindow(r.Time).End <= r.Time {
		emitWindowless(w.ctx, w.lateOut, r, w.lateness)
		return nil
	}
	watermark, firstEnd := max(r.Watermark, w.now), r.Time+1
	if w.kind == fixedWindows {
		firstEnd, _ = w.grid.ends(r.Time)
	}
	switch expiry := w.ownWindow(r.Time).End + w.lateness; {
	case w.kind == sessionWindows:
		w.waiting.add(max(r.Watermark, topology.NoTime+1), r)
	case expiry <= watermark:
		w.late.add(expiry, r)
	case w.kind == countWindows:
		w.waiting.add(max(r.Time, r.Watermark), r)
	case firstEnd <= watermark:
		w.waiting.add(watermark, r)
	default:
		w.admit(r)
	}
	return nil
}

func (w *keyedWindows[K, V, A]) takeTurn(r *topology.Record[K, V]) {
	w.ctx.Attempt(r, func() error {
		w.admit(r)
		return nil
	})
}

func (w *keyedWindows[K, V, A]) reject(r *topology.Record[K, V]) {
	emitLate(w.ctx, w.lateOut, r, w.ownWindow(r.Time), ReasonLate)
}

func (w *keyedWindows[K, V, A]) admit(r *topology.Record[K, V]) {
	switch w.kind {
	case fixedWindows:
		w.admitFixed(r)
	case sessionWindows:
		w.admitSession(r)
	case slidingWindows:
		w.admitSliding(r)
	default:
		w.admitCounted(r)
	}
}

func (w *keyedWindows[K, V, A]) keep(r *topology.Record[K, V]) rowKey[K] {
	at := rowKey[K]{r.Key, r.Time, r.Origin, w.nextArrival()}
	if w.keepRows {
		w.rows.Put(at, r.Value)
	}
	return at
}

func (w *keyedWindows[K, V, A]) admitFixed(r *topology.Record[K, V]) {
	row, taken := w.keep(r), false
	first, last := w.grid.ends(r.Time)
	for end := first; end <= last; end += w.grid.slide {
		if end+w.lateness <= max(r.Watermark, w.now) {
			continue
		}
		s := slot[K]{r.Key, end}
		state, existed := w.slots.Get(s)
		if state.Fired && w.lateness == 0 {
			continue // a drain closed it ahead of time
		}
		if !w.keepRows || !existed || w.updates || state.Fired {
			w.include(&state, row, r.Value)
			w.store(s, &state, existed)
		}
		taken = true
	}
	if !taken {
		w.rows.Delete(row)
		w.reject(r)
	}
}

func (w *keyedWindows[K, V, A]) admitSession(r *topology.Record[K, V]) {
	merged := w.ownWindow(r.Time)
	var state slotState[A]
	var parts int
	var hasTimer bool
	// A key's sessions neither overlap nor touch, so their ends and starts are in one order.
	for s, part := range w.neighbours.DownFrom(slot[K]{r.Key, merged.End}) {
		if s.Key != r.Key || part.End < r.Time {
			break
		}
		merged = Window{min(merged.Start, part.Start), max(merged.End, part.End)}
		if parts++; parts > 1 && !w.keepRows {
			part.Value = w.fold.merge(part.Value, state.Value)
			if originAfter(state.Origin, part.Origin) {
				part.Origin = state.Origin
			}
		}
		if state = part; part.Start <= r.Time {
			hasTimer = !part.Fired
			break
		}
		w.slots.Delete(s)
	}
	if parts == 0 && merged.End+w.lateness <= w.now {
		w.reject(r)
		return
	}
	state.Start, state.End, state.Fired = merged.Start, merged.End, false
	w.include(&state, w.keep(r), r.Value)
	w.store(slot[K]{r.Key, merged.Start}, &state, hasTimer)
}

func (w *keyedWindows[K, V, A]) admitSliding(r *topology.Record[K, V]) {
	row := w.keep(r)
	own, next := slot[K]{r.Key, r.Time + 1}, slot[K]{r.Key, r.Time + w.grid.size + 2}
	if w.updates || own.At <= w.now {
		for s, state := range w.neighbours.From(own) {
			if s.Key != r.Key || s.At >= next.At || !w.updates && s.At > w.now {
				break
			}
			w.include(&state, row, r.Value)
			w.store(s, &state, true)
		}
	}
	for _, s := range [...]slot[K]{own, next} {
		if state, existed := w.slots.Get(s); !existed {
			w.store(s, &state, false)
		}
	}
}

func (w *keyedWindows[K, V, A]) admitCounted(r *topology.Record[K, V]) {
	s := slot[K]{Key: r.Key}
	state, existed := w.slots.Get(s)
	if !existed {
		state.Start, state.End = r.Time, r.Time
	}
	state.Start, state.End = min(state.Start, r.Time), max(state.End, r.Time+1)
	w.include(&state, w.keep(r), r.Value)
	if state.Records++; state.Records == w.records {
		w.fire(s, &state, false)
		w.forget(s, &state)
		return
	}
	w.noteChange(s, &state)
	w.slots.Put(s, state)
}

// include brings a window's state up to date with a new record.
func (w *keyedWindows[K, V, A]) include(state *slotState[A], row rowKey[K], value V) {
	if !w.keepRows {
		if !state.HasValue || originAfter(row.Origin, state.Origin) {
			state.Origin = row.Origin
		}
		state.Value, state.HasValue = w.fold.add(state.Value, state.HasValue, value), true
		return
	}
	switch {
	case !state.HasValue || row.Time > state.Time || row.Time == state.Time && !originAfter(state.Origin, row.Origin):
		// catchUp will come to it.
	case state.Fired || w.fold.merge != nil:
		state.Value = w.fold.add(state.Value, true, value)
	default:
		*state = slotState[A]{Start: state.Start, End: state.End} // fold again from the start
	}
}

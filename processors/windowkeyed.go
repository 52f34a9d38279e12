package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A slot is one key's window.
type slot[K any] struct {
	Key        K
	End, Start int64
}

func (s slot[K]) window() Window { return Window{s.Start, s.End} }

type slotState[A any] struct {
	Value    A
	HasValue bool
	// Where records are kept as rows, these are the last row in Value. Otherwise Origin is
	// the greatest among the window's records.
	Time    int64
	Origin  topology.Origin
	Arrival uint64

	Records int  // counted for EveryN only
	Fired   bool // it has given its result, and is kept for allowed lateness
	Changed bool // since its last running update
}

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
	// emit gives a window's result. Without a fold, it reads the window's rows.
	emit    func(slot[K], *slotState[A], *topology.Meta, bool)
	lateOut *topology.Emitter[K, V]

	slots changelog.OrderedTable[slot[K], slotState[A]]
	// rows has the records, unless each can be folded in as it comes.
	rows     changelog.OrderedTable[rowKey[K], V]
	keepRows bool
	stacks   *slidingStacks[K, V, A]
	changed  []slot[K]
}

func openKeyedWindows[K comparable, V, A any](ctx *topology.Context, windows Windows, fold windowFold[V, A], lateOut *topology.Emitter[K, V]) *keyedWindows[K, V, A] {
	w := &keyedWindows[K, V, A]{
		timeline: newTimeline[slot[K], K, V](ctx), Windows: windows, grid: windows.grid(), lateness: windows.lateness.Milliseconds(),
		fold: fold, lateOut: lateOut,
		slots:    changelog.NewOrderedTable[slot[K], slotState[A]](ctx.State(), ".windows"),
		rows:     changelog.NewOrderedTable[rowKey[K], V](ctx.State(), ".rows"),
		keepRows: fold.add == nil || windows.kind == slidingWindows || fold.merge == nil && windows.kind != countWindows,
	}
	if w.kind == slidingWindows && fold.merge != nil && w.lateness == 0 && !w.updates {
		w.stacks = newSlidingStacks(ctx.State(), w.rows, fold)
	}
	w.onTimer, w.onExpiry, w.onTurn, w.drainTo = w.close, w.expire, w.takeTurn, w.lastEnd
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
		w.wait(r, max(r.Watermark, topology.NoTime+1)+1, false)
	case expiry <= watermark:
		w.wait(r, expiry, true)
	case w.kind == countWindows:
		w.wait(r, max(r.Time, r.Watermark)+1, false)
	case firstEnd <= watermark:
		w.wait(r, watermark+1, false)
	default:
		w.admit(r)
	}
	return nil
}

func (w *keyedWindows[K, V, A]) takeTurn(r *topology.Record[K, V], late bool) {
	if late {
		w.reject(r)
		return
	}
	topology.Attempt(w.ctx, r, func() error {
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
		s := slot[K]{r.Key, end, end - w.grid.size}
		state, existed := w.slots.Get(s)
		if state.Fired && w.lateness == 0 {
			continue // a drain closed it ahead of time
		}
		if !w.keepRows || !existed || w.updates || state.Fired {
			w.include(&state, row, r.Value)
			w.save(s, &state, existed)
		}
		taken = true
	}
	if !taken {
		w.rows.Delete(row)
		w.reject(r)
	}
}

func (w *keyedWindows[K, V, A]) admitSession(r *topology.Record[K, V]) {
	merged := slot[K]{r.Key, r.Time + w.grid.size, r.Time}
	var state slotState[A]
	parts := 0
	// A key's sessions neither overlap nor touch, so their ends and starts are in one order.
	for s, part := range w.slots.From(slot[K]{r.Key, r.Time, topology.NoTime}) {
		if s.Key != r.Key || s.Start > r.Time+w.grid.size {
			break
		}
		merged.Start, merged.End = min(merged.Start, s.Start), max(merged.End, s.End)
		w.slots.Delete(s)
		w.timers.remove(s.End, s)
		w.expiries.remove(s.End+w.lateness, s)
		if parts++; parts == 1 {
			state = part
		} else if !w.keepRows {
			state.Value = w.fold.merge(state.Value, part.Value)
			if originAfter(part.Origin, state.Origin) {
				state.Origin = part.Origin
			}
		}
	}
	if parts == 0 && merged.End+w.lateness <= w.now {
		w.reject(r)
		return
	}
	state.Fired, state.Changed = false, false
	w.include(&state, w.keep(r), r.Value)
	w.save(merged, &state, false)
}

func (w *keyedWindows[K, V, A]) admitSliding(r *topology.Record[K, V]) {
	row, length := w.keep(r), w.grid.size+1
	own, next := slot[K]{r.Key, r.Time + 1, r.Time + 1 - length}, slot[K]{r.Key, r.Time + 1 + length, r.Time + 1}
	if w.updates || own.End <= w.now {
		for s, state := range w.slots.From(slot[K]{r.Key, own.End, topology.NoTime}) {
			if s.Key != r.Key || s.Start > r.Time || !w.updates && s.End > w.now {
				break
			}
			w.include(&state, row, r.Value)
			w.save(s, &state, true)
		}
	}
	for _, s := range [...]slot[K]{own, next} {
		if state, existed := w.slots.Get(s); !existed {
			w.save(s, &state, false)
		}
	}
}

func (w *keyedWindows[K, V, A]) admitCounted(r *topology.Record[K, V]) {
	s := slot[K]{r.Key, r.Time + 1, r.Time}
	var state slotState[A]
	for open, before := range w.slots.From(slot[K]{r.Key, topology.NoTime, topology.NoTime}) {
		if open.Key == r.Key {
			s.Start, s.End, state = min(s.Start, open.Start), max(s.End, open.End), before
			w.slots.Delete(open)
		}
		break
	}
	w.include(&state, w.keep(r), r.Value)
	if state.Records++; state.Records == w.records {
		w.fire(s, &state, false)
		w.expire(s)
		return
	}
	state.Changed = false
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
		*state = slotState[A]{Changed: state.Changed} // fold again from the start
	}
}

// save stores a window that has changed, and gives a further result if it had closed.
func (w *keyedWindows[K, V, A]) save(s slot[K], state *slotState[A], existed bool) {
	switch {
	case s.End <= w.now && w.lateness > 0 || state.Fired:
		w.fire(s, state, false)
		state.Fired = true
		w.timers.remove(s.End, s)
		w.expiries.put(s.End+w.lateness, s, struct{}{})
	case !existed:
		w.timers.put(s.End, s, struct{}{})
		fallthrough
	default:
		w.noteChange(s, state)
	}
	w.slots.Put(s, *state)
}

func (w *keyedWindows[K, V, A]) noteChange(s slot[K], state *slotState[A]) {
	if w.updates && !state.Changed {
		state.Changed, w.changed = true, append(w.changed, s)
	}
}

func (w *keyedWindows[K, V, A]) emitUpdates() {
	for _, s := range w.changed {
		if state, found := w.slots.Get(s); found && state.Changed && !state.Fired {
			state.Changed = false
			w.fire(s, &state, true)
			w.storeAlone(s, &state)
		}
	}
	w.changed = nil
}

// storeAlone stores a window with no record in hand. A value that is too large is a dead letter.
func (w *keyedWindows[K, V, A]) storeAlone(s slot[K], state *slotState[A]) {
	subject := topology.Record[K, Window]{Key: s.Key, Value: s.window(), Meta: s.window().summaryMeta(state.Origin)}
	topology.Attempt(w.ctx, &subject, func() error {
		w.slots.Put(s, *state)
		return nil
	})
}

func (w *keyedWindows[K, V, A]) close(s slot[K]) {
	state, _ := w.slots.Get(s)
	w.fire(s, &state, false)
	if w.lateness == 0 && (s.End <= w.now || w.kind != fixedWindows) {
		w.expire(s)
		return
	}
	state.Fired = true
	w.storeAlone(s, &state)
	w.expiries.put(s.End+w.lateness, s, struct{}{})
}

func (w *keyedWindows[K, V, A]) fire(s slot[K], state *slotState[A], running bool) {
	switch {
	case w.stacks != nil:
		w.stacks.total(w.ctx, s, state)
	case w.keepRows && w.fold.add != nil:
		w.catchUp(s, state)
	}
	meta := s.window().summaryMeta(state.Origin)
	if s.End < w.now || s.End == w.now && state.Fired {
		meta.Watermark = w.now // a further result is as late as the record that caused it
	}
	w.emit(s, state, &meta, running)
}

// catchUp folds in the rows that follow those in the window's value. A row that fails is a
// dead letter, and leaves its other windows too.
func (w *keyedWindows[K, V, A]) catchUp(s slot[K], state *slotState[A]) {
	from := rowsAt(s.Key, s.Start)
	if state.HasValue {
		from = rowKey[K]{s.Key, state.Time, state.Origin, state.Arrival + 1}
	}
	for row, value := range rowsBefore(w.rows, from, s.End) {
		r := topology.Record[K, V]{Key: s.Key, Value: value, Meta: topology.Meta{Origin: row.Origin}}
		if attemptFold(w.ctx, w.fold, &r, &state.Value, &state.HasValue) {
			state.Time, state.Origin, state.Arrival = row.Time, row.Origin, row.Arrival
		} else {
			w.rows.Delete(row)
		}
	}
}

// expire forgets a window, and the rows that no later window holds.
func (w *keyedWindows[K, V, A]) expire(s slot[K]) {
	w.slots.Delete(s)
	if !w.keepRows {
		return
	}
	from, end := s.Start, s.End
	switch w.kind {
	case fixedWindows:
		end = min(end, s.Start+w.grid.slide)
	case slidingWindows:
		from, end = s.Start-1, s.Start
	}
	for row := range rowsBefore(w.rows, rowsAt(s.Key, from), end) {
		w.rows.Delete(row)
		if w.stacks != nil {
			w.stacks.suffixes.Delete(row)
		}
	}
}

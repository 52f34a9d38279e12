package processors

import "github.com/millrace-go/millrace/topology"

// store saves a window that has changed, and gives a further result if it had closed.
func (w *keyedWindows[K, V, A]) store(s slot[K], state *slotState[A], hasTimer bool) {
	switch end := w.window(s, state).End; {
	case end <= w.now && w.lateness > 0 || state.Fired:
		w.fire(s, state, false)
		w.linger(s, state)
	case !hasTimer:
		w.timers.put(end, s)
		fallthrough
	default:
		w.noteChange(s, state)
	}
	w.slots.Put(s, *state)
}

// linger keeps a window that has given its result.
func (w *keyedWindows[K, V, A]) linger(s slot[K], state *slotState[A]) {
	if !state.Fired {
		state.Fired = true
		w.expiries.put(w.window(s, state).End+w.lateness, s)
	}
}

func (w *keyedWindows[K, V, A]) noteChange(s slot[K], state *slotState[A]) {
	if state.Changed = w.updates; w.updates && !w.isChanged[s] {
		w.isChanged[s], w.changed = true, append(w.changed, s)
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
	if len(w.changed) > 0 {
		w.changed, w.isChanged = nil, make(map[slot[K]]bool, len(w.changed))
	}
}

// storeAlone stores a window with no record in hand. A value that is too large is a dead letter.
func (w *keyedWindows[K, V, A]) storeAlone(s slot[K], state *slotState[A]) {
	attemptWindow(w.ctx, s.Key, w.window(s, state), state.Origin, func() { w.slots.Put(s, *state) })
}

// attemptWindow does work on a whole window, which is the dead letter if that fails.
func attemptWindow[K any](ctx *topology.Context, key K, window Window, origin topology.Origin, work func()) {
	subject := topology.Record[K, Window]{Key: key, Value: window, Meta: window.summaryMeta(origin)}
	ctx.Attempt(&subject, func() error {
		work()
		return nil
	})
}

func (w *keyedWindows[K, V, A]) endsAt(at int64, s slot[K]) bool {
	state, found := w.slots.Get(s)
	return found && !state.Fired && w.window(s, &state).End == at
}

func (w *keyedWindows[K, V, A]) close(at int64, s slot[K]) {
	state, found := w.slots.Get(s)
	switch end := w.window(s, &state).End; {
	case !found || state.Fired || at > end:
	case at < end: // a session has grown
		w.timers.put(end, s)
	case w.lateness == 0 && (end <= w.now || w.kind != fixedWindows):
		w.fire(s, &state, false)
		w.forget(s, &state)
	default:
		w.fire(s, &state, false)
		w.linger(s, &state)
		w.storeAlone(s, &state)
	}
}

func (w *keyedWindows[K, V, A]) fire(s slot[K], state *slotState[A], running bool) {
	window := w.window(s, state)
	if w.keepRows && w.fold.add != nil {
		w.catchUp(s.Key, window, state)
	}
	meta := window.summaryMeta(state.Origin)
	if window.End < w.now || window.End == w.now && state.Fired {
		meta.Watermark = w.now // a further result is as late as the record that caused it
	}
	if state.HasValue || w.fold.add == nil {
		w.emit(s.Key, Windowed[A]{window, state.Value, running}, meta)
	}
}

// catchUp folds in the rows that follow those in the window's value. A row that fails is a
// dead letter, and leaves its other windows too.
func (w *keyedWindows[K, V, A]) catchUp(key K, window Window, state *slotState[A]) {
	from := rowsAt(key, window.Start)
	if state.HasValue {
		from = rowKey[K]{key, state.Time, state.Origin, state.Arrival + 1}
	}
	for row, value := range rowsBefore(w.rows, from, window.End) {
		r := topology.Record[K, V]{Key: key, Value: value, Origin: row.Origin}
		if attemptFold(w.ctx, w.fold, &r, &state.Value, &state.HasValue) {
			state.Time, state.Origin, state.Arrival = row.Time, row.Origin, row.Arrival
		} else {
			w.rows.Delete(row)
		}
	}
}

// expire passes over a session that has grown since.
func (w *keyedWindows[K, V, A]) expire(at int64, s slot[K]) {
	if state, found := w.slots.Get(s); found && w.window(s, &state).End+w.lateness == at {
		w.forget(s, &state)
	}
}

// forget removes a window, and the rows that no later window holds.
func (w *keyedWindows[K, V, A]) forget(s slot[K], state *slotState[A]) {
	w.slots.Delete(s)
	if !w.keepRows {
		return
	}
	own := w.window(s, state)
	switch w.kind {
	case fixedWindows:
		own.End = min(own.End, own.Start+w.grid.slide)
	case slidingWindows:
		own = Window{own.Start - 1, own.Start}
	}
	for row := range rowsBefore(w.rows, rowsAt(s.Key, own.Start), own.End) {
		w.rows.Delete(row)
	}
}

package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-go/millrace/processors"
)

// rules say how events become durations. Spans are in milliseconds.
type rules struct {
	window, maxState, corrections int64
	endStates                     []string
}

// windowEnd returns the end of the window that holds a time.
func (r *rules) windowEnd(at int64) int64 { return at - (at%r.window+r.window)%r.window + r.window }

// lapse returns when a step stops counting, unless another comes first.
func (r *rules) lapse(s step) int64 {
	if slices.Contains(r.endStates, s.State) {
		return s.Time
	}
	return s.Time + r.maxState
}

// counted returns how much of the time from start to end counts for a step.
func (r *rules) counted(s step, start, end int64) int64 {
	if s.State == "" {
		return 0
	}
	return max(0, min(end, r.lapse(s))-max(start, s.Time))
}

// retention is how long after its end a window's steps are kept, in whole windows. That is
// longer than they can be corrected, as silence and drains take time past the partitions' own.
func (r *rules) retention() int64 {
	return r.windowEnd(r.corrections + r.window + time.Minute.Milliseconds())
}

type durationRow struct {
	Start    int64  `json:"window_start"`
	End      int64  `json:"window_end"`
	MainType string `json:"mainType"`
	ExtType  string `json:"extType"`
	VccID    string `json:"vccId"`
	ModeParm string `json:"modeParm"`
	State    string `json:"state"`
	Millis   int64  `json:"duration_ms"`
}

// A cursor says how far a subject has been reported.
type cursor struct {
	// Reported is the end of a window. The rows so far add up to what the known steps give
	// before it, and each later window that has anything to report has a timer by its turn.
	Reported int64
	// Current is the last step before Reported, and Base the last that has been forgotten.
	Current, Base step
	// SweepAt is the time of the timer that frees old state.
	SweepAt int64
}

// A reporter keeps each cursor's promise whatever the order of events and timers. So it takes
// events as they arrive, and the sums still do not depend on how they were fetched.
type reporter struct {
	*rules
	k       *processors.Keyed[string, durationRow]
	late    processors.SideEmitter[string, change]
	cursor  processors.Value[string, cursor]
	history history

	sums   []stateSum
	places map[string]int // in sums
}

type stateSum struct {
	state  string
	millis int64
}

func (r *rules) durations(late *processors.SideOutput[string, change]) func(*processors.Keyed[string, durationRow]) processors.Handlers[change] {
	return func(k *processors.Keyed[string, durationRow]) processors.Handlers[change] {
		p := &reporter{
			rules: r, k: k, late: k.OpenSide(late, "late events"), places: map[string]int{},
			cursor:  k.NewValue[cursor]("cursor"),
			history: history{pages: k.NewOrderedMap[pageID, page]("history")},
		}
		return processors.Handlers[change]{OnRecord: p.add, OnTimer: p.closeWindow, DrainUntil: r.windowEnd, AsTheyArrive: true}
	}
}

func (p *reporter) add(c change) error {
	origin := p.k.Origin()
	s, end := step{p.k.Time(), int64(origin.Partition), origin.Offset, c.State}, p.windowEnd(p.k.Time())
	closed := end <= p.k.Watermark()
	// The second test holds only for a partition that time has left behind while it was idle.
	if end+p.corrections <= p.k.SourceWatermark() || closed && end+p.retention() <= p.k.Watermark() {
		p.late.EmitLate(c, processors.Window{Start: end - p.window, End: end})
		return nil
	}
	first := p.history.add(end, s)
	if closed {
		if at, found := p.cursor.Get(); found && end <= at.Reported {
			p.correct(at, s)
			return nil
		}
	}
	if first {
		p.k.SetTimer(end)
	}
	return nil
}

// correct moves the reported time from s up to the next step, from the state before s to its own.
func (p *reporter) correct(at cursor, s step) {
	end, until := p.windowEnd(s.Time), at.Reported
	replaced := at.Current
	if replaced.State == "" || compareSteps(s, replaced) > 0 {
		at.Current = s
		p.save(at)
	} else {
		replaced, until = cmp.Or(p.history.neighbour(end, s, earlier), at.Base), p.history.neighbour(end, s, later).Time
	}
	for start := s.Time; start < until; start, end = end, end+p.window {
		p.count(replaced.State, -p.counted(replaced, start, min(end, until)))
		p.count(s.State, p.counted(s, start, min(end, until)))
		p.emit(end)
	}
}

func (p *reporter) closeWindow(end int64) error {
	at, found := p.cursor.Get()
	for _, next := range p.history.window(end) {
		p.count(at.Current.State, p.counted(at.Current, end-p.window, next.Time))
		at.Current = next
	}
	p.count(at.Current.State, p.counted(at.Current, end-p.window, end))
	p.emit(end)
	at.Reported = end

	if !found || at.SweepAt <= end {
		frozen := end - p.retention()
		last, remain := p.history.forget(frozen)
		if !remain && p.lapse(at.Current) <= frozen {
			p.cursor.Clear()
			return nil
		}
		const sweepsPerRetention = 4
		at.Base, at.SweepAt = cmp.Or(last, at.Base), p.windowEnd(end+p.retention()/sweepsPerRetention)
		p.k.SetTimer(at.SweepAt)
	}
	p.save(at)
	return nil
}

// save stores a cursor, and has its state carried into the next window if it still counts there.
func (p *reporter) save(at cursor) {
	p.cursor.Set(at)
	if p.lapse(at.Current) > at.Reported {
		p.k.SetTimer(at.Reported + p.window)
	}
}

// fewStates is as many as are found faster in a list than in a map.
const fewStates = 8

func (p *reporter) count(state string, millis int64) {
	if millis == 0 {
		return
	}
	place := slices.IndexFunc(p.sums[:min(len(p.sums), fewStates)], func(s stateSum) bool { return s.state == state })
	if place < 0 {
		var found bool
		if place, found = p.places[state]; !found {
			place, p.sums = len(p.sums), append(p.sums, stateSum{state: state})
			if place >= fewStates {
				p.places[state] = place
			}
		}
	}
	p.sums[place].millis += millis
}

// emit turns what has been counted into a window's rows.
func (p *reporter) emit(end int64) {
	sums, subject := p.sums, splitKey(p.k.Key())
	p.sums = p.sums[:0]
	clear(p.places)
	for _, sum := range sums {
		if sum.millis != 0 {
			p.k.EmitAt(end-1, durationRow{end - p.window, end, subject[0], subject[1], subject[2], subject[3], sum.state, sum.millis})
		}
	}
}

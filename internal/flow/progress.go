package flow

import (
	"encoding/binary"
	"math"
)

// The ends of event time.
const (
	NoTime int64 = math.MinInt64
	Never  int64 = math.MaxInt64
)

// A State says whether a stream is holding time back.
type State byte

// The states of a stream.
const (
	Active   State = iota
	Idle           // caught up and silent
	Finished       // read to the end of a drain
)

// Progress is how far event time has come on a stream.
type Progress struct {
	// Watermark never goes back. Windows that end at or before it are complete.
	Watermark int64
	// Greatest is the greatest event time at the sources. It is set only once the
	// stream is idle or finished.
	Greatest int64
	// Hold is the earliest time of anything that an operator upstream still keeps
	// for this stream. Idleness must not carry time past it.
	Hold  int64
	State State
	// Empty marks a caught-up partition that never had an event, and Backlog one that
	// is reading what its topic held at start.
	Empty, Backlog bool
}

// Unheard is the progress of a stream that has not spoken yet.
var Unheard = Progress{Watermark: NoTime, Greatest: NoTime, Hold: Never}

// A Merger derives the progress of a stream from those that feed it.
type Merger struct {
	// SameTopic is set when the feeds are partitions of one topic.
	SameTopic bool
	// Slowest is the feed that holds the watermark back, or -1.
	Slowest int

	awake    bool
	graceEnd int64
}

// Merge returns the least progress among the active feeds or, if there is none, the
// furthest among all.
func (m *Merger) Merge(feeds []Progress, scope *Scope) Progress {
	merged := Progress{Watermark: NoTime, Greatest: NoTime, Hold: Never, State: Finished}
	unconfirmed, backlog := NoTime, false
	for _, p := range feeds {
		merged.Watermark = max(merged.Watermark, p.Watermark)
		merged.Hold = min(merged.Hold, p.Hold)
		merged.State = min(merged.State, p.State)
		backlog = backlog || p.Backlog
		if p.Watermark == NoTime {
			unconfirmed = max(unconfirmed, p.Greatest)
		} else {
			merged.Greatest = max(merged.Greatest, p.Greatest)
		}
	}
	if merged.Watermark == NoTime {
		merged.Greatest = unconfirmed
	}
	m.Slowest = -1
	if merged.State == Active {
		merged.Watermark, merged.Greatest = m.slowest(feeds, backlog && m.SameTopic, scope), NoTime
	}
	m.awake = merged.State == Active
	merged.Watermark = min(merged.Watermark, merged.Hold)
	return merged
}

func (m *Merger) slowest(feeds []Progress, skipEmpty bool, scope *Scope) int64 {
	if !m.awake {
		// When a silence ends, as after a producer's outage or a restart, the feed that
		// is heard first must not run off with time: the others get one timeout to wake.
		m.graceEnd = scope.Observed + scope.IdleTimeout
	}
	grace, least := scope.Observed < m.graceEnd, Never
	for i, p := range feeds {
		holds := p.State == Active && (!p.Empty || !skipEmpty) || p.State == Idle && grace && p.Watermark != NoTime
		if holds && p.Watermark < least {
			least, m.Slowest = p.Watermark, i
		}
	}
	if m.Slowest < 0 {
		return NoTime
	}
	return least
}

// An IdleClock lets event time follow the wall clock while a stream is idle.
type IdleClock struct {
	running     bool
	base, since int64
	watermark   int64
}

// Horizon returns how far an operator may go with what it has waiting.
func (c *IdleClock) Horizon(p Progress, scope *Scope) int64 {
	if p.State != Idle {
		// Only real movement restarts the clock, so a trickle of late records cannot
		// keep a window open for ever.
		c.running = c.running && p.Watermark <= c.watermark
		return p.Watermark
	}
	c.watermark = p.Watermark
	base := p.Watermark
	if base == NoTime {
		base = p.Greatest
	}
	if base == NoTime {
		return NoTime
	}
	if !c.running {
		c.running, c.base, c.since = true, base, scope.Observed
	}
	return max(p.Watermark, min(c.base+max(scope.Observed-c.since, 0), p.Hold))
}

// An Announcement is one task's progress, as it crosses a repartition topic:
//
//	uvarint(task) | state + 4*empty + 8*backlog | varint(watermark)
//	unless active: | varint(greatest) | varint(hold) | uvarint(drain)
type Announcement struct {
	Task int32
	Progress
	// Drain identifies the drain that a finished task finished.
	Drain uint64
}

// MaxTasks bounds the partitions of one stage.
const MaxTasks = 1 << 14

// Append encodes a.
func (a Announcement) Append(dst []byte) []byte {
	flags := byte(a.State)
	if a.Empty {
		flags |= 4
	}
	if a.Backlog {
		flags |= 8
	}
	dst = binary.AppendVarint(append(binary.AppendUvarint(dst, uint64(a.Task)), flags), a.Watermark)
	if a.State == Active {
		return dst
	}
	return binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(dst, a.Greatest), a.Hold), a.Drain)
}

// ReadAnnouncement decodes the next announcement.
func ReadAnnouncement(r *Reader) Announcement {
	task, flags := r.Uvarint(), r.Uvarint()
	if task >= MaxTasks || State(flags&3) > Finished {
		r.Err = ErrCorrupt
	}
	a := Announcement{Task: int32(task), Progress: Unheard}
	a.State, a.Empty, a.Backlog, a.Watermark = State(flags&3), flags&4 != 0, flags&8 != 0, r.Varint()
	if a.State != Active {
		a.Greatest, a.Hold, a.Drain = r.Varint(), r.Varint(), r.Uvarint()
	}
	return a
}

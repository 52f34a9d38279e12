package processors

import (
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-go/millrace/topology"
)

// A Window is the event times from Start up to, but not including, End, in epoch
// milliseconds.
type Window struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (w Window) String() string {
	return "[" + strconv.FormatInt(w.Start, 10) + "," + strconv.FormatInt(w.End, 10) + ")"
}

// resultMeta dates a window's result at its last instant, so that windows can feed
// windows. That is its watermark too: the last one that left this window open, which
// cannot have closed one downstream.
func (w Window) resultMeta(from *topology.Meta) topology.Meta {
	return topology.Meta{Time: w.End - 1, Watermark: w.End - 1, Origin: from.Origin, Headers: from.Headers}
}

// summaryMeta is for a result made of many records. It takes the origin of one of them,
// always the same, by which operators downstream order results of equal time.
func (w Window) summaryMeta(origin topology.Origin) topology.Meta {
	return w.resultMeta(&topology.Meta{Origin: origin})
}

// Windowed is a result with the window that it belongs to.
type Windowed[V any] struct {
	Window
	Value V `json:"value"`
	// Running marks an update from a window that is still open; see [Windows.Updates].
	Running bool `json:"running,omitempty"`
}

// String shows the value too, which the embedded [Window.String] would hide.
func (w Windowed[V]) String() string {
	if w.Running {
		return fmt.Sprintf("%v %v (running)", w.Window, w.Value)
	}
	return fmt.Sprintf("%v %v", w.Window, w.Value)
}

// maxWindowsPerRecord limits the size of Hopping windows, as a multiple of their slide.
const maxWindowsPerRecord = 3600

type windowKind int

const (
	fixedWindows windowKind = iota
	sessionWindows
	slidingWindows
	countWindows
)

// Windows says how a key's records are cut into windows. By default a window gives one
// result, when the watermark reaches its end, and an empty window gives none.
type Windows struct {
	kind                          windowKind
	size, slide, offset, lateness time.Duration
	records                       int
	updates                       bool
}

// Tumbling returns back-to-back windows of one size, counted from the epoch.
func Tumbling(size time.Duration) Windows { return Hopping(size, size) }

// Hopping returns windows of one size, of which one starts every slide, counted from the
// epoch. A record goes into those of its windows that still take it, and is late only if
// none does. If slide is over size, records between windows are counted as filtered. A record
// may be in at most 3,600 windows.
func Hopping(size, slide time.Duration) Windows { return Windows{size: size, slide: slide} }

// Session returns windows that last until a key has been silent for gap. A record opens
// [time, time+gap), which merges with the key's open sessions that it overlaps or touches.
// It is late only if the watermark has closed even the merged window.
func Session(gap time.Duration) Windows { return Windows{kind: sessionWindows, size: gap} }

// Sliding returns a window for each distinct set of a key's records that lie at most
// difference apart, as in Kafka Streams: one that ends with each record, and one that starts
// just after it. So End-Start is difference plus 1ms. A record is late if the window that
// ends with it has closed, that is, if it is behind the watermark.
func Sliding(difference time.Duration) Windows {
	return Windows{kind: slidingWindows, size: difference}
}

// EveryN returns windows of n records of a key, counted in event-time order as the watermark
// passes them. A window spans its records' times. One that is not full stays open, even
// through a drain. A record is late if it is behind the watermark.
func EveryN(n int) Windows { return Windows{kind: countWindows, records: n} }

// Offset shifts tumbling or hopping windows: days in UTC+8 are
// Tumbling(24*time.Hour).Offset(-8*time.Hour). It does not follow daylight saving.
func (w Windows) Offset(offset time.Duration) Windows {
	w.offset = offset
	return w
}

// AllowLateness keeps each window until the watermark is lateness past its end. Each record
// that comes meanwhile gives a further result, which replaces the one before. In [EveryN],
// a record up to lateness behind the watermark counts in the window that is open.
func (w Windows) AllowLateness(lateness time.Duration) Windows {
	w.lateness = lateness
	return w
}

// Updates adds running results ahead of the final one: one for each commit in which a
// window changed, marked [Windowed.Running]. A session's result replaces those of the
// sessions that merged into it. Which updates appear differs from run to run.
func (w Windows) Updates() Windows {
	w.updates = true
	return w
}

// firesOnce reports whether the windows are the same for all keys and give one result each,
// so that a task can keep and drop them whole.
func (w Windows) firesOnce() bool { return w.kind == fixedWindows && w.lateness == 0 && !w.updates }

// slidesOnce reports whether the windows are sliding ones that give one result each.
func (w Windows) slidesOnce() bool { return w.kind == slidingWindows && w.lateness == 0 && !w.updates }

func (w Windows) sizeName() string { return [...]string{"size", "gap", "difference", ""}[w.kind] }

// newOperator declares an operator on these windows, and reports their mistakes.
func (w Windows) newOperator(b *topology.Builder, kind, name string) *topology.Operator {
	o := topology.NewOperator(b, topology.Spec{Kind: kind, Name: name, Settings: w.settings(), Stateful: true, UsesTime: true, KeepsKeys: true})
	if w.kind == countWindows {
		o.Require(w.records >= 1, "n is %d; want at least 1", w.records)
	} else {
		requireSpan(o, w.sizeName(), w.size)
	}
	if w.kind == fixedWindows && w.slide != w.size {
		requireSpan(o, "slide", w.slide)
		o.Require(w.slide < time.Millisecond || (w.size-1)/w.slide < maxWindowsPerRecord,
			"size %v and slide %v put each record in over %d windows; slide further, or feed these windows from tumbling ones", w.size, w.slide, maxWindowsPerRecord)
	}
	o.Require(w.offset == 0 || w.kind == fixedWindows, "only Tumbling and Hopping windows take an Offset")
	requireMilliseconds(o, "offset", w.offset)
	o.Require(w.lateness >= 0, "lateness is %v; want zero or more", w.lateness)
	requireMilliseconds(o, "lateness", w.lateness)
	return o
}

func requireSpan(o *topology.Operator, name string, span time.Duration) {
	o.Require(span >= time.Millisecond, "%s is %v; want at least 1ms", name, span)
	if span >= time.Millisecond {
		requireMilliseconds(o, name, span)
	}
}

func requireMilliseconds(o *topology.Operator, name string, d time.Duration) {
	o.Require(d%time.Millisecond == 0, "%s is %v; want whole milliseconds", name, d)
}

func (w Windows) settings() []string {
	settings := []string{topology.Setting(w.sizeName(), w.size)}
	if w.kind == countWindows {
		settings[0] = topology.Setting("records", w.records)
	}
	if w.kind == fixedWindows && w.slide != w.size {
		settings = append(settings, topology.Setting("slide", w.slide))
	}
	if w.offset != 0 {
		settings = append(settings, topology.Setting("offset", w.offset))
	}
	if w.lateness != 0 {
		settings = append(settings, topology.Setting("lateness", w.lateness))
	}
	if w.updates {
		settings = append(settings, topology.Setting("updates", true))
	}
	return settings
}

// A grid places tumbling and hopping windows, in milliseconds. They are known by their ends.
type grid struct {
	size, slide, offset int64
}

func (w Windows) grid() grid {
	return grid{w.size.Milliseconds(), w.slide.Milliseconds(), w.offset.Milliseconds()}
}

// lastEnd returns the end of the last window that starts at or before a time.
func (g *grid) lastEnd(at int64) int64 {
	into := (at - g.offset) % g.slide
	if into < 0 {
		into += g.slide
	}
	return at - into + g.size
}

// endBy returns the last end at or before a time.
func (g *grid) endBy(at int64) int64 { return g.lastEnd(at - g.size) }

// ends returns the first and last of the windows that hold a time. If none does, first is
// the greater.
func (g *grid) ends(at int64) (first, last int64) {
	if at == topology.NoTime {
		return topology.Never, topology.NoTime
	}
	last = g.lastEnd(at)
	if g.size == g.slide {
		return last, last
	}
	return g.endBy(at) + g.slide, last
}

func (g *grid) endingAt(end int64) Window { return Window{end - g.size, end} }

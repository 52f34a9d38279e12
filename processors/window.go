package processors

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/topology"
)

// A Window is the event times from Start up to, but not including, End, in epoch
// milliseconds.
type Window struct {
	Start, End int64
}

func (w Window) String() string { return fmt.Sprintf("[%d,%d)", w.Start, w.End) }

// resultMeta dates a window's result at its last instant, so that windows can feed
// windows: no watermark that left this window open can have closed one downstream.
func (w Window) resultMeta(from *topology.Meta) topology.Meta {
	return topology.Meta{Time: w.End - 1, Watermark: topology.NoTime, Origin: from.Origin, Headers: from.Headers}
}

// Windowed is a result with the window that it belongs to.
type Windowed[V any] struct {
	Window
	Value V
}

// Windows says how event time is cut into windows.
type Windows struct {
	size time.Duration
}

// Tumbling returns back-to-back windows of one size, counted from the epoch.
func Tumbling(size time.Duration) Windows { return Windows{size: size} }

func (w Windows) check(o *topology.Operator) {
	o.Require(w.size >= time.Millisecond, "size is %v; want at least 1ms", w.size)
	o.Require(w.size < time.Millisecond || w.size%time.Millisecond == 0, "size is %v; want whole milliseconds", w.size)
}

func (w Windows) settings() []string { return []string{topology.Setting("size", w.size)} }

// holding returns the window that holds an event time.
func (w Windows) holding(at int64) Window {
	size := w.size.Milliseconds()
	start := at - (at%size+size)%size
	return Window{start, start + size}
}

func (w Windows) endingAt(end int64) Window { return Window{end - w.size.Milliseconds(), end} }

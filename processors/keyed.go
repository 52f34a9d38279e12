package processors

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Keyed is a keyed processor's view of the key in hand: its state, timers and output.
// Its methods are for handlers. Times are epoch milliseconds.
type Keyed[K comparable, Out any] struct {
	out *topology.Emitter[K, Out]
	log *changelog.Log
	ctx *topology.Context // nil while the topology is built

	key       K
	meta      topology.Meta
	watermark int64

	// Each is nil unless there is a handler for it. A wall-clock timer keeps the event time
	// at which it was set.
	timers     *schedule[K, struct{}]
	wallTimers *schedule[K, int64]

	// What setup has opened. WindowApply refuses these at build.
	isSetUp      bool // setup has returned
	sweepers     []func() (done bool)
	settings     []string
	hasEventTTL  bool
	declarations []func(*topology.Operator)
}

// Key returns the key in hand.
func (k *Keyed[K, Out]) Key() K { return k.key }

// Time returns the event time of the record or timer in hand.
func (k *Keyed[K, Out]) Time() int64 { return k.meta.Time }

// Origin returns the input record that the record in hand came from. A timer has none.
func (k *Keyed[K, Out]) Origin() topology.Origin { return k.meta.Origin }

// Now returns the wall clock. It stands still during a handler.
func (k *Keyed[K, Out]) Now() int64 { return k.ctx.Now() }

// Watermark returns how far event time has come for this processor: its timers before
// that time have fired. In event-time order it is the turn of the record or timer in hand,
// and so the same in a replay. It is topology.NoTime if the processor uses no event time.
func (k *Keyed[K, Out]) Watermark() int64 { return k.watermark }

// SourceWatermark returns the watermark that the record's own source partition had when it
// was read, or topology.NoTime. Lateness that is judged by it is the same in a replay.
func (k *Keyed[K, Out]) SourceWatermark() int64 { return k.meta.Watermark }

// Header returns a header of the record in hand. A timer has none.
func (k *Keyed[K, Out]) Header(name string) (value []byte, found bool) { return k.meta.Header(name) }

// SetHeader sets a header on all that the handler emits from here on. It keeps value.
func (k *Keyed[K, Out]) SetHeader(name string, value []byte) {
	k.meta = k.meta.WithHeader(name, value)
}

// Emit sends a value, with the key, time and headers in hand.
func (k *Keyed[K, Out]) Emit(value Out) { k.out.Emit(k.key, value, &k.meta) }

// EmitAt is Emit with another event time. A timer for a window's end should date its
// results a millisecond earlier, inside the window; those are never late downstream.
func (k *Keyed[K, Out]) EmitAt(at int64, value Out) {
	meta := k.meta
	meta.Time = at
	k.out.Emit(k.key, value, &meta)
}

// CountFiltered accounts for a record that is dropped on purpose.
func (k *Keyed[K, Out]) CountFiltered() { k.ctx.CountFiltered() }

// SetTimer has OnTimer called for this key once event time reaches at, or straight after
// the handler if it has. A key has at most one timer for each time.
func (k *Keyed[K, Out]) SetTimer(at int64) {
	if k.timers == nil {
		k.ctx.Fail(topology.Stop(errors.New("SetTimer was called, but the processor has no OnTimer")))
		return
	}
	k.timers.add(at, k.key, struct{}{})
}

// SetTimerAfter is SetTimer for d after the event time in hand. It returns the timer's time,
// which CancelTimer takes.
func (k *Keyed[K, Out]) SetTimerAfter(d time.Duration) (at int64) {
	at = k.meta.Time + d.Milliseconds()
	k.SetTimer(at)
	return at
}

// CancelTimer removes this key's timer for a time, if it has one.
func (k *Keyed[K, Out]) CancelTimer(at int64) {
	if k.timers != nil {
		k.timers.remove(at, k.key)
	}
}

// SetWallTimer has OnWallTimer called for this key once the wall clock reaches at, also if
// that happens while the service is down. A key has at most one for each time.
func (k *Keyed[K, Out]) SetWallTimer(at int64) {
	if k.wallTimers == nil {
		k.ctx.Fail(topology.Stop(errors.New("SetWallTimer was called, but the processor has no OnWallTimer")))
		return
	}
	k.wallTimers.add(at, k.key, k.meta.Time)
}

// CancelWallTimer removes this key's wall-clock timer for a time, if it has one.
func (k *Keyed[K, Out]) CancelWallTimer(at int64) {
	if k.wallTimers != nil {
		k.wallTimers.remove(at, k.key)
	}
}

// A SideOutput is a further output of a keyed processor. Declare a variable, open it in
// the processor's setup with [Keyed.OpenSide], and take its stream after [Process] has returned.
type SideOutput[K comparable, V any] struct {
	output topology.Output[K, V]
}

// Stream returns what the processor sends to this output.
func (s *SideOutput[K, V]) Stream() topology.Stream[K, V] { return s.output.Stream() }

// A SideEmitter sends values to a [SideOutput], with the key, time and headers in hand.
type SideEmitter[K comparable, V any] struct {
	ctx  *topology.Context
	key  *K
	meta *topology.Meta
	out  *topology.Emitter[K, V]
}

// OpenSide opens a side output. The label says what it carries, in the plural: "refunds".
func (k *Keyed[K, Out]) OpenSide[V any](side *SideOutput[K, V], label string) SideEmitter[K, V] {
	k.requireSetup("side output", label)
	if k.ctx != nil {
		return SideEmitter[K, V]{k.ctx, &k.key, &k.meta, side.output.Open(k.ctx)}
	}
	k.declarations = append(k.declarations, func(o *topology.Operator) {
		o.Require(side.Stream().Builder() == nil, "the side output for %s is in use; declare a variable for each, where the topology is built", label)
		side.output = o.AddOutput[K, V](label)
	})
	return SideEmitter[K, V]{}
}

// Emit sends a value.
func (s SideEmitter[K, V]) Emit(value V) { s.out.Emit(*s.key, value, s.meta) }

// EmitLate sends a value as too late for a window: it is counted, and gets [LateHeaders].
func (s SideEmitter[K, V]) EmitLate(value V, window Window) {
	emitLate(s.ctx, s.out, &topology.Record[K, V]{Key: *s.key, Value: value, Meta: *s.meta}, window, ReasonLate)
}

// require, in setup, reports a mistake in the processor's declaration unless ok.
func (k *Keyed[K, Out]) require(ok bool, format string, args ...any) {
	k.declarations = append(k.declarations, func(o *topology.Operator) { o.Require(ok, format, args...) })
}

// requireSetup stops the service if a handler opens something: state that is not open before
// a restore would come back empty.
func (k *Keyed[K, Out]) requireSetup(kind, name string) {
	if k.isSetUp {
		k.ctx.Fail(topology.Stop(fmt.Errorf("%s %q was opened in a handler; open it once, in the setup function that returns the handler", kind, name)))
	}
}

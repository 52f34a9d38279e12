package processors

import (
	"errors"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Handlers are the callbacks of a keyed processor. An error or a panic in one undoes
// what it did, and makes a dead letter.
type Handlers[V any] struct {
	// OnRecord handles a value of the current key.
	OnRecord func(V) error
	// OnTimer handles an event-time timer of the current key. A processor that has it
	// needs event time, and gets its records in event-time order, among its timers, as the
	// watermark passes them. A record that is behind its own partition's watermark takes its
	// turn at that watermark. So a replay gives the same results.
	OnTimer func(at int64) error
	// AsTheyArrive hands records over at once in spite of OnTimer. That saves the wait for
	// the watermark, but their order among timers then depends on how they were fetched.
	AsTheyArrive bool
}

// Keyed is a keyed processor's view of the key in hand: its state, timers and output.
type Keyed[K comparable, Out any] struct {
	log    *changelog.Log
	ctx    *topology.Context
	out    *topology.Emitter[K, Out]
	timers changelog.OrderedTable[timer[K], struct{}]

	key       K
	meta      topology.Meta
	watermark int64
	hasTimers bool
}

type timer[K any] struct {
	At  int64
	Key K
}

// Key returns the key in hand.
func (k *Keyed[K, Out]) Key() K { return k.key }

// Time returns the event time of the record or timer in hand, in epoch milliseconds.
func (k *Keyed[K, Out]) Time() int64 { return k.meta.Time }

// Watermark returns how far event time has come for this processor, or topology.NoTime.
func (k *Keyed[K, Out]) Watermark() int64 { return k.watermark }

// Emit sends a value, under the key and time in hand.
func (k *Keyed[K, Out]) Emit(value Out) { k.out.Emit(k.key, value, &k.meta) }

// SetTimer has OnTimer called for this key once event time reaches at. A key has at most
// one timer for each time. A drain fires those up to the greatest event time it read.
func (k *Keyed[K, Out]) SetTimer(at int64) {
	if !k.hasTimers {
		k.ctx.Fail(topology.Stop(errors.New("SetTimer was called, but the processor has no OnTimer")))
	}
	k.timers.Put(timer[K]{at, k.key}, struct{}{})
}

// CancelTimer removes this key's timer for a time, if it has one.
func (k *Keyed[K, Out]) CancelTimer(at int64) { k.timers.Delete(timer[K]{at, k.key}) }

// Process runs code of your own for each key, with state and timers. setup opens the state
// ([NewValue], [NewMap]) and returns the handlers. It runs once for each task, and once
// while the topology is built, so it should do nothing else.
//
// It keeps state, and repartitions a stream that is not partitioned yet.
func Process[K comparable, V, Out any](stream topology.Stream[K, V], name string, setup func(*Keyed[K, Out]) Handlers[V]) topology.Stream[K, Out] {
	var mistakes []error
	var declared Handlers[V]
	if setup != nil {
		log := changelog.NewLog(new(changelog.Journal), func(err error) { mistakes = append(mistakes, err) })
		declared = setup(&Keyed[K, Out]{log: log})
	}
	stream = stream.Partitioned(name)
	o := topology.NewOperator(stream.Builder(), topology.Spec{
		Kind: "Process", Name: name, Stateful: true, UsesTime: declared.OnTimer != nil, KeepsKeys: true,
	})
	o.Require(declared.OnRecord != nil, "setup must return an OnRecord handler")
	o.Check(errors.Join(mistakes...))
	in, out := topology.AddInput(o, stream), topology.AddOutput[K, Out](o, "results")
	o.OnOpen(func(ctx *topology.Context) {
		log := ctx.State()
		p := &processTask[K, V, Out]{Keyed: Keyed[K, Out]{
			log: log, ctx: ctx, out: out.Open(ctx), watermark: topology.NoTime, hasTimers: declared.OnTimer != nil,
			timers: changelog.NewOrderedTable[timer[K], struct{}](log, ".timers"),
		}}
		p.handlers = setup(&p.Keyed)
		if !p.hasTimers {
			in.Open(ctx, p.handle)
			return
		}
		p.queue = changelog.NewOrderedTable[turn, topology.Record[K, V]](log, ".queue")
		p.arrivals = changelog.NewTable[struct{}, uint64](log, ".arrivals")
		ctx.OnAdvance(p.advance)
		if p.handlers.AsTheyArrive {
			in.Open(ctx, p.handle)
		} else {
			in.Open(ctx, p.enqueue)
		}
	})
	return out.Stream()
}

// A turn is a waiting record's place in event-time order. Arrival orders the rows of one
// message.
type turn struct {
	At      int64
	Origin  topology.Origin
	Arrival uint64
}

type processTask[K comparable, V, Out any] struct {
	Keyed[K, Out]
	handlers Handlers[V]
	queue    changelog.OrderedTable[turn, topology.Record[K, V]]
	arrivals *changelog.Table[struct{}, uint64]
}

func (p *processTask[K, V, Out]) handle(r *topology.Record[K, V]) error {
	p.key, p.meta = r.Key, r.Meta
	return p.handlers.OnRecord(r.Value)
}

func (p *processTask[K, V, Out]) enqueue(r *topology.Record[K, V]) error {
	arrival, _ := p.arrivals.Get(struct{}{})
	p.arrivals.Put(struct{}{}, arrival+1)
	p.queue.Put(turn{max(r.Time, r.Watermark), r.Origin, arrival}, *r)
	return nil
}

// advance runs timers and waiting records in time order. A timer for time t runs before
// the records of t, which may still be arriving while the watermark is t.
func (p *processTask[K, V, Out]) advance(progress topology.Progress) topology.Standing {
	timersDue, recordsBefore := progress.Horizon, progress.Horizon
	if progress.Drained {
		timersDue, recordsBefore = max(timersDue, progress.Greatest), topology.Never
	}
	for {
		next, record := first(p.queue, turn{At: topology.Never})
		due, _ := first(p.timers, timer[K]{At: topology.Never})
		timerIsNext := due.At <= timersDue && due.At <= next.At
		standing := topology.Standing{Reached: topology.NoTime, Hold: min(due.At, next.At)}
		if !timerIsNext && next.At >= recordsBefore {
			p.watermark = max(p.watermark, progress.Watermark)
			return standing
		}
		if p.ctx.Yield() {
			return standing
		}
		if timerIsNext {
			p.fire(due)
		} else {
			p.watermark = max(p.watermark, min(next.At, timersDue))
			p.queue.Delete(next)
			topology.Attempt(p.ctx, &record, func() error { return p.handle(&record) })
		}
	}
}

func (p *processTask[K, V, Out]) fire(due timer[K]) {
	p.timers.Delete(due)
	p.watermark = max(p.watermark, due.At)
	p.key, p.meta = due.Key, topology.Meta{Time: due.At, Watermark: topology.NoTime}
	subject := topology.Record[K, timer[K]]{Key: due.Key, Value: due, Meta: p.meta}
	topology.Attempt(p.ctx, &subject, func() error { return p.handlers.OnTimer(due.At) })
}

// first returns a table's least entry, or else the key none.
func first[K, V any](table changelog.OrderedTable[K, V], none K) (K, V) {
	for key, value := range table.All() {
		return key, value
	}
	return none, *new(V)
}

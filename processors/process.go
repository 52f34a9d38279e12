package processors

import (
	"errors"
	"slices"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// Handlers are the callbacks of a keyed processor. An error or a panic in one undoes
// what it did, and makes a dead letter. A timer that fails does not fire again.
//
// A processor with OnTimer or an [EventTimeTTL] needs event time. It gets its records in
// event-time order, among its timers, as the watermark passes them. A record that is behind
// its own partition's watermark takes its turn at that watermark. Timers go before records
// of the same time, and those go by source partition and offset. So a replay gives the
// same results.
type Handlers[V any] struct {
	// OnRecord handles a value of the current key.
	OnRecord func(V) error
	// OnTimer handles an event-time timer of the current key.
	OnTimer func(at int64) error
	// OnWallTimer handles a wall-clock timer of the current key. Its event time is that at
	// which it was set, or the watermark if that is later. A drain does not wait for it.
	OnWallTimer func(at int64) error

	// DrainUntil returns the time up to which a drain fires timers, given the greatest event
	// time of the whole input: the end of the window that holds it, say. The default is that
	// time itself. With topology.Never all timers fire, so they must not set others for ever.
	// Idleness too fires none beyond it, so timers that set others cannot run on through an outage.
	DrainUntil func(greatest int64) int64
	// BreakTie orders records that have the same turn, before partition and offset do.
	BreakTie func(a, b V) int
	// AsTheyArrive hands records over at once. That saves the wait for the watermark, but
	// their order among each other and among timers then depends on how they were fetched.
	AsTheyArrive bool
}

// Process runs code of your own for each key, with state and timers. setup opens the state
// ([Keyed.NewValue], [Keyed.NewMap], [Keyed.NewOrderedMap]) and side outputs ([Keyed.OpenSide]),
// and returns the handlers. It runs once for each task, and once while the topology is built, so
// it should do nothing else.
//
// It keeps state, and repartitions a stream that is not partitioned yet.
func Process[K comparable, V, Out any](stream topology.Stream[K, V], name string, setup func(*Keyed[K, Out]) Handlers[V]) topology.Stream[K, Out] {
	return processAs(stream, topology.Spec{Kind: "Process", Name: name}, setup)
}

// processAs is Process for the operators that are made of it.
func processAs[K comparable, V, Out any](stream topology.Stream[K, V], spec topology.Spec, setup func(*Keyed[K, Out]) Handlers[V]) topology.Stream[K, Out] {
	var mistakes []error
	var declared Handlers[V]
	var trial Keyed[K, Out]
	if setup != nil {
		trial.log = changelog.NewLog(new(changelog.Journal), func(err error) { mistakes = append(mistakes, err) })
		declared = setup(&trial)
	}
	spec.Stateful, spec.KeepsKeys, spec.UsesTime = true, true, declared.OnTimer != nil || trial.hasEventTTL
	slices.Sort(trial.settings) // the order in which state is opened may change
	spec.Settings = append(spec.Settings, trial.settings...)
	inOrder := spec.UsesTime && !declared.AsTheyArrive

	stream = stream.Partitioned(spec.Name)
	o := topology.NewOperator(stream.Builder(), spec)
	o.Require(declared.OnRecord != nil, "setup must return an OnRecord handler")
	o.Require(declared.DrainUntil == nil || declared.OnTimer != nil, "DrainUntil has no effect without OnTimer")
	o.Require(declared.BreakTie == nil || inOrder, "BreakTie has no effect unless records come in event-time order")
	if inOrder {
		mistakes = append(mistakes, codec.Check(topology.RecordCodec[K, V]()))
	}
	o.Check(errors.Join(mistakes...))
	in, out := o.AddInput(stream), o.AddOutput[K, Out]("results")
	for _, declare := range trial.declarations {
		declare(o)
	}
	o.OnOpen(func(ctx *topology.Context) {
		p := &processTask[K, V, Out]{usesTime: spec.UsesTime}
		p.Keyed = Keyed[K, Out]{log: ctx.State(), ctx: ctx, out: out.Open(ctx), watermark: topology.NoTime}
		p.handlers = setup(&p.Keyed)
		p.isSetUp = true
		if !spec.UsesTime && p.handlers.OnWallTimer == nil && len(p.sweepers) == 0 {
			in.Open(ctx, p.handle)
			return
		}
		p.openClocks(inOrder)
		in.Open(ctx, p.arrive)
		ctx.OnStart(p.load)
		ctx.OnAdvance(p.advance)
	})
	return out.Stream()
}

type processTask[K comparable, V, Out any] struct {
	Keyed[K, Out]
	handlers Handlers[V]
	usesTime bool
	queue    *timeQueue[topology.Record[K, V]] // nil unless records come in event-time order
	// clock keeps the watermark as of the last work, since timers that idleness or a drain
	// has fired take it beyond that of the input.
	clock  *changelog.Table[struct{}, int64]
	worked bool
}

func (p *processTask[K, V, Out]) openClocks(inOrder bool) {
	p.clock = changelog.NewTable[struct{}, int64](p.log, ".clock")
	if p.handlers.OnTimer != nil {
		p.timers = newSchedule[K, struct{}](p.log, ".timers")
	}
	if p.handlers.OnWallTimer != nil {
		p.wallTimers = newSchedule[K, int64](p.log, ".wall-timers")
	}
	if inOrder {
		p.queue = newRecordQueue[K](p.ctx, "", p.handlers.BreakTie)
	}
}

func (p *processTask[K, V, Out]) load() {
	if watermark, found := p.clock.Get(struct{}{}); found {
		p.watermark = watermark
	}
	if p.queue != nil {
		p.queue.load()
	}
}

func (p *processTask[K, V, Out]) arrive(r *topology.Record[K, V]) error {
	// A turn is over only if idleness or a drain has let it go by.
	if turn := max(r.Time, r.Watermark); p.queue != nil && !p.queue.isOver(turn) {
		p.queue.add(turn, r)
		return nil
	}
	return p.handle(r)
}

func (p *processTask[K, V, Out]) handle(r *topology.Record[K, V]) error {
	p.key, p.meta = r.Key, r.Meta
	return p.handlers.OnRecord(r.Value)
}

func (p *processTask[K, V, Out]) advance(progress topology.Progress) topology.Standing {
	hold, done := p.runEventTime(progress)
	if done && p.usesTime {
		p.watermark = max(p.watermark, progress.Watermark)
	}
	if done && p.wallTimers != nil {
		done = p.runWallTimers(progress.Watermark)
		// A wall-clock timer may have set an event-time timer that is due.
		if p.timers != nil {
			hold = min(hold, justBefore(p.timers.earliest))
		}
	}
	for _, sweep := range p.sweepers {
		done = done && sweep()
	}
	if p.worked {
		p.worked = false
		p.clock.Put(struct{}{}, p.watermark)
	}
	if p.queue != nil {
		p.queue.save()
	}
	return topology.Standing{Reached: topology.NoTime, Hold: hold}
}

// justBefore returns the time before at, unless at is an end of time.
func justBefore(at int64) int64 {
	if at == topology.NoTime || at == topology.Never {
		return at
	}
	return at - 1
}

// timeLimits says how far a processor may go.
type timeLimits struct {
	timers  int64 // inclusive
	records int64 // exclusive, as records of this time may still be arriving
	// watermark keeps a wrongly dated record, which a drain hands over, from moving time.
	watermark int64
}

func (p *processTask[K, V, Out]) limits(progress topology.Progress) timeLimits {
	limits := timeLimits{progress.Horizon, progress.Horizon, progress.Horizon}
	if !progress.Drained {
		if idle := progress.Horizon > progress.Watermark; idle && p.handlers.DrainUntil != nil && progress.Greatest != topology.NoTime {
			limits.timers = min(progress.Horizon, max(progress.Watermark, p.handlers.DrainUntil(progress.Greatest)))
			limits.records = min(progress.Horizon, max(limits.timers, progress.Greatest+1))
		}
		return limits
	}
	reached := max(progress.Horizon, progress.Greatest)
	limits = timeLimits{reached, topology.Never, reached}
	if p.handlers.DrainUntil != nil && progress.Greatest != topology.NoTime {
		limits.timers = max(progress.Horizon, p.handlers.DrainUntil(progress.Greatest))
	}
	if limits.timers != topology.Never {
		limits.watermark = max(reached, limits.timers)
	}
	return limits
}

// runEventTime runs the timers and waiting records that are due, in time order. It returns
// the earliest time that the others may emit, and whether it got through.
func (p *processTask[K, V, Out]) runEventTime(progress topology.Progress) (hold int64, done bool) {
	limits := p.limits(progress)
	for {
		turn := topology.Never
		if p.queue != nil {
			turn = p.queue.next(limits.records)
		}
		hold = turn
		if p.timers != nil {
			timer, _, due := p.timers.due(min(limits.timers, turn))
			hold = min(hold, justBefore(p.timers.earliest))
			if due && p.ctx.Yield() {
				return hold, false
			} else if due {
				p.fire(timer, limits)
				continue
			}
		}
		if turn >= limits.records {
			return hold, true
		}
		// No commit may leave the queue's cursor at a wrongly dated record.
		if turn <= limits.watermark && p.ctx.Yield() {
			return hold, false
		}
		p.watermark, p.worked = max(p.watermark, min(turn, limits.watermark)), true
		record := p.queue.take()
		p.ctx.Attempt(record, func() error { return p.handle(record) })
	}
}

func (p *processTask[K, V, Out]) fire(timer appointment[K], limits timeLimits) {
	p.timers.remove(timer.At, timer.Key)
	p.watermark, p.worked = max(p.watermark, min(timer.At, limits.watermark)), true
	meta := topology.Meta{Time: timer.At, Watermark: topology.NoTime}
	if timer.At < p.watermark {
		meta.Watermark = p.watermark // it was set in the past, so its results can be late
	}
	p.call(p.handlers.OnTimer, timer, meta)
}

func (p *processTask[K, V, Out]) runWallTimers(watermark int64) (done bool) {
	for {
		timer, setAt, due := p.wallTimers.due(p.ctx.Now())
		if !due || p.ctx.Yield() {
			return !due
		}
		p.wallTimers.remove(timer.At, timer.Key)
		p.call(p.handlers.OnWallTimer, timer, topology.Meta{Time: max(setAt, watermark, p.watermark), Watermark: topology.NoTime})
	}
}

func (p *processTask[K, V, Out]) call(handler func(int64) error, timer appointment[K], meta topology.Meta) {
	p.key, p.meta = timer.Key, meta
	subject := topology.Record[K, appointment[K]]{Key: timer.Key, Value: timer, Meta: meta}
	p.ctx.Attempt(&subject, func() error { return handler(timer.At) })
}

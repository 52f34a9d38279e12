package processors

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

const (
	lookupBatchSize = 1000
	lookupTimeout   = 30 * time.Second
	// A task reads no more input while this many records wait.
	maxWaitingLookups = 20_000
	// A miss is tried about this many times within its patience.
	missAttempts = 8
)

// Lookup pairs each record with the row that find has for its key. Calls are batched,
// and run beside the task, so other stages keep flowing while they are slow or failing.
//
// A key that is not found is tried again for as long as patience, counted from its first
// miss; then its record is emitted unmatched. Only records of that key wait, and they keep
// their order. A call that fails is repeated for ever, unless its error is wrapped by
// topology.Stop: an outage is never a miss.
//
// Waiting records are state, and hold the watermark back. It does not repartition.
func Lookup[K comparable, V, R any](stream topology.Stream[K, V], name string, find topology.Lookup[K, R], patience time.Duration) topology.Stream[K, Joined[V, R]] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "Lookup", Name: name, Stateful: true, KeepsKeys: true})
	o.Require(find != nil, "the function is nil")
	o.Require(patience >= 0, "patience is %v; want zero or more", patience)
	o.Check(changelog.Check[uint64, topology.Record[K, V]]())
	in, out := o.AddInput(stream), o.AddOutput[K, Joined[V, R]]("results")
	o.OnOpen(func(ctx *topology.Context) {
		l := &lookupTask[K, V, R]{
			ctx: ctx, trouble: "the lookup failed, and its records wait until it works",
			find: find, patience: patience.Milliseconds(), out: out.Open(ctx),
			stored:    changelog.NewTable[uint64, topology.Record[K, V]](ctx.State(), "waiting"),
			spanTable: changelog.NewTable[struct{}, lookupSpan](ctx.State(), "span"),
			deadlines: changelog.NewTable[uint64, int64](ctx.State(), "deadlines"),
			byKey:     map[K]*waitingKey[K, V]{}, watermark: topology.NoTime,
		}
		in.Open(ctx, l.store)
		ctx.OnStart(l.load)
		ctx.OnAdvance(l.advance)
	})
	return out.Stream()
}

// A lookupSpan bounds the numbers of the stored records.
type lookupSpan struct {
	First, Next uint64
}

type waitingRecord[K, V any] struct {
	topology.Record[K, V]
	number uint64
	// hold is the input's watermark before the record came.
	hold int64
	// giveUpAt is a wall time, and zero before the first miss.
	giveUpAt int64
	done     bool
}

// A waitingKey is in exactly one place: fresh, missed or unanswered.
type waitingKey[K, V any] struct {
	key     K
	records []*waitingRecord[K, V]
	// asked counts the records that were there when the call began. Its answer is too
	// old for the others.
	asked   int
	retryAt int64
}

type lookupTask[K comparable, V, R any] struct {
	caller
	find     topology.Lookup[K, R]
	patience int64
	out      *topology.Emitter[K, Joined[V, R]]

	stored    *changelog.Table[uint64, topology.Record[K, V]]
	spanTable *changelog.Table[struct{}, lookupSpan]
	// deadlines keeps giveUpAt by number, so that restarts cannot renew patience for ever.
	deadlines *changelog.Table[uint64, int64]
	// Records are only stored as they come, which can be undone. Those numbered from
	// indexed up to next have yet to enter the queues.
	indexed, next uint64

	oldestFirst   []*waitingRecord[K, V]
	waiting       int
	byKey         map[K]*waitingKey[K, V]
	fresh, missed []*waitingKey[K, V]
	// unanswered are the keys of the call in flight, or of the last one if that failed.
	unanswered []*waitingKey[K, V]
	watermark  int64
}

func (l *lookupTask[K, V, R]) load() {
	span, _ := l.spanTable.Get(struct{}{})
	l.indexed, l.next = span.First, span.Next
}

func (l *lookupTask[K, V, R]) store(r *topology.Record[K, V]) error {
	l.stored.Put(l.next, *r)
	l.next++
	l.setFull()
	return nil
}

func (l *lookupTask[K, V, R]) setFull() {
	l.ctx.SetFull(l.waiting+int(l.next-l.indexed) >= maxWaitingLookups)
}

func (l *lookupTask[K, V, R]) advance(p topology.Progress) topology.Standing {
	l.index()
	l.watermark = p.Watermark
	l.setFull()
	if l.ready() {
		l.call()
	}

	for len(l.oldestFirst) > 0 && l.oldestFirst[0].done {
		l.oldestFirst[0], l.oldestFirst = nil, l.oldestFirst[1:]
	}
	if len(l.oldestFirst) == 0 {
		l.spanTable.Delete(struct{}{})
		return topology.Standing{Reached: topology.NoTime, Hold: topology.Never}
	}
	oldest := l.oldestFirst[0]
	l.spanTable.Put(struct{}{}, lookupSpan{oldest.number, l.next})
	return topology.Standing{Reached: topology.NoTime, Hold: oldest.hold, Waiting: true}
}

func (l *lookupTask[K, V, R]) index() {
	for ; l.indexed < l.next; l.indexed++ {
		record, found := l.stored.Get(l.indexed)
		if !found {
			continue
		}
		w := l.byKey[record.Key]
		if w == nil {
			w = &waitingKey[K, V]{key: record.Key}
			l.byKey[w.key], l.fresh = w, append(l.fresh, w)
		}
		r := &waitingRecord[K, V]{Record: record, number: l.indexed, hold: l.watermark}
		r.giveUpAt, _ = l.deadlines.Get(r.number)
		w.records, l.oldestFirst = append(w.records, r), append(l.oldestFirst, r)
		l.waiting++
	}
}

// call asks for a batch: retries that are due, in at most half of it unless there is
// room, and new keys. So neither kind starves the other.
func (l *lookupTask[K, V, R]) call() {
	if l.unanswered != nil {
		l.fresh, l.unanswered = append(l.unanswered, l.fresh...), nil
	}
	var batch []*waitingKey[K, V]
	retries := max(lookupBatchSize/2, lookupBatchSize-len(l.fresh))
	for len(batch) < retries && len(l.missed) > 0 && l.missed[0].retryAt <= l.ctx.Now() {
		batch, l.missed = append(batch, l.missed[0]), l.missed[1:]
	}
	taken := min(len(l.fresh), lookupBatchSize-len(batch))
	batch, l.fresh = append(batch, l.fresh[:taken]...), l.fresh[taken:]
	if len(batch) == 0 {
		return
	}
	keys := make([]K, len(batch))
	for i, w := range batch {
		keys[i], w.asked = w.key, len(w.records)
	}
	l.unanswered = batch
	askedAt := l.ctx.Now()
	var rows map[K]R
	var failed map[K]error
	l.start(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		rows, err = l.find(ctx, keys)
		if partial, ok := errors.AsType[topology.KeyErrors[K]](err); ok {
			failed, err = partial.KeyErrors(), nil
		}
		return err
	}, func() { l.reply(askedAt, rows, failed) })
}

func (l *lookupTask[K, V, R]) reply(askedAt int64, rows map[K]R, failed map[K]error) {
	batch := l.unanswered
	l.unanswered = nil
	for _, w := range batch {
		row, found := rows[w.key]
		answered := w.asked
		if !found && failed[w.key] == nil {
			answered = l.giveUp(w, askedAt)
		}
		for _, r := range w.records[:answered] {
			l.resolve(r, Joined[V, R]{r.Value, row, found}, failed[w.key])
		}
		w.records = w.records[answered:]
		switch {
		case len(w.records) == 0:
			delete(l.byKey, w.key)
		case answered == w.asked:
			l.fresh = append(l.fresh, w)
		default:
			w.retryAt, l.missed = l.ctx.Now()+l.patience/missAttempts, append(l.missed, w)
		}
	}
}

// giveUp notes a miss, and returns how many of the key's records have waited enough.
func (l *lookupTask[K, V, R]) giveUp(w *waitingKey[K, V], askedAt int64) (expired int) {
	for _, r := range w.records[:w.asked] {
		if r.giveUpAt == 0 {
			r.giveUpAt = askedAt + l.patience
			l.deadlines.Put(r.number, r.giveUpAt)
		}
		if r.giveUpAt <= askedAt {
			expired++
		}
	}
	return expired
}

func (l *lookupTask[K, V, R]) resolve(r *waitingRecord[K, V], joined Joined[V, R], failure error) {
	l.ctx.Attempt(&r.Record, func() error {
		if failure == nil {
			l.out.Emit(r.Key, joined, &r.Meta)
		}
		return failure
	})
	l.stored.Delete(r.number)
	l.deadlines.Delete(r.number)
	r.done = true
	l.waiting--
}

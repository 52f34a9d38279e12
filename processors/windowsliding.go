package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// slidingQueues runs sliding windows that give one result each. Records take their turns in
// event-time order, so a key's rows are a queue, and the window that closes is all of it.
//
// A fold that merges takes constant amortized time, by the two-stack method. Each row in the front
// of the queue has the total from itself to the end of the front, and the back has one running
// total. A window is one of each. When the front runs out, the back becomes the front.
type slidingQueues[K comparable, V, A any] struct {
	*timeline[K, K, V]
	length  int64 // of a window
	fold    windowFold[V, A]
	emit    resultEmitter[K, A]
	lateOut *topology.Emitter[K, V]

	queues *changelog.Table[K, slidingQueue[A]]
	// rows are numbered for each key. One that has failed leaves a hole.
	rows *changelog.Table[changelog.GroupKey[K, int64], slidingRow[V, A]]
}

// A slidingQueue has the rows from First up to Next. Its back starts at Split.
type slidingQueue[A any] struct {
	First, Split, Next int64
	// Time and Origin are those of the last row. The windows that end by Closed are over.
	Time, Closed int64
	Origin       topology.Origin
	Back         A
	HasBack      bool
}

// A slidingRow in the front has a Total in place of its Value.
type slidingRow[V, A any] struct {
	Time   int64
	Origin topology.Origin
	Value  V
	Total  A
}

// openSlidingQueues returns the handler of records.
func openSlidingQueues[K comparable, V, A any](
	ctx *topology.Context, windows Windows, fold windowFold[V, A], emit resultEmitter[K, A], lateOut *topology.Emitter[K, V],
) func(*topology.Record[K, V]) error {
	s := &slidingQueues[K, V, A]{
		timeline: newTimeline[K, K, V](ctx), length: windows.size.Milliseconds() + 1, fold: fold, emit: emit, lateOut: lateOut,
		queues: changelog.NewTable[K, slidingQueue[A]](ctx.State(), ".keys"),
		rows:   changelog.NewTable[changelog.GroupKey[K, int64], slidingRow[V, A]](ctx.State(), ".numbered"),
	}
	s.onTimer, s.onTurn = s.close, s.takeTurn
	s.onLate = func(r *topology.Record[K, V]) { emitLate(ctx, lateOut, r, s.endingAt(r.Time+1), ReasonLate) }
	s.inForce = func(int64, K) bool { return true }
	s.drainTo = func(greatest int64) int64 { return greatest + s.length }
	return s.add
}

func (s *slidingQueues[K, V, A]) endingAt(end int64) Window { return Window{end - s.length, end} }

func rowNumber[K any](key K, n int64) changelog.GroupKey[K, int64] {
	return changelog.GroupKey[K, int64]{Group: key, Entry: n}
}

func (s *slidingQueues[K, V, A]) add(r *topology.Record[K, V]) error {
	switch {
	case r.Time == topology.NoTime:
		emitWindowless(s.ctx, s.lateOut, r, 0)
	case r.Time < max(r.Watermark, s.now):
		s.late.add(r.Time+1, r)
	default:
		s.waiting.add(r.Time, r)
	}
	return nil
}

func (s *slidingQueues[K, V, A]) takeTurn(r *topology.Record[K, V]) {
	q, found := s.queues.Get(r.Key)
	if found && r.Time < q.Closed {
		// A drain that was cut short has left wrongly dated rows. Their windows close as it would have them.
		for ; found; q, found = s.queues.Get(r.Key) {
			s.close(s.nextEnd(r.Key, &q), r.Key)
		}
	}
	s.ctx.Attempt(r, func() error {
		if !found || q.Time != r.Time {
			// One window ends with the record, and one starts just after it.
			s.timers.put(r.Time+1, r.Key)
			s.timers.put(r.Time+1+s.length, r.Key)
		}
		s.rows.Put(rowNumber(r.Key, q.Next), slidingRow[V, A]{Time: r.Time, Origin: r.Origin, Value: r.Value})
		if s.fold.merge != nil {
			q.Back, q.HasBack = s.fold.add(q.Back, q.HasBack, r.Value), true
		}
		q.Next, q.Time, q.Closed, q.Origin = q.Next+1, r.Time, r.Time, r.Origin
		s.queues.Put(r.Key, q)
		return nil
	})
}

// first returns the oldest row.
func (s *slidingQueues[K, V, A]) first(key K, q *slidingQueue[A]) (row slidingRow[V, A], found bool) {
	for ; q.First < q.Next; q.First++ {
		if row, found = s.rows.Get(rowNumber(key, q.First)); found {
			break
		}
	}
	return row, found
}

// nextEnd returns the end of a key's next window.
func (s *slidingQueues[K, V, A]) nextEnd(key K, q *slidingQueue[A]) int64 {
	if row, found := s.first(key, q); found && q.Closed > q.Time {
		return row.Time + 1 + s.length
	}
	return q.Closed + 1
}

func (s *slidingQueues[K, V, A]) close(end int64, key K) {
	q, found := s.queues.Get(key)
	if !found || end <= q.Closed {
		return
	}
	window := s.endingAt(end)
	first, found := s.first(key, &q)
	if found && end != q.Time+1 && first.Time >= window.Start {
		return // the timer has outlived its row
	}
	for ; found && first.Time < window.Start; first, found = s.first(key, &q) {
		s.rows.Delete(rowNumber(key, q.First))
		q.First++
	}
	switch q.Closed = end; {
	case !found:
		s.queues.Delete(key)
	case s.fold.merge == nil:
		s.queues.Put(key, q)
		s.foldAll(key, window, &q, first)
	default:
		s.total(key, window, &q, first)
	}
}

// foldRow folds in a row, and then does more with the result. If either fails, the row is a dead letter.
func (s *slidingQueues[K, V, A]) foldRow(key K, n int64, row *slidingRow[V, A], result *A, exists *bool, then func(A)) bool {
	r := topology.Record[K, V]{Key: key, Value: row.Value, Origin: row.Origin}
	var next A
	folded := s.ctx.Attempt(&r, func() error {
		next = s.fold.add(*result, *exists, row.Value)
		then(next)
		return nil
	})
	if folded {
		*result, *exists = next, true
	} else {
		s.rows.Delete(rowNumber(key, n))
	}
	return folded
}

func (s *slidingQueues[K, V, A]) foldAll(key K, window Window, q *slidingQueue[A], row slidingRow[V, A]) {
	var result A
	var exists bool
	var origin topology.Origin
	for n, found := q.First, true; n < q.Next; n++ {
		if n > q.First {
			row, found = s.rows.Get(rowNumber(key, n))
		}
		if found && s.foldRow(key, n, &row, &result, &exists, func(A) {}) {
			origin = row.Origin
		}
	}
	if exists {
		s.emit(key, Windowed[A]{Window: window, Value: result}, window.summaryMeta(origin))
	}
}

func (s *slidingQueues[K, V, A]) total(key K, window Window, q *slidingQueue[A], first slidingRow[V, A]) {
	var total A
	var exists bool
	switch {
	case q.First < q.Split:
		if total, exists = first.Total, !q.HasBack; q.HasBack {
			attemptWindow(s.ctx, key, window, q.Origin, func() { total, exists = s.fold.merge(total, q.Back), true })
		}
	case q.First == q.Split: // no row has left the back
		total, exists = q.Back, q.HasBack
	default:
		for n := q.Next - 1; n >= q.First; n-- {
			if row, found := s.rows.Get(rowNumber(key, n)); found {
				s.foldRow(key, n, &row, &total, &exists, func(suffix A) {
					s.rows.Put(rowNumber(key, n), slidingRow[V, A]{Time: row.Time, Total: suffix})
				})
			}
		}
		q.Split, q.Back, q.HasBack = q.Next, *new(A), false
	}
	s.queues.Put(key, *q) // before a reader can change what the total points to
	if exists {
		s.emit(key, Windowed[A]{Window: window, Value: total}, window.summaryMeta(q.Origin))
	}
}

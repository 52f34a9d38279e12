package processors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A queue's bucket spans 256 milliseconds, so that one byte says which of them.
const (
	queueBucketBits = 8
	queueSlots      = 1 << queueBucketBits
	// Scratch space beyond this many bytes or items is not kept for reuse.
	maxQueueScratch = 1 << 14
	// maxBucketBytes bounds the memory of the open bucket.
	maxBucketBytes = 4 << 20
)

// A timeQueue holds items until their turn. It costs far less than a [schedule], but nothing
// can be taken out early. Items wait encoded, in buckets of a buffer. The earliest bucket is
// dealt into a slot for each millisecond, so only items that tie are sorted. An item whose
// bucket is full, or whose slot has been handed out, spills into a schedule.
type timeQueue[T any] struct {
	ctx     *topology.Context
	journal *changelog.Journal
	codec   codec.Codec[T]
	// compare orders the items of one turn, and rank does the same for those that spill. Without
	// a rank, none may spill. Items that still tie go by arrival.
	compare func(a, b *queued[T]) int
	rank    func(*queued[T]) string

	rows    *changelog.Buffer // a row is its slot's number, then the item
	cursor  *changelog.Table[struct{}, queueCursor]
	spill   *schedule[spillPlace, T]
	row     []byte
	scratch queued[T]

	buckets btree.Map[int64, *queueBucket] // nil until a restored one gains a row
	recent  [32]*queueBucket               // by their low bits

	isOpen bool
	start  int64              // of the open bucket
	slots  [queueSlots][]byte // items, each after its length in four bytes
	scan   int                // the slots below are empty
	floor  int64              // while a bucket is open, turns below this are over
	moved  bool               // since the cursor was saved

	// The slot that is being handed out, which had the turn floor-1.
	due   []queued[T]
	order []int32
	taken int

	// What next found: the earliest turn in the buckets, and in all.
	dealtTurn, turn int64
}

type queued[T any] struct {
	item    T
	encoded []byte
}

type queueBucket struct {
	number int64
	bytes  int
}

// A queueCursor says that in its bucket the turns before Turn are over, and that Taken
// items of Turn have been handed out.
type queueCursor struct {
	Turn  int64
	Taken int
}

type spillPlace struct {
	Rank    string
	Arrival int
}

func newTimeQueue[T any](ctx *topology.Context, name string, form codec.Codec[T], compare func(a, b *queued[T]) int, rank func(*queued[T]) string) *timeQueue[T] {
	log := ctx.State()
	return &timeQueue[T]{
		ctx: ctx, journal: ctx.Journal(), codec: form, compare: compare, rank: rank,
		rows: changelog.NewBuffer(log, name+".queue"), cursor: changelog.NewTable[struct{}, queueCursor](log, name+".cursor"),
		spill: newSchedule[spillPlace, T](log, name+".spill"),
	}
}

// newKeyQueue returns a queue whose ties go in codec.Key's order.
func newKeyQueue[T any](ctx *topology.Context, name string) *timeQueue[T] {
	return newTimeQueue(ctx, name, codec.Key[T](),
		func(a, b *queued[T]) int { return bytes.Compare(a.encoded, b.encoded) },
		func(a *queued[T]) string { return string(a.encoded) })
}

// newRecordQueue returns a queue whose ties go by breakTie, which may be nil, and then by origin.
func newRecordQueue[K, V any](ctx *topology.Context, name string, breakTie func(a, b V) int) *timeQueue[topology.Record[K, V]] {
	type entry = queued[topology.Record[K, V]]
	compare := func(a, b *entry) int { return a.item.Origin.Compare(b.item.Origin) }
	if breakTie != nil {
		return newTimeQueue(ctx, name, topology.RecordCodec[K, V](), func(a, b *entry) int {
			if order := breakTie(a.item.Value, b.item.Value); order != 0 {
				return order
			}
			return compare(a, b)
		}, nil)
	}
	origins := codec.Key[topology.Origin]()
	return newTimeQueue(ctx, name, topology.RecordCodec[K, V](), compare, func(a *entry) string {
		rank, _ := origins.Append(nil, &a.item.Origin) // an origin is a valid key
		return string(rank)
	})
}

// load reads the restored state.
func (q *timeQueue[T]) load() {
	for _, bucket := range q.rows.Buckets() {
		q.buckets.Set(bucket, nil)
	}
	if at, found := q.cursor.Get(struct{}{}); found {
		q.open(at.Turn >> queueBucketBits)
		for ; q.scan < int(at.Turn-q.start); q.scan++ {
			q.slots[q.scan] = nil
		}
		q.beginSlot()
		q.taken = at.Taken
	}
}

// save stores how far items have been handed out. It must follow next and take before a commit.
func (q *timeQueue[T]) save() {
	switch {
	case !q.moved:
	case q.isOpen && q.floor > q.start:
		q.cursor.Put(struct{}{}, queueCursor{q.floor - 1, q.taken})
	default:
		q.cursor.Delete(struct{}{})
	}
	q.moved = false
}

// isOver reports whether the queue has gone past a turn.
func (q *timeQueue[T]) isOver(turn int64) bool { return q.isOpen && turn < q.floor }

// put is add for an item that need not move to the heap.
func (q *timeQueue[T]) put(turn int64, item T) {
	q.scratch.item = item
	q.add(turn, &q.scratch.item)
}

func (q *timeQueue[T]) add(turn int64, item *T) {
	number, slot := turn>>queueBucketBits, byte(turn)
	row, err := q.codec.Append(append(q.row[:0], slot), item)
	if err != nil {
		q.ctx.Fail(err)
		return
	}
	q.row = row
	if q.isOver(turn) {
		q.addSpilled(turn, item)
		return
	}
	// An item that is too large for a table stays in the buffer.
	bucket := q.bucket(number)
	if bucket.bytes >= maxBucketBytes && q.rank != nil && len(row) < changelog.MaxEntryBytes/2 {
		q.addSpilled(turn, item)
		return
	}
	bucket.bytes += len(row)
	q.rows.Append(number, row)
	if q.isOpen && number<<queueBucketBits == q.start {
		q.journal.Record(q, uint64(len(q.slots[slot]))<<queueBucketBits|uint64(slot))
		q.deal(row)
		q.scan = min(q.scan, int(slot))
	}
}

func (q *timeQueue[T]) addSpilled(turn int64, item *T) {
	q.scratch = queued[T]{*item, q.row[1:]}
	place := spillPlace{Rank: q.rank(&q.scratch)}
	for last := range q.spill.table.DownFrom(appointment[spillPlace]{turn, spillPlace{place.Rank, math.MaxInt}}) {
		if last.At == turn && last.Key.Rank == place.Rank {
			place.Arrival = last.Key.Arrival + 1
		}
		break
	}
	q.spill.add(turn, place, *item)
}

func (q *timeQueue[T]) recentAt(number int64) **queueBucket {
	return &q.recent[uint64(number)%uint64(len(q.recent))]
}

// bucket lists a bucket. One that has spilled counts as full, so that what spills always arrived last.
func (q *timeQueue[T]) bucket(number int64) *queueBucket {
	recent := q.recentAt(number)
	if *recent != nil && (*recent).number == number {
		return *recent
	}
	if *recent, _ = q.buckets.Get(number); *recent != nil {
		return *recent
	}
	bucket := &queueBucket{number: number}
	for row := range q.rows.Rows(number) {
		bucket.bytes += len(row)
	}
	if q.spill.hasBetween(number<<queueBucketBits, number<<queueBucketBits+queueSlots-1) {
		bucket.bytes = maxBucketBytes
	}
	q.buckets.Set(number, bucket)
	*recent = bucket
	return bucket
}

func (q *timeQueue[T]) deal(row []byte) {
	slot, item := &q.slots[row[0]], row[1:]
	*slot = append(binary.LittleEndian.AppendUint32(*slot, uint32(len(item))), item...)
}

// Undo takes an item out of its slot again.
func (q *timeQueue[T]) Undo(mark uint64) {
	q.slots[byte(mark)] = q.slots[byte(mark)][:mark>>queueBucketBits]
}

// next returns the earliest turn if that is before limit. Otherwise it returns a time from
// limit up to that turn, which is Never if the queue is empty. No record may be in hand.
func (q *timeQueue[T]) next(limit int64) int64 {
	q.dealtTurn = q.nextDealt(limit)
	if q.spill.earliest != topology.Never {
		q.spill.due(min(q.dealtTurn, justBefore(limit)))
	}
	q.turn = min(q.dealtTurn, q.spill.earliest)
	return q.turn
}

func (q *timeQueue[T]) nextDealt(limit int64) int64 {
	if q.taken < len(q.order) {
		return q.floor - 1
	}
	for {
		if q.isOpen {
			for ; q.scan < queueSlots; q.scan++ {
				if len(q.slots[q.scan]) > 0 {
					return q.start + int64(q.scan)
				}
			}
			q.drop()
		}
		number, _, found := q.buckets.Min()
		if !found {
			return topology.Never
		}
		if start := number << queueBucketBits; start >= limit {
			return start
		}
		q.open(number)
	}
}

func (q *timeQueue[T]) open(number int64) {
	q.isOpen, q.start, q.scan = true, number<<queueBucketBits, 0
	q.floor = q.start
	for row := range q.rows.Rows(number) {
		if tagged(q.ctx, row) {
			q.deal(row)
		}
	}
}

// tagged stops the service if a stored row lacks the byte that leads it.
func tagged(ctx *topology.Context, row []byte) bool {
	if len(row) == 0 {
		ctx.Fail(changelog.ErrUnreadable)
	}
	return len(row) > 0
}

func (q *timeQueue[T]) drop() {
	number := q.start >> queueBucketBits
	q.rows.Drop(number)
	q.buckets.Delete(number)
	q.isOpen, q.moved, *q.recentAt(number) = false, true, nil
	if cap(q.due) > maxQueueScratch {
		q.due, q.order = nil, nil
	}
}

// peek returns the item whose turn next has just returned.
func (q *timeQueue[T]) peek() *T {
	item, _ := q.head()
	return item
}

// take is peek, and removes the item. That is valid until the next peek or take.
func (q *timeQueue[T]) take() *T {
	item, spilled := q.head()
	if spilled != nil {
		q.spill.remove(q.turn, *spilled)
	} else {
		q.taken, q.moved = q.taken+1, true
	}
	return item
}

func (q *timeQueue[T]) head() (item *T, spilled *spillPlace) {
	var dealt *queued[T]
	if q.dealtTurn == q.turn {
		if q.taken >= len(q.order) {
			q.beginSlot()
		}
		dealt = &q.due[q.order[q.taken]]
	}
	if q.spill.earliest == q.turn {
		if first, item, _ := q.spill.due(q.turn); dealt == nil || first.Key.Rank < q.rank(dealt) {
			return new(item), new(first.Key)
		}
	}
	return &dealt.item, nil
}

func (q *timeQueue[T]) beginSlot() {
	slot := &q.slots[q.scan]
	q.due, q.order, q.taken, q.floor, q.moved = q.due[:0], q.order[:0], 0, q.start+int64(q.scan)+1, true
	for rest := *slot; len(rest) > 0; {
		n, end := len(q.due), 4+binary.LittleEndian.Uint32(rest)
		q.due, q.order = append(q.due, queued[T]{encoded: rest[4:end]}), append(q.order, int32(n))
		if err := q.codec.Decode(rest[4:end], &q.due[n].item); err != nil {
			q.ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
		}
		rest = rest[end:]
	}
	if *slot = (*slot)[:0]; cap(*slot) > maxQueueScratch {
		*slot = nil
	}
	slices.SortFunc(q.order, func(i, j int32) int { return cmp.Or(q.compare(&q.due[i], &q.due[j]), int(i-j)) })
}

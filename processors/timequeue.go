package processors

import (
	"encoding/binary"
	"fmt"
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
	// Scratch space beyond this many bytes or records is not kept for reuse.
	maxQueueScratch = 1 << 14
)

// A timeQueue holds records until their turn: their event time or, if that is later, their
// own partition's watermark. Records wait encoded, in buckets of a buffer. The earliest
// bucket is dealt into a slot for each millisecond, so only records that tie are sorted.
type timeQueue[K, V any] struct {
	ctx      *topology.Context
	journal  *changelog.Journal
	codec    codec.Codec[topology.Record[K, V]]
	breakTie func(a, b V) int
	rows     *changelog.Buffer // a row is its slot's number, then the record
	cursor   *changelog.Table[struct{}, queueCursor]
	row      []byte

	buckets btree.Set[int64]
	listed  [32]int64 // remembers, by their low bits, some that are in buckets

	isOpen bool
	start  int64              // of the open bucket
	slots  [queueSlots][]byte // records, each after its length in four bytes
	scan   int                // the slots below are empty
	floor  int64              // while a bucket is open, turns below this are over

	// The slot that is being handed out, which had the turn floor-1.
	due   []topology.Record[K, V]
	order []int32
	taken int
}

// A queueCursor says that in its bucket the turns before Turn are over, and that Taken
// records of Turn have been handed out.
type queueCursor struct {
	Turn  int64
	Taken int
}

func newTimeQueue[K, V any](ctx *topology.Context, breakTie func(a, b V) int) *timeQueue[K, V] {
	q := &timeQueue[K, V]{
		ctx: ctx, journal: ctx.Journal(), codec: topology.RecordCodec[K, V](), breakTie: breakTie,
		rows:   changelog.NewBuffer(ctx.State(), ".queue"),
		cursor: changelog.NewTable[struct{}, queueCursor](ctx.State(), ".cursor"),
	}
	for i := range q.listed {
		q.listed[i] = topology.Never
	}
	return q
}

// load reads the restored state.
func (q *timeQueue[K, V]) load() {
	for _, bucket := range q.rows.Buckets() {
		q.buckets.Insert(bucket)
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

// save stores how far records have been handed out. It must follow take before a commit.
func (q *timeQueue[K, V]) save() {
	if q.isOpen && q.floor > q.start {
		q.cursor.Put(struct{}{}, queueCursor{q.floor - 1, q.taken})
	} else {
		q.cursor.Delete(struct{}{})
	}
}

// add queues a record, unless idleness or a drain has let its turn go by.
func (q *timeQueue[K, V]) add(r *topology.Record[K, V]) (queued bool, err error) {
	turn := max(r.Time, r.Watermark)
	if q.isOpen && turn < q.floor {
		return false, nil
	}
	bucket, slot := turn>>queueBucketBits, byte(turn)
	if q.row, err = q.codec.Append(append(q.row[:0], slot), r); err != nil {
		return false, err
	}
	q.rows.Append(bucket, q.row)
	if listed := q.listing(bucket); *listed != bucket {
		*listed = bucket
		q.buckets.Insert(bucket)
	}
	if q.isOpen && bucket<<queueBucketBits == q.start {
		q.journal.Record(q, uint64(len(q.slots[slot]))<<queueBucketBits|uint64(slot))
		q.deal(q.row)
		q.scan = min(q.scan, int(slot))
	}
	return true, nil
}

func (q *timeQueue[K, V]) listing(bucket int64) *int64 {
	return &q.listed[uint64(bucket)%uint64(len(q.listed))]
}

func (q *timeQueue[K, V]) deal(row []byte) {
	slot, record := &q.slots[row[0]], row[1:]
	*slot = append(binary.LittleEndian.AppendUint32(*slot, uint32(len(record))), record...)
}

// Undo takes a record out of its slot again.
func (q *timeQueue[K, V]) Undo(mark uint64) {
	q.slots[byte(mark)] = q.slots[byte(mark)][:mark>>queueBucketBits]
}

// next returns the earliest turn if that is before limit. Otherwise it returns a time from
// limit up to that turn, which is Never if the queue is empty.
func (q *timeQueue[K, V]) next(limit int64) int64 {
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
		bucket, found := q.buckets.Min()
		if !found {
			return topology.Never
		}
		if start := bucket << queueBucketBits; start >= limit {
			return start
		}
		q.open(bucket)
	}
}

func (q *timeQueue[K, V]) open(bucket int64) {
	q.isOpen, q.start, q.scan = true, bucket<<queueBucketBits, 0
	q.floor = q.start
	for row := range q.rows.Rows(bucket) {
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

func (q *timeQueue[K, V]) drop() {
	bucket := q.start >> queueBucketBits
	q.rows.Drop(bucket)
	q.buckets.Delete(bucket)
	q.isOpen, *q.listing(bucket) = false, topology.Never
	if cap(q.due) > maxQueueScratch {
		q.due, q.order = nil, nil
	}
}

// take hands out the record whose turn next has just returned. It is valid until the
// queue's next call.
func (q *timeQueue[K, V]) take() *topology.Record[K, V] {
	if q.taken >= len(q.order) {
		q.beginSlot()
	}
	q.taken++
	return &q.due[q.order[q.taken-1]]
}

func (q *timeQueue[K, V]) beginSlot() {
	slot := &q.slots[q.scan]
	q.due, q.order, q.taken, q.floor = q.due[:0], q.order[:0], 0, q.start+int64(q.scan)+1
	for rest := *slot; len(rest) > 0; {
		n, end := len(q.due), 4+binary.LittleEndian.Uint32(rest)
		q.due, q.order = append(q.due, topology.Record[K, V]{}), append(q.order, int32(n))
		if err := q.codec.Decode(rest[4:end], &q.due[n]); err != nil {
			q.ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
		}
		rest = rest[end:]
	}
	if *slot = (*slot)[:0]; cap(*slot) > maxQueueScratch {
		*slot = nil
	}
	slices.SortFunc(q.order, q.compare)
}

// compare falls back on arrival, which orders the rows of one message.
func (q *timeQueue[K, V]) compare(i, j int32) int {
	a, b := &q.due[i], &q.due[j]
	if q.breakTie != nil {
		if order := q.breakTie(a.Value, b.Value); order != 0 {
			return order
		}
	}
	if a.Origin != b.Origin {
		return a.Origin.Compare(b.Origin)
	}
	return int(i - j)
}

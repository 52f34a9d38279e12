package processors

import (
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A group is one key's on-time records in one window, each side in event-time order.
type group[K, L, R any] struct {
	key    K
	window Window
	lefts  []*topology.Record[K, L]
	rights []*topology.Record[K, R]
}

// A groupEmitter emits a group's results in steps numbered from zero, so that a commit
// can come between them, and reports whether there is another step.
type groupEmitter[K, L, R any] func(g *group[K, L, R], step int) (more bool)

// A windowedPair is an operator that buffers two co-partitioned streams by window.
type windowedPair[K comparable, L, R any] struct {
	*topology.Operator
	windows Windows
	left    topology.Input[K, L]
	right   topology.Input[K, R]
}

func newWindowedPair[K comparable, L, R any](kind, name string, left topology.Stream[K, L], right topology.Stream[K, R], windows Windows) windowedPair[K, L, R] {
	left, right = left.Partitioned(name+"-left"), right.Partitioned(name+"-right")
	o := windows.newOperator(left.Builder(), kind, name)
	o.Require(windows.firesOnce(), "it takes Tumbling or Hopping windows, without AllowLateness or Updates; for records near each other, use IntervalJoin")
	o.Check(codec.Check(topology.RecordCodec[K, L]()))
	o.Check(codec.Check(topology.RecordCodec[K, R]()))
	return windowedPair[K, L, R]{o, windows, topology.AddInput(o, left), topology.AddInput(o, right)}
}

// run completes the operator with its late outputs.
func (p windowedPair[K, L, R]) run(open func(*topology.Context) groupEmitter[K, L, R]) (topology.Stream[K, L], topology.Stream[K, R]) {
	lateLeft := topology.AddOutput[K, L](p.Operator, "late left records")
	lateRight := topology.AddOutput[K, R](p.Operator, "late right records")
	p.OnOpen(func(ctx *topology.Context) {
		b := openWindowBuffer(ctx, p.windows, open(ctx))
		b.left.lateOut, b.right.lateOut = lateLeft.Open(ctx), lateRight.Open(ctx)
		p.left.Open(ctx, b.left.add)
		p.right.Open(ctx, b.right.add)
	})
	return lateLeft.Stream(), lateRight.Stream()
}

// openWindowBuffer leaves it to the caller to connect the sides that it uses.
func openWindowBuffer[K comparable, L, R any](ctx *topology.Context, windows Windows, emit groupEmitter[K, L, R]) *windowBuffer[K, L, R] {
	b := &windowBuffer[K, L, R]{
		bufferCore: bufferCore{ctx: ctx, clock: newWindowClock(ctx.State(), windows), rows: changelog.NewBuffer(ctx.State(), "rows")},
		cursors:    changelog.NewTable[int64, closingCursor](ctx.State(), "closing"),
		emit:       emit,
	}
	b.left = bufferSide[K, L]{core: &b.bufferCore, tag: 'L', codec: topology.RecordCodec[K, L]()}
	b.right = bufferSide[K, R]{core: &b.bufferCore, tag: 'R', codec: topology.RecordCodec[K, R]()}
	ctx.OnAdvance(b.advance)
	return b
}

// lateTag, added to a row's tag, marks a late record.
const lateTag = 'l' - 'L'

// valuesOf returns a new slice, because users may keep it.
func valuesOf[K, V any](records []*topology.Record[K, V]) []V {
	values := make([]V, len(records))
	for i, r := range records {
		values[i] = r.Value
	}
	return values
}

type bufferCore struct {
	ctx   *topology.Context
	clock *windowClock
	// rows has a bucket for each window's end. A row is 'L' or 'R', in lower case if it is
	// late, then the record.
	rows *changelog.Buffer
	row  []byte

	closing bool // the sides hold the records of the window that is closing
}

type bufferSide[K comparable, V any] struct {
	core    *bufferCore
	tag     byte
	codec   codec.Codec[topology.Record[K, V]]
	lateOut *topology.Emitter[K, V]

	// The records of the window that is closing, in the order they came.
	records []topology.Record[K, V]
	groupOf []int32 // -1 for a late record
	grouped []*topology.Record[K, V]
	bounds  []int32 // group g is grouped[bounds[g]:bounds[g+1]]
}

// add buffers a record in each of its windows that takes it. A late one waits in its last
// window, so that it never overtakes that window's results.
func (s *bufferSide[K, V]) add(r *topology.Record[K, V]) (err error) {
	c, grid := s.core, &s.core.clock.grid
	c.clock.load(c.rows)
	first, last := grid.ends(r.Time)
	if first > last {
		emitWindowless(c.ctx, s.lateOut, r, 0)
		return nil
	}
	if c.row, err = s.codec.Append(append(c.row[:0], s.tag), r); err != nil {
		return err
	}
	taken := false
	for end := first; end <= last; end += grid.slide {
		if end > r.Watermark && !c.clock.isClosed(end) {
			c.rows.Append(end, c.row)
			c.clock.open(end)
			taken = true
		}
	}
	switch {
	case taken:
	case c.clock.isDone(last):
		emitLate(c.ctx, s.lateOut, r, grid.endingAt(last), ReasonLate)
	default:
		c.row[0] += lateTag
		c.rows.Append(last, c.row)
		c.clock.open(last)
		c.closing = c.closing && !c.clock.isClosed(last)
	}
	return nil
}

// read decodes a row, and returns its place among the side's records.
func (s *bufferSide[K, V]) read(row []byte, number func(K) int32) (int, error) {
	place := len(s.records)
	s.records = append(s.records, topology.Record[K, V]{})
	if err := s.codec.Decode(row[1:], &s.records[place]); err != nil {
		return 0, err
	}
	if row[0] == s.tag {
		s.groupOf = append(s.groupOf, number(s.records[place].Key))
	} else {
		s.groupOf = append(s.groupOf, -1)
	}
	return place, nil
}

// arrange sorts the records into groups by counting, which is linear.
func (s *bufferSide[K, V]) arrange(groups int) {
	s.bounds = append(s.bounds[:0], make([]int32, groups+2)...)
	for _, g := range s.groupOf {
		if g >= 0 {
			s.bounds[g+2]++
		}
	}
	for g := 2; g < len(s.bounds); g++ {
		s.bounds[g] += s.bounds[g-1]
	}
	s.grouped = append(s.grouped[:0], make([]*topology.Record[K, V], s.bounds[groups+1])...)
	for i, g := range s.groupOf {
		if g < 0 {
			continue
		}
		s.grouped[s.bounds[g+1]] = &s.records[i]
		s.bounds[g+1]++
	}
	for g := range groups {
		slices.SortStableFunc(s.group(g), func(a, b *topology.Record[K, V]) int { return a.Compare(&b.Meta) })
	}
}

func (s *bufferSide[K, V]) group(g int) []*topology.Record[K, V] {
	return s.grouped[s.bounds[g]:s.bounds[g+1]]
}

// maxKeptRecords bounds the scratch space that one large window leaves behind.
const maxKeptRecords = 1 << 14

func (s *bufferSide[K, V]) reset() {
	if cap(s.records) > maxKeptRecords {
		s.records, s.groupOf, s.grouped, s.bounds = nil, nil, nil, nil
	}
	s.records, s.groupOf = s.records[:0], s.groupOf[:0]
}

// A closingCursor is how far a window's results are out. Units are the groups, then the
// late records. A closed window gains late rows only, at its end, so a restored task
// numbers them alike.
type closingCursor struct {
	Unit, Step int
}

type windowBuffer[K comparable, L, R any] struct {
	bufferCore
	left    bufferSide[K, L]
	right   bufferSide[K, R]
	emit    groupEmitter[K, L, R]
	cursors *changelog.Table[int64, closingCursor]

	keys  []K
	late  []lateRow
	group group[K, L, R]
}

type lateRow struct {
	place  int
	isLeft bool
}

func (b *windowBuffer[K, L, R]) advance(p topology.Progress) topology.Standing {
	b.clock.load(b.rows)
	b.clock.advance(p)
	for end, ok := b.clock.next(); ok && b.close(end); end, ok = b.clock.next() {
		b.rows.Drop(end)
		b.cursors.Delete(end)
		b.clock.emitted(end)
		b.left.reset()
		b.right.reset()
		b.closing = false
	}
	return b.clock.standing()
}

// close emits a window's results, and reports whether it got through all of them.
func (b *windowBuffer[K, L, R]) close(end int64) bool {
	if !b.closing {
		if err := b.read(b.clock.grid.endingAt(end)); err != nil {
			b.ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
			return false
		}
	}
	at, _ := b.cursors.Get(end)
	for at.Unit < len(b.keys)+len(b.late) {
		if b.ctx.Yield() {
			b.cursors.Put(end, at)
			return false
		}
		if b.emitUnit(at) {
			at.Step++
		} else {
			at = closingCursor{Unit: at.Unit + 1}
		}
	}
	return true
}

func (b *windowBuffer[K, L, R]) emitUnit(at closingCursor) (more bool) {
	switch late := at.Unit - len(b.keys); {
	case late < 0:
		b.group.key, b.group.lefts, b.group.rights = b.keys[at.Unit], b.left.group(at.Unit), b.right.group(at.Unit)
		return b.emit(&b.group, at.Step)
	case b.late[late].isLeft:
		emitLate(b.ctx, b.left.lateOut, &b.left.records[b.late[late].place], b.group.window, ReasonLate)
	default:
		emitLate(b.ctx, b.right.lateOut, &b.right.records[b.late[late].place], b.group.window, ReasonLate)
	}
	return false
}

func (b *windowBuffer[K, L, R]) read(window Window) error {
	numbers := make(map[K]int32, min(len(b.keys), maxKeptRecords))
	b.keys, b.late = b.keys[:0], b.late[:0]
	b.left.reset()
	b.right.reset()
	number := func(key K) int32 {
		n, seen := numbers[key]
		if !seen {
			n = int32(len(b.keys))
			numbers[key], b.keys = n, append(b.keys, key)
		}
		return n
	}
	for row := range b.rows.Rows(window.End) {
		var place int
		var err error
		isLeft := row[0]&^lateTag == b.left.tag
		if isLeft {
			place, err = b.left.read(row, number)
		} else {
			place, err = b.right.read(row, number)
		}
		if err != nil {
			return err
		}
		if row[0]&lateTag != 0 {
			b.late = append(b.late, lateRow{place, isLeft})
		}
	}
	b.left.arrange(len(b.keys))
	b.right.arrange(len(b.keys))
	b.closing, b.group.window = true, window
	return nil
}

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
	o := topology.NewOperator(left.Builder(), topology.Spec{
		Kind: kind, Name: name, Settings: windows.settings(), Stateful: true, UsesTime: true, KeepsKeys: true,
	})
	windows.check(o)
	o.Check(codec.Check(topology.RecordCodec[K, L]()))
	o.Check(codec.Check(topology.RecordCodec[K, R]()))
	return windowedPair[K, L, R]{o, windows, topology.AddInput(o, left), topology.AddInput(o, right)}
}

// run completes the operator with its late outputs.
func (p windowedPair[K, L, R]) run(open func(*topology.Context) groupEmitter[K, L, R]) (topology.Stream[K, L], topology.Stream[K, R]) {
	lateLeft := topology.AddOutput[K, L](p.Operator, "late left records")
	lateRight := topology.AddOutput[K, R](p.Operator, "late right records")
	p.OnOpen(func(ctx *topology.Context) {
		b := &windowBuffer[K, L, R]{
			bufferCore: bufferCore{ctx: ctx, clock: newWindowClock(ctx.State(), p.windows), rows: changelog.NewBuffer(ctx.State(), "rows")},
			cursors:    changelog.NewTable[int64, closingCursor](ctx.State(), "closing"),
			emit:       open(ctx),
		}
		b.left = bufferSide[K, L]{core: &b.bufferCore, tag: 'L', codec: topology.RecordCodec[K, L](), lateOut: lateLeft.Open(ctx)}
		b.right = bufferSide[K, R]{core: &b.bufferCore, tag: 'R', codec: topology.RecordCodec[K, R](), lateOut: lateRight.Open(ctx)}
		p.left.Open(ctx, b.left.add)
		p.right.Open(ctx, b.right.add)
		ctx.OnAdvance(b.advance)
	})
	return lateLeft.Stream(), lateRight.Stream()
}

type bufferCore struct {
	ctx   *topology.Context
	clock *windowClock
	// rows has a bucket for each window's end. A row is 'L' or 'R', then the record.
	rows *changelog.Buffer
	row  []byte
}

type bufferSide[K comparable, V any] struct {
	core    *bufferCore
	tag     byte
	codec   codec.Codec[topology.Record[K, V]]
	lateOut *topology.Emitter[K, V]

	// The records of the window that is closing, in the order they came.
	records []topology.Record[K, V]
	groupOf []int32 // -1 for a late record
	late    []*topology.Record[K, V]
	grouped []*topology.Record[K, V]
	bounds  []int32 // group g is grouped[bounds[g]:bounds[g+1]]
}

// add buffers a record. One that its own partition's watermark made late waits too, if
// its window is still open here, so that it never overtakes the window's results.
func (s *bufferSide[K, V]) add(r *topology.Record[K, V]) (err error) {
	c := s.core
	if r.Time == topology.NoTime {
		emitLate(c.ctx, s.lateOut, r, Window{}, ReasonLate)
		return nil
	}
	window := c.clock.windows.holding(r.Time)
	if c.clock.isClosed(window.End) {
		emitLate(c.ctx, s.lateOut, r, window, ReasonLate)
		return nil
	}
	if c.row, err = s.codec.Append(append(c.row[:0], s.tag), r); err != nil {
		return err
	}
	c.rows.Append(window.End, c.row)
	c.clock.open(window.End)
	return nil
}

func (s *bufferSide[K, V]) read(row []byte, window Window, number func(K) int32) error {
	s.records = append(s.records, topology.Record[K, V]{})
	r := &s.records[len(s.records)-1]
	if err := s.codec.Decode(row, r); err != nil {
		return err
	}
	if window.End <= r.Watermark {
		s.groupOf = append(s.groupOf, -1)
	} else {
		s.groupOf = append(s.groupOf, number(r.Key))
	}
	return nil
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
			s.late = append(s.late, &s.records[i])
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
		s.records, s.groupOf, s.late, s.grouped, s.bounds = nil, nil, nil, nil, nil
	}
	s.records, s.groupOf, s.late = s.records[:0], s.groupOf[:0], s.late[:0]
}

// A closingCursor is how far a window's results are out. Units are the groups, then the
// late records. A closed window's rows no longer change, so a restored task numbers
// them alike.
type closingCursor struct {
	Unit, Step int
}

type windowBuffer[K comparable, L, R any] struct {
	bufferCore
	left    bufferSide[K, L]
	right   bufferSide[K, R]
	emit    groupEmitter[K, L, R]
	cursors *changelog.Table[int64, closingCursor]
	loaded  bool

	closing bool // the sides hold the records of group.window
	keys    []K
	group   group[K, L, R]
}

func (b *windowBuffer[K, L, R]) advance(p topology.Progress) topology.Standing {
	if !b.loaded {
		b.clock.load(b.rows.Buckets())
		b.loaded = true
	}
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
		if err := b.read(b.clock.windows.endingAt(end)); err != nil {
			b.ctx.Fail(fmt.Errorf("%w: %w", changelog.ErrUnreadable, err))
			return false
		}
	}
	at, _ := b.cursors.Get(end)
	for at.Unit < len(b.keys)+len(b.left.late)+len(b.right.late) {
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
	case late < len(b.left.late):
		emitLate(b.ctx, b.left.lateOut, b.left.late[late], b.group.window, ReasonLate)
	default:
		emitLate(b.ctx, b.right.lateOut, b.right.late[late-len(b.left.late)], b.group.window, ReasonLate)
	}
	return false
}

func (b *windowBuffer[K, L, R]) read(window Window) error {
	numbers := make(map[K]int32, min(len(b.keys), maxKeptRecords))
	b.keys = b.keys[:0]
	number := func(key K) int32 {
		n, seen := numbers[key]
		if !seen {
			n = int32(len(b.keys))
			numbers[key], b.keys = n, append(b.keys, key)
		}
		return n
	}
	for row := range b.rows.Rows(window.End) {
		var err error
		if row[0] == b.left.tag {
			err = b.left.read(row[1:], window, number)
		} else {
			err = b.right.read(row[1:], window, number)
		}
		if err != nil {
			return err
		}
	}
	b.left.arrange(len(b.keys))
	b.right.arrange(len(b.keys))
	b.closing, b.group.window = true, window
	return nil
}

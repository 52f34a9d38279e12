package processors

import (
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
	return windowedPair[K, L, R]{o, windows, o.AddInput(left), o.AddInput(right)}
}

// run completes the operator with its late outputs.
func (p windowedPair[K, L, R]) run(open func(*topology.Context) groupEmitter[K, L, R]) (topology.Stream[K, L], topology.Stream[K, R]) {
	lateLeft := p.AddOutput[K, L]("late left records")
	lateRight := p.AddOutput[K, R]("late right records")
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
	rows := windowShards{Buffer: changelog.NewBuffer(ctx.State(), "rows"), growth: map[int64]*shardGrowth{}}
	b := &windowBuffer[K, L, R]{
		ctx: ctx, clock: newWindowClock(ctx.State(), windows), rows: rows,
		cursors: changelog.NewTable[int64, closingCursor](ctx.State(), "closing"),
		emit:    emit,
	}
	b.left = bufferSide[K, L]{core: &b.bufferCore, tag: 'L', codec: topology.RecordCodec[K, L]()}
	b.right = bufferSide[K, R]{core: &b.bufferCore, tag: 'R', codec: topology.RecordCodec[K, R]()}
	ctx.OnStart(func() { b.clock.load(b.rows.Buffer) })
	ctx.OnAdvance(b.advance)
	return b
}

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
	// rows has a bucket for each window's end. A row is 'L' or 'R', then the record.
	rows windowShards
	row  []byte
}

type bufferSide[K comparable, V any] struct {
	core    *bufferCore
	tag     byte
	codec   codec.Codec[topology.Record[K, V]]
	lateOut *topology.Emitter[K, V]

	// The records of the pass in hand, in the order they came.
	records []topology.Record[K, V]
	groupOf []int32
	grouped []*topology.Record[K, V]
	bounds  []int32 // group g is grouped[bounds[g]:bounds[g+1]]
}

// add buffers a record in each of its windows that takes it. A late one waits in its last
// window, so that it never overtakes that window's results.
func (s *bufferSide[K, V]) add(r *topology.Record[K, V]) (err error) {
	c, grid := s.core, &s.core.clock.grid
	first, last := grid.ends(r.Time)
	if first > last {
		emitWindowless(c.ctx, s.lateOut, r, 0)
		return nil
	}
	if c.row = append(append(c.row[:0], s.tag), c.ctx.AsRepartitioned(r)...); len(c.row) == 1 {
		if c.row, err = s.codec.Append(c.row, r); err != nil {
			return err
		}
	}
	taken := false
	for end := first; end <= last; end += grid.slide {
		if end > r.Watermark && !c.clock.isClosed(end) {
			c.rows.add(end, c.row)
			c.clock.open(end)
			taken = true
		}
	}
	switch {
	case taken:
	case c.clock.isDone(last):
		emitLate(c.ctx, s.lateOut, r, grid.endingAt(last), ReasonLate)
	default:
		c.rows.AppendToPart(last, latePart, c.row)
		c.clock.open(last)
	}
	return nil
}

func (s *bufferSide[K, V]) decode(row []byte) (*topology.Record[K, V], bool) {
	s.records = append(s.records, topology.Record[K, V]{})
	r := &s.records[len(s.records)-1]
	return r, readable(s.core.ctx, s.codec.Decode(row[1:], r))
}

func (s *bufferSide[K, V]) read(row []byte, number func(K) int32) bool {
	r, ok := s.decode(row)
	s.groupOf = append(s.groupOf, number(r.Key))
	return ok
}

func (s *bufferSide[K, V]) emitLate(row []byte, window Window) {
	s.reset()
	if r, ok := s.decode(row); ok {
		emitLate(s.core.ctx, s.lateOut, r, window, ReasonLate)
	}
}

// arrange sorts the records into groups by counting, which is linear.
func (s *bufferSide[K, V]) arrange(groups int) {
	s.bounds = append(s.bounds[:0], make([]int32, groups+2)...)
	for _, g := range s.groupOf {
		s.bounds[g+2]++
	}
	for g := 2; g < len(s.bounds); g++ {
		s.bounds[g] += s.bounds[g-1]
	}
	s.grouped = append(s.grouped[:0], make([]*topology.Record[K, V], s.bounds[groups+1])...)
	for i, g := range s.groupOf {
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

// A closingCursor is how far a window's results are out. Units are the groups of a pass, and after
// the last pass the late records. A closed window gains late rows only, so a restored task numbers
// them alike.
type closingCursor struct {
	Pass, Unit, Step int
}

type windowBuffer[K comparable, L, R any] struct {
	bufferCore
	left    bufferSide[K, L]
	right   bufferSide[K, R]
	emit    groupEmitter[K, L, R]
	cursors *changelog.Table[int64, closingCursor]

	// loaded says that keys and the sides hold the cursor's pass.
	loaded bool
	keys   []K
	group  group[K, L, R]
}

func (b *windowBuffer[K, L, R]) advance(p topology.Progress) topology.Standing {
	b.clock.advance(p)
	for end, ok := b.clock.next(); ok; end, ok = b.clock.next() {
		b.group.window = b.clock.grid.endingAt(end)
		if at, _ := b.cursors.Get(end); !b.emitGroups(&at) || !b.emitLate(&at) {
			b.cursors.Put(end, at)
			break
		}
		b.rows.drop(end)
		b.cursors.Delete(end)
		b.clock.emitted(end)
	}
	return b.clock.standing()
}

// emitGroups reports whether it got through all of the closing window's results.
func (b *windowBuffer[K, L, R]) emitGroups(at *closingCursor) bool {
	top := b.rows.level(b.group.window.End)
	for ; at.Pass < shardsAt(top); *at = (closingCursor{Pass: at.Pass + 1}) {
		if !b.loaded && !b.load(top, at.Pass) {
			return false
		}
		for at.Unit < len(b.keys) {
			if b.ctx.Yield() {
				return false
			}
			b.group.key, b.group.lefts, b.group.rights = b.keys[at.Unit], b.left.group(at.Unit), b.right.group(at.Unit)
			if at.Step++; !b.emit(&b.group, at.Step-1) {
				at.Unit, at.Step = at.Unit+1, 0
			}
		}
		b.left.reset()
		b.right.reset()
		b.loaded = false
	}
	return true
}

func (b *windowBuffer[K, L, R]) emitLate(at *closingCursor) bool {
	rows := b.rows.Read(b.group.window.End, latePart)
	for n := 0; ; n++ {
		switch row, ok := rows.Next(); {
		case !ok:
			return true
		case n < at.Unit:
			continue
		case b.ctx.Yield() || !tagged(b.ctx, row):
			return false
		case row[0] == b.left.tag:
			b.left.emitLate(row, b.group.window)
		default:
			b.right.emitLate(row, b.group.window)
		}
		at.Unit++
	}
}

func (b *windowBuffer[K, L, R]) load(top, pass int) bool {
	numbers := make(map[K]int32, min(len(b.keys), maxKeptRecords))
	b.keys = b.keys[:0]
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
	for row := range b.rows.pass(b.group.window.End, top, pass) {
		if !tagged(b.ctx, row) {
			return false
		}
		if isLeft := row[0] == b.left.tag; isLeft && !b.left.read(row, number) || !isLeft && !b.right.read(row, number) {
			return false
		}
	}
	b.left.arrange(len(b.keys))
	b.right.arrange(len(b.keys))
	b.loaded = true
	return true
}

package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// pendingRecords holds one record for each key until the next commit, in the order the
// keys first came. It lives in memory only, and a record that fails is taken out again.
type pendingRecords[K comparable, V any] struct {
	journal  *changelog.Journal
	emit     func(*topology.Record[K, V])
	records  []topology.Record[K, V]
	position map[K]int
	earliest int64

	undo     []pendingUndo[V]
	lastSeen uint64 // for Journal.Settled
}

type pendingUndo[V any] struct {
	position int
	added    bool
	value    V
	time     int64
	origin   topology.Origin
}

// maxPendingKeys bounds the memory that waits for a commit.
const maxPendingKeys = 1 << 15

// holdUntilCommit has an operator pass what it puts in the result to emit: before each
// commit, at the end of a drain, and when many keys wait. Time waits for them meanwhile.
func holdUntilCommit[K comparable, V any](ctx *topology.Context, emit func(*topology.Record[K, V])) *pendingRecords[K, V] {
	p := &pendingRecords[K, V]{journal: ctx.Journal(), emit: emit, position: map[K]int{}, earliest: topology.Never, undo: make([]pendingUndo[V], 0, 1)}
	ctx.OnFlush(p.flush)
	ctx.OnAdvance(func(progress topology.Progress) topology.Standing {
		if progress.Drained || len(p.records) >= maxPendingKeys {
			p.flush()
		}
		return topology.Standing{Reached: topology.NoTime, Hold: p.earliest}
	})
	return p
}

// update returns key's value for the caller to change, and whether it was there. The
// record takes the time and origin of the latest event that went into it.
func (p *pendingRecords[K, V]) update(key K, meta *topology.Meta) (value *V, existed bool) {
	position, existed := p.position[key]
	if !existed {
		position = len(p.records)
		p.position[key] = position
		p.records = append(p.records, topology.Record[K, V]{Key: key, Time: topology.NoTime, Watermark: topology.NoTime})
	}
	r := &p.records[position]
	if p.journal.Settled(&p.lastSeen) {
		p.undo = p.undo[:0]
	}
	p.journal.Record(p, uint64(len(p.undo)))
	p.undo = append(p.undo, pendingUndo[V]{position, !existed, r.Value, r.Time, r.Origin})
	if meta.Time >= r.Time {
		r.Time, r.Origin = meta.Time, meta.Origin
	}
	p.earliest = min(p.earliest, meta.Time)
	return &r.Value, existed
}

// Undo takes back one update.
func (p *pendingRecords[K, V]) Undo(mark uint64) {
	u := &p.undo[mark]
	r := &p.records[u.position]
	r.Value, r.Time, r.Origin = u.value, u.time, u.origin
	if u.added {
		delete(p.position, r.Key)
		p.records = p.records[:u.position]
	}
}

func (p *pendingRecords[K, V]) flush() {
	p.earliest = topology.Never
	if len(p.records) == 0 {
		return
	}
	for i := range p.records {
		p.emit(&p.records[i])
	}
	p.position = make(map[K]int, len(p.records))
	clear(p.records)
	p.records = p.records[:0]
}

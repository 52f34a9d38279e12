package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

// A slot is a task on this instance. Every task starts by following its changelogs. One
// that the instance owns follows them up to their ends, and then runs.
type slot struct {
	*task.Task
	ctx    context.Context
	cancel context.CancelFunc

	owned      bool
	changelogs []*keptLog
	// target is known once the task is owned and the offsets have been listed.
	target  *restoreTarget
	ownedAt time.Time
	inputs  map[*task.Input]*cursor
	reread  *cursor
}

// A restoreTarget was listed after the task was assigned. Its ends are high watermarks, not
// last stable offsets: a dead owner's open transaction can hide later committed records,
// and one that is being committed must be waited for.
type restoreTarget struct {
	ends, starts map[task.Partition]int64
}

// A follower is how far a changelog partition has been applied.
type follower struct {
	task.Partition
	cursor    *cursor
	next, end int64
	known     bool // whether end is
	// currentAt is a time since which no deletion can have been missed.
	currentAt time.Time
}

// A positionsCopy mirrors a partition of the positions topic, which many tasks share. It is
// read only while a task is being restored, and carries on from where it stopped.
type positionsCopy struct {
	follower
	latest map[string]*kgo.Record
}

// warmLag is the records of a changelog that a warm copy may still have to apply.
const warmLag = 20_000

func (s *slot) warm() bool {
	return !slices.ContainsFunc(s.changelogs, func(f *keptLog) bool { return !f.known || f.end-f.next > warmLag })
}

func (l *loop) follow(f *follower, apply func([]*kgo.Record) error) {
	f.cursor = l.restorer.add(f.Partition, f.next, func(batch task.Batch) error {
		if f.next, f.end, f.known = batch.Next, batch.End, true; f.next >= f.end {
			f.currentAt = time.UnixMilli(batch.AsOf)
		}
		return batch.Each(apply)
	})
}

func (l *loop) openSlot(id task.ID) error {
	t, err := l.host.Open(id)
	if err != nil {
		return err
	}
	s := &slot{Task: t, inputs: map[*task.Input]*cursor{}}
	s.ctx, s.cancel = context.WithCancel(l.ctx)
	l.slots[id] = s
	for _, state := range t.Changelogs() {
		kept, err := l.keep(state)
		if err != nil {
			return err
		}
		l.follow(&kept.follower, func(records []*kgo.Record) error { return t.Restore(state.Topic, records) })
		kept.cursor.independent = true
		s.changelogs = append(s.changelogs, kept)
	}
	return nil
}

func (l *loop) closeSlot(s *slot) {
	s.cancel()
	l.host.Remove(s.Task)
	for _, f := range s.changelogs {
		l.restorer.remove(f.cursor)
		l.release(f)
	}
	for _, c := range s.inputs {
		l.fetcher.remove(c)
	}
	l.restorer.remove(s.reread)
	delete(l.slots, s.ID)
}

// own lists, in one request, where the restores of newly owned tasks end.
func (l *loop) own(slots []*slot) {
	var state, inputs []task.Partition
	for _, s := range slots {
		s.owned, s.ownedAt = true, time.Now()
		l.host.Adopt(s.Task)
		state = append(state, s.Positions())
		for _, f := range s.changelogs {
			state = append(state, f.Partition)
		}
		inputs = append(inputs, partitionsOf(l.env, s.ID)...)
	}
	l.async(l.ctx, func(ctx context.Context) func() error {
		ends, endsErr := l.cluster.offsets(ctx, highWatermark, state)
		starts, startsErr := l.cluster.offsets(ctx, logStart, inputs)
		return func() error {
			for _, s := range slots {
				s.target = &restoreTarget{ends, starts}
			}
			return cmp.Or(endsErr, startsErr)
		}
	})
}

// startRestored starts each owned task that has all of its state.
func (l *loop) startRestored() error {
	needed := map[task.Partition]bool{}
	for _, s := range l.slots {
		if !s.owned || s.Started() {
			continue
		}
		positions := l.positionsOf(s)
		if s.behind(&positions.follower) || slices.ContainsFunc(s.changelogs, func(f *keptLog) bool { return s.behind(&f.follower) }) {
			needed[positions.Partition] = true
		} else if err := l.start(s, positions); err != nil {
			return err
		}
	}
	l.restoring = len(needed) > 0
	l.disk.Pace(l.restoring || l.membership == nil) // a compaction that began before the assignment could not be held
	for p, positions := range l.positions {
		switch {
		case needed[p] && positions.cursor == nil:
			l.follow(&positions.follower, positions.apply)
		case !needed[p] && positions.cursor != nil:
			l.restorer.remove(positions.cursor)
			positions.cursor = nil
		}
	}
	return nil
}

// behind is also true of a disk that is ahead of its changelog, until the fetch finds that out.
func (s *slot) behind(f *follower) bool {
	return s.target == nil || f.next < s.target.ends[f.Partition] || f.next > s.target.ends[f.Partition] && !f.known
}

func (l *loop) positionsOf(s *slot) *positionsCopy {
	p := s.Positions()
	if l.positions[p] == nil {
		l.positions[p] = &positionsCopy{follower{Partition: p}, map[string]*kgo.Record{}}
	}
	return l.positions[p]
}

func (c *positionsCopy) apply(records []*kgo.Record) error {
	for _, r := range records {
		c.latest[string(r.Key)] = &kgo.Record{Key: slices.Clone(r.Key), Value: slices.Clone(r.Value), Partition: r.Partition, Offset: r.Offset}
	}
	return nil
}

func (l *loop) start(s *slot, positions *positionsCopy) error {
	if err := s.Restore(positions.Topic, slices.Collect(maps.Values(positions.latest))); err != nil {
		return err
	}
	for _, f := range s.changelogs {
		l.restorer.remove(f.cursor)
		f.running = true
	}
	for _, in := range s.Inputs {
		if !in.Exists {
			continue
		}
		p := task.Partition{Topic: in.Topic, Index: s.ID.Partition}
		if in.Offset == task.Unknown {
			in.Offset = max(s.target.starts[p], l.layout.stored.Topics[p.Topic].Start(p.Index))
		}
		s.inputs[in] = l.fetcher.add(p, in.Offset, func(batch task.Batch) error {
			in.Push(batch)
			return nil
		})
	}
	s.Start(time.Now().UnixMilli())
	l.monitor.restored(time.Since(s.ownedAt))
	l.log.Debug("task started", zap.Stringer("task", s.ID), zap.Duration("restore", time.Since(s.ownedAt)))
	return nil
}

// maxQueuedBytes is the fetched input that may wait in one partition.
const maxQueuedBytes = 1 << 20

// tend starts a running task's calls, and fetches only what it has room for.
func (l *loop) tend(s *slot, enoughQueued bool) {
	for _, call := range s.TakeCalls() {
		l.async(s.ctx, func(ctx context.Context) func() error {
			reply := call(ctx)
			return func() error {
				s.Reply(reply)
				return nil
			}
		})
	}
	l.tendReread(s)
	for in, c := range s.inputs {
		if l.drain != nil {
			in.StopAt = l.drain.endOf(c.Partition)
		}
		l.fetcher.setPaused(c, in.Stopped() || enoughQueued || in.Queued() > maxQueuedBytes)
	}
}

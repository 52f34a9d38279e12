package topologytest

import (
	"context"
	"math"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/disk/disktest"
	"github.com/millrace-go/millrace/internal/task"
)

// An instance is one copy of the service.
type instance struct {
	cluster *Cluster
	ids     []task.ID
	host    *task.Host
	written *task.RecordList
	tasks   []*task.Task
	fetched map[*task.Input]int64
	disks   map[*changelog.Log]*disktest.Disk

	env         task.Env
	globals     []*globalCopy
	stopSources context.CancelFunc
}

// restore is a crash and a restart: it forgets all that is not committed.
func (in *instance) restore() {
	c := in.cluster
	in.openGlobals()
	in.written = new(task.RecordList)
	in.host, in.tasks, in.fetched = task.NewHost(&in.env, in.written), nil, map[*task.Input]int64{}
	in.disks = map[*changelog.Log]*disktest.Disk{}
	for _, id := range in.ids {
		t, err := in.host.Open(id)
		if err != nil {
			c.stop(err)
			return
		}
		for _, state := range t.Changelogs() {
			in.disks[state.Log] = new(disktest.Disk)
			state.Log.Attach(in.disks[state.Log], false, 0)
			c.stop(t.Restore(state.Topic, c.logs[state.Topic][state.Index]))
		}
		positions := t.Positions()
		c.stop(t.Restore(positions.Topic, c.logs[positions.Topic][positions.Index]))
		for _, input := range t.Inputs {
			input.Offset = max(input.Offset, 0)
			in.fetched[input] = input.Offset
		}
		in.host.Adopt(t)
		t.Start(c.now)
		in.tasks = append(in.tasks, t)
	}
}

func (in *instance) fetch(t *task.Task, input *task.Input, limit int) {
	c := in.cluster
	if !input.Exists {
		return
	}
	log := c.logs[input.Topic][t.ID.Partition]
	from, end := in.fetched[input], int64(len(log))
	if c.env.Drain != 0 && input.StopAt == task.Unknown && c.env.Complete(input.Topic, c.finished) {
		input.StopAt = end
	}
	next := from + min(int64(limit), end-from)
	input.Push(task.Batch{Records: log[from:next], Next: next, End: end, Stable: end, AsOf: c.now})
	in.fetched[input] = next
}

// run gives each task a turn, and answers the calls that they make.
func (in *instance) run(steps int) {
	in.host.Steps = steps
	in.cluster.stop(in.host.Run(in.cluster.now))
	in.answerCalls()
}

func (in *instance) answerCalls() {
	for _, t := range in.tasks {
		for _, call := range t.TakeCalls() {
			t.Reply(call(context.Background()))
		}
	}
}

func (in *instance) commit() (wrote bool) {
	c := in.cluster
	commit, err := in.host.Commit(c.now)
	if c.stop(err); c.stopped != nil {
		return false
	}
	for _, r := range in.written.Take() {
		c.append(r)
	}
	for _, offset := range commit.Offsets {
		if c.env.Drain != 0 {
			c.finished[offset.Partition] = offset.Finish
		}
	}
	if c.pick(1, 3) == 0 {
		in.evict()
	}
	in.answerCalls()
	return len(commit.Offsets) > 0
}

// evict moves all state to disk, as if memory were short.
func (in *instance) evict() {
	for log, disk := range in.disks {
		snapshot := log.Snapshot()
		disk.Save(snapshot)
		snapshot.Saved()
		log.Evict(0)
	}
}

// settle works off all that the instance can read, and reports whether anything happened.
func (in *instance) settle() (active bool) {
	for _, g := range in.globals {
		in.cluster.stop(g.load(in.cluster, math.MaxInt))
	}
	for _, t := range in.tasks {
		for _, input := range t.Inputs {
			in.fetch(t, input, math.MaxInt)
		}
	}
	for more := true; more && in.cluster.stopped == nil; more = in.host.Load().Busy {
		in.run(math.MaxInt)
	}
	return in.cluster.stopped == nil && (in.commit() || in.host.Load().Busy)
}

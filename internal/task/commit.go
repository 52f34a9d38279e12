package task

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Commit is the content of one transaction, besides the records in the spool.
type Commit struct {
	// Offsets is empty only if the spool is: committing an offset under the group's
	// generation is what fences a stale owner.
	Offsets []Offset
	// Counts are by operator.
	Counts map[*graph.Node]flow.Counts
}

// An Offset is how far a task has read one input.
type Offset struct {
	Partition
	Next int64
	// Expendable is the offset below which the service no longer needs the topic's records.
	Expendable int64
	Finish
}

// Finish is how far a task has come with a drain.
type Finish struct {
	// Done says that the task has nothing left to do.
	Done bool
	// Written has the topics that the topology reads back, and that the task will write
	// no more.
	Written []string
}

// Commit takes everything since the last commit. The tasks may run on at once, as
// long as commits take effect in order and none follows one that failed.
func (h *Host) Commit(now int64) (Commit, error) {
	commit, started := Commit{Counts: map[*graph.Node]flow.Counts{}}, h.started()
	if len(started) == 0 {
		return commit, nil
	}
	for _, t := range started {
		t.scope.Now = now
		t.scope.Grant(0)
		t.advance(true)
	}
	if err := h.failure(); err != nil {
		return commit, err
	}
	h.announce(true)
	announced := h.spool.Bytes() > 0
	for i, t := range started {
		finish, finishMoved := t.finish()
		if finishMoved {
			t.checkpoints[0].saved = nil // a transaction needs a record to carry its offsets
		}
		h.saveState(t)
		if t.wrote || announced && i == 0 {
			commit.Offsets = t.appendOffsets(commit.Offsets, finish)
		}
		for _, op := range t.operators {
			counts := commit.Counts[op.node]
			counts.Add(op.Counts)
			commit.Counts[op.node], op.Counts = counts, flow.Counts{}
		}
		t.changed, t.wrote = false, false
	}
	return commit, nil
}

func (h *Host) collect(t *Task) {
	if outbox := &t.scope.Outbox; outbox.Bytes() > 0 {
		h.spool.Add(outbox)
		outbox.Clear()
		t.wrote = true
	}
}

func (t *Task) appendOffsets(offsets []Offset, finish Finish) []Offset {
	for _, in := range t.Inputs {
		if in.Exists {
			offsets = append(offsets, Offset{Partition{in.Topic, t.ID.Partition}, in.Offset, in.expendable(), finish})
		}
	}
	return offsets
}

func (t *Task) finish() (finish Finish, moved bool) {
	if t.env.Drain == 0 {
		return finish, false
	}
	finish.Done = true
	open := map[string]bool{}
	for _, op := range t.operators {
		if !op.node.Sends && op.hasNews() {
			op.reported, op.hasReported, moved = op.news(), true, true
		}
		finished := op.progress.State == flow.Finished
		finish.Done = finish.Done && finished
		for _, topic := range op.node.Writes {
			name := t.env.Plan.Topic(topic.Name)
			open[name] = open[name] || !finished
		}
	}
	for _, topic := range t.env.Plan.Topics {
		if stillOpen, written := open[topic.Name]; written && !stillOpen && topic.Role == graph.RoleLoopback {
			finish.Written = append(finish.Written, topic.Name)
		}
	}
	return finish, moved
}

// news is the part of an operator's progress that others need to hear: all of it
// where a shuffle carries time, and otherwise only that a drain has finished.
func (op *operator) news() flow.Progress {
	p := op.progress
	if !op.node.Sends || !op.node.Timed || !op.node.NeedsTime {
		p = flow.Unheard
		if op.progress.State == flow.Finished {
			p.State = flow.Finished
		}
	} else if p.State == flow.Active {
		p.Greatest, p.Hold = flow.NoTime, flow.Never
	}
	return p
}

func (op *operator) hasNews() bool {
	if !op.hasReported {
		// A new owner takes back whatever idleness the last one announced.
		return op.news() != flow.Unheard || op.node.Sends && op.node.Timed && op.node.NeedsTime
	}
	return op.news() != op.reported
}

// Between commits, progress follows once this many bytes of rows wait for each
// partition. Receivers then close windows as they go, instead of logging their rows.
// A progress record takes some 9 bytes for each sending task, so many tasks wait for more.
const (
	announceAfterBytes        = 24 << 10
	announceAfterBytesPerTask = 320
)

// announce seals each shuffle's rows, and follows them with one record to each of
// its partitions that lists the tasks whose progress has changed.
func (h *Host) announce(all bool) {
	for tasks := h.tasks; len(tasks) > 0; {
		stage := tasks[0].ID.Stage
		end := slices.IndexFunc(tasks, func(t *Task) bool { return t.ID.Stage != stage })
		if end < 0 {
			end = len(tasks)
		}
		for i, op := range tasks[0].operators {
			if op.node.Sends {
				h.announceShuffle(tasks[:end], i, all)
			}
		}
		tasks = tasks[end:]
	}
}

func (h *Host) announceShuffle(tasks []*Task, sender int, always bool) {
	topic, waiting := h.env.Plan.Repartition(tasks[0].operators[sender].node), 0
	for _, t := range tasks {
		waiting += t.operators[sender].Shuffle.Bytes()
	}
	if !always && waiting < max(announceAfterBytes, announceAfterBytesPerTask*len(tasks))*int(h.env.Partitions[topic]) {
		return
	}
	header := flow.ShuffleHeader(flow.KindProgress)
	value := header
	for _, t := range tasks {
		op := t.operators[sender]
		if op.Shuffle.Bytes() > 0 {
			op.Shuffle.Seal()
			h.collect(t)
		}
		if op.hasNews() {
			op.reported, op.hasReported = op.news(), true
			value = flow.Announcement{Task: t.ID.Partition, Progress: op.reported, Drain: h.env.Drain}.Append(value)
		}
	}
	if len(value) == len(header) {
		return
	}
	for partition := range h.env.Partitions[topic] {
		tasks[0].scope.Send(h.settings.Destinations[topic], &kgo.Record{Partition: partition, Value: value})
	}
	h.collect(tasks[0])
}

package task

import (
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
	finishes := make([]Finish, len(started))
	for i, t := range started {
		var moved bool
		if finishes[i], moved = t.finish(); moved {
			t.checkpoints[0].saved = nil // a transaction needs a record to carry its offsets
		}
	}
	shareOut(started, h.workersFor(h.Load().Bytes-h.spool.Bytes()), h.saveState)
	for i, t := range started {
		if t.wrote || announced && i == 0 {
			commit.Offsets = t.appendOffsets(commit.Offsets, finishes[i])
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

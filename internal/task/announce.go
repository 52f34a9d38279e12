package task

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
)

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

// A sender is the sending end of a shuffle: one operator in each of a stage's tasks.
type sender struct {
	tasks    []*Task
	operator int
	topic    string
}

// announce seals shuffles' rows, and follows them with one record to each of their
// partitions that lists the tasks whose progress has changed.
func (h *Host) announce(all bool) {
	due, waiting := h.dueSenders(all)
	shareOut(h.tasks, h.workersFor(waiting), func(t *Task) {
		for _, s := range due {
			if s.tasks[0].ID.Stage == t.ID.Stage {
				t.operators[s.operator].Shuffle.Seal()
				h.collect(t)
			}
		}
	})
	for _, s := range due {
		h.sendProgress(s)
	}
}

func (h *Host) dueSenders(all bool) (due []sender, dueBytes int) {
	for rest := h.tasks; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(t *Task) bool { return t.ID.Stage != rest[0].ID.Stage })
		if end < 0 {
			end = len(rest)
		}
		for i, op := range rest[0].operators {
			if !op.node.Sends {
				continue
			}
			s, waiting := sender{rest[:end], i, h.env.Plan.Repartition(op.node)}, 0
			for _, t := range s.tasks {
				waiting += t.operators[i].Shuffle.Bytes()
			}
			if all || waiting >= max(announceAfterBytes, announceAfterBytesPerTask*end)*int(h.env.Partitions[s.topic]) {
				due, dueBytes = append(due, s), dueBytes+waiting
			}
		}
		rest = rest[end:]
	}
	return due, dueBytes
}

func (h *Host) sendProgress(s sender) {
	header := flow.ShuffleHeader(flow.KindProgress)
	value := header
	for _, t := range s.tasks {
		if op := t.operators[s.operator]; op.hasNews() {
			op.reported, op.hasReported = op.news(), true
			value = flow.Announcement{Task: t.ID.Partition, Progress: op.reported, Drain: h.env.Drain}.Append(value)
		}
	}
	if len(value) == len(header) {
		return
	}
	for partition := range h.env.Partitions[s.topic] {
		s.tasks[0].scope.Send(h.settings.Destinations[s.topic], &kgo.Record{Partition: partition, Value: value})
	}
	h.collect(s.tasks[0])
}

package task

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// Offsets and watermarks are state like any other, kept in the compacted positions
// topic. The group's offsets only fence old owners and show lag: Kafka expires those
// after a week without members, which would replay the input onto existing state.
//
// A position record, format 1, in partition (task's partition mod partition count):
//
//	key:   "offset/<topic>/<partition>", "read/<topic>/<partition>" or "time/<topic>/<n>/<partition>"
//	value: 0x01 | what the input, its readHistory or the topic's nth EventTime saved
const checkpointVersion = 1

type checkpoint struct {
	flow.Checkpoint
	key   []byte
	saved []byte
}

func (t *Task) listCheckpoints() {
	add := func(name string, state flow.Checkpoint) {
		key := name + "/" + strconv.Itoa(int(t.ID.Partition))
		t.checkpoints = append(t.checkpoints, &checkpoint{Checkpoint: state, key: []byte(key)})
	}
	for _, in := range t.Inputs {
		if in.Exists {
			add("offset/"+in.Topic, in)
		}
		if in.Exists && in.history != nil {
			add("read/"+in.Topic, in.history)
		}
	}
	clocks := map[string]int{}
	for _, op := range t.operators {
		if op.node.AssignsTime {
			topic := t.env.Plan.Topic(graph.SourceOf(op.node).Reads.Name)
			add(fmt.Sprintf("time/%s/%d", topic, clocks[topic]), op.Checkpoint)
			clocks[topic]++
		}
	}
}

// A Partition is one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return p.Topic + ":" + strconv.Itoa(int(p.Index)) }

// Positions returns the partition that holds the task's offsets and watermarks, among
// those of other tasks.
func (t *Task) Positions() Partition {
	topic := t.env.Plan.Positions()
	return Partition{topic, t.ID.Partition % t.env.Partitions[topic]}
}

// A Changelog is an operator's state, with the partition that backs it.
type Changelog struct {
	Partition
	Node *graph.Node
	Log  *changelog.Log
}

// Changelogs returns the task's state.
func (t *Task) Changelogs() []Changelog {
	var logs []Changelog
	for _, op := range t.operators {
		if op.Log != nil {
			logs = append(logs, Changelog{Partition{t.env.Plan.Changelog(op.node), t.ID.Partition}, op.node, op.Log})
		}
	}
	return logs
}

// Restore applies committed records of Positions or one of Changelogs, in order.
func (t *Task) Restore(topic string, records []*kgo.Record) error {
	apply := t.restoreCheckpoint
	for _, c := range t.Changelogs() {
		if c.Topic == topic {
			apply = c.Log.Restore
		}
	}
	for _, r := range records {
		if err := apply(r.Key, r.Value); err != nil {
			return fmt.Errorf("restore %s: %w", flow.OriginText(topic, r.Partition, r.Offset), err)
		}
	}
	return nil
}

func (t *Task) restoreCheckpoint(key, value []byte) error {
	for _, c := range t.checkpoints {
		switch {
		case !bytes.Equal(c.key, key):
		case len(value) == 0:
			return flow.ErrCorrupt
		case value[0] != checkpointVersion:
			return fmt.Errorf("the position has format %d, and this build reads format %d; run a newer build", value[0], checkpointVersion)
		default:
			c.saved = append(c.saved[:0], value...)
			return c.Load(value[1:])
		}
	}
	return nil
}

// collectBytes keeps a large flush from passing through memory uncompressed all at once.
const collectBytes = 256 << 10

// saveState writes the change records of everything that differs from the last commit.
func (h *Host) saveState(t *Task) {
	writerTo := func(p Partition) func(key, value []byte) {
		to, record := h.settings.Destinations[p.Topic], kgo.Record{Partition: p.Index}
		return func(key, value []byte) {
			record.Key, record.Value = key, value
			if t.scope.Send(to, &record); t.scope.Outbox.Bytes() > collectBytes {
				h.collect(t)
			}
		}
	}
	for _, c := range t.Changelogs() {
		c.Log.Flush(writerTo(c.Partition))
	}
	for _, c := range t.checkpoints {
		if value := c.Save([]byte{checkpointVersion}); !bytes.Equal(value, c.saved) {
			c.saved = value
			writerTo(t.Positions())(c.key, value)
		}
	}
	h.collect(t)
}

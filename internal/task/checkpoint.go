package task

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// Offsets and watermarks are state like any other, kept in the compacted positions
// topic. The group's offsets only fence old owners and show lag: Kafka expires those
// after a week without members, which would replay the input onto existing state.
//
// A position record, format 1, in partition (task's partition mod partition count):
//
//	key:   "offset/<topic>/<partition>" or "time/<topic>/<n>/<partition>"
//	value: 0x01 | what the input or the topic's nth EventTime saved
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

// Changelogs returns the partitions that hold the task's state.
func (t *Task) Changelogs() []Partition {
	var partitions []Partition
	for _, op := range t.operators {
		if op.Log != nil {
			partitions = append(partitions, Partition{t.env.Plan.Changelog(op.node), t.ID.Partition})
		}
	}
	return partitions
}

// Restore applies committed records of Positions or one of Changelogs, in order.
func (t *Task) Restore(topic string, records []*kgo.Record) error {
	apply := t.restoreCheckpoint
	for _, op := range t.operators {
		if op.Log != nil && t.env.Plan.Changelog(op.node) == topic {
			apply = op.Log.Restore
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

// saveState queues the change records of everything that differs from the last commit.
func (t *Task) saveState() {
	scope := t.scope
	write := func(to Partition, key, value []byte) {
		scope.Send(&kgo.Record{Topic: to.Topic, Partition: to.Index, Key: scope.Outbox.Copy(key), Value: scope.Outbox.Copy(value)})
	}
	for _, op := range t.operators {
		if op.Log != nil {
			to := Partition{t.env.Plan.Changelog(op.node), t.ID.Partition}
			op.Log.Flush(func(key, value []byte) { write(to, key, value) })
		}
	}
	for _, c := range t.checkpoints {
		if value := c.Save([]byte{checkpointVersion}); !bytes.Equal(value, c.saved) {
			c.saved = value
			write(t.Positions(), c.key, value)
		}
	}
}

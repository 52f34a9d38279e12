package task_test

import (
	"cmp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
	"github.com/millrace-go/millrace/topology"
)

// A rig runs every task of a topology, on topics of one partition whose bytes a test can forge.
type rig struct {
	env     task.Env
	logs    map[string][]*kgo.Record
	offsets map[string]task.Offset // the last committed
	now     int64
}

func newRig(t testing.TB, declare func(*topology.Builder)) *rig {
	built, err := topology.Build("app", declare)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := built.Graph().Plan(graph.Naming{})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{
		env:  task.Env{Plan: plan, Partitions: map[string]int32{}, IdleTimeout: 10_000, MaxDeadLetters: 1000},
		logs: map[string][]*kgo.Record{}, offsets: map[string]task.Offset{}, now: 1_800_000_000_000,
	}
	for _, topic := range plan.Topics {
		r.env.Partitions[topic.Name] = 1
	}
	return r
}

func (r *rig) append(topic string, key, value []byte) {
	r.logs[topic] = append(r.logs[topic], &kgo.Record{Topic: topic, Key: key, Value: value, Offset: int64(len(r.logs[topic]))})
}

// run restores the tasks from what is committed, and gives them a bounded amount of work.
func (r *rig) run() error {
	const rounds = 8
	written := new(task.RecordList)
	host, pushed := task.NewHost(&r.env, written), map[*task.Input]int64{}
	host.Steps = 1000
	for _, id := range r.env.IDs() {
		t, err := host.Open(id)
		if err != nil {
			return err
		}
		err = t.Restore(t.Positions().Topic, r.logs[t.Positions().Topic])
		for _, state := range t.Changelogs() {
			err = cmp.Or(err, t.Restore(state.Topic, r.logs[state.Topic]))
		}
		if err != nil {
			return err
		}
		for _, in := range t.Inputs {
			if in.Offset == task.Unknown {
				in.Offset = 0
			}
			if pushed[in] = in.Offset; r.env.Drain != 0 && !in.IsShuffle() {
				in.StopAt = int64(len(r.logs[in.Topic]))
			}
		}
		host.Adopt(t)
		t.Start(r.now)
	}
	for range rounds {
		for in, from := range pushed {
			end := int64(len(r.logs[in.Topic]))
			in.Push(task.Batch{Records: r.logs[in.Topic][min(from, end):], Next: end, End: end, Stable: end, AsOf: r.now})
			pushed[in] = end
		}
		if err := host.Run(r.now); err != nil {
			return err
		}
		commit, err := host.Commit(r.now)
		if err != nil {
			return err
		}
		for _, record := range written.Take() {
			r.append(record.Topic, record.Key, record.Value)
			r.logs[record.Topic][len(r.logs[record.Topic])-1].Headers = record.Headers
		}
		for _, offset := range commit.Offsets {
			r.offsets[offset.Topic] = offset
		}
	}
	return nil
}

func (r *rig) mustRun(t testing.TB) {
	t.Helper()
	if err := r.run(); err != nil {
		t.Fatal(err)
	}
}

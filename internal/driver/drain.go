package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A drainPlan fixes where a drain ends. Each draining member proposes one, the leader
// picks one, and members bring that back to every later rebalance.
type drainPlan struct {
	ID      uint64             `json:"id"`
	Ends    map[string][]int64 `json:"ends"`
	Adopted bool               `json:"adopted,omitempty"`
}

func proposeDrain(ctx context.Context, c *cluster, env *task.Env) (*drainPlan, error) {
	var partitions []task.Partition
	for _, topic := range env.Plan.Topics {
		if topic.Role == graph.RoleInput || topic.Role == graph.RoleReplay || topic.Role == graph.RolePlaceholder {
			partitions = append(partitions, allPartitions(topic.Name, env.Partitions[topic.Name])...)
		}
	}
	ends, err := c.offsets(ctx, highWatermark, partitions)
	plan := &drainPlan{ID: rand.Uint64() | 1, Ends: map[string][]int64{}}
	for _, p := range partitions {
		plan.Ends[p.Topic] = append(plan.Ends[p.Topic], ends[p])
	}
	return plan, err
}

func agreeOnDrain(offers []offer) *drainPlan {
	if slices.ContainsFunc(offers, func(o offer) bool { return o.Drain == nil }) {
		return nil
	}
	agreed := *offers[max(slices.IndexFunc(offers, func(o offer) bool { return o.Drain.Adopted }), 0)].Drain
	agreed.Adopted = true
	return &agreed
}

var errMixedDrain = errors.New("another instance of this service is running without --drain, so a drain could never finish; stop it first")

// A finishNote is the metadata of a committed offset during a drain, and is how instances
// learn of each other's tasks. Otherwise the metadata is empty.
type finishNote struct {
	Version int      `json:"v"`
	Drain   uint64   `json:"drain"`
	Done    bool     `json:"done,omitempty"`
	Written []string `json:"written,omitempty"`
}

func encodeFinish(drain uint64, finish task.Finish) string {
	if drain == 0 {
		return ""
	}
	return string(mustJSON(finishNote{1, drain, finish.Done, finish.Written}))
}

// finishes reads how far every task of the group has come with a drain.
func (c *cluster) finishes(ctx context.Context, env *task.Env, drain uint64) (map[task.Partition]task.Finish, error) {
	return retry(ctx, c.log, "read the group's offsets", func() (map[task.Partition]task.Finish, error) {
		offsets, err := c.admin.FetchOffsets(ctx, env.Plan.App)
		finished := map[task.Partition]task.Finish{}
		for _, offset := range offsets.Sorted() {
			var note finishNote
			if json.Unmarshal([]byte(offset.Metadata), &note) == nil && note.Drain == drain {
				finished[task.Partition{Topic: offset.Topic, Index: offset.Partition}] = task.Finish{Done: note.Done, Written: note.Written}
			}
		}
		return finished, cmp.Or(err, offsets.Error())
	})
}

const drainPollInterval = 200 * time.Millisecond

// A drainWatch is the loop's view of the drain under way.
type drainWatch struct {
	ends     map[string][]int64
	polling  bool
	polledAt time.Time // zero once a commit makes another look worthwhile
	done     bool
}

func (w *drainWatch) endOf(p task.Partition) int64 {
	ends, fixed := w.ends[p.Topic]
	switch {
	case !fixed:
		return task.Unknown
	case int(p.Index) >= len(ends):
		return 0
	}
	return ends[p.Index]
}

// watchDrain looks for the end of the drain, and fixes the end of each topic that is read
// back as soon as its writers have finished.
func (l *loop) watchDrain() {
	w, env := l.drain, l.env
	if w == nil || w.polling || time.Since(w.polledAt) < drainPollInterval {
		return
	}
	w.polling, w.polledAt = true, time.Now()
	var open []string
	for _, topic := range env.Plan.Topics {
		if topic.Role == graph.RoleLoopback && w.ends[topic.Name] == nil {
			open = append(open, topic.Name)
		}
	}
	drain := env.Drain
	l.async(l.ctx, func(ctx context.Context) func() error {
		finished, err := l.cluster.finishes(ctx, env, drain)
		var complete []task.Partition
		for _, topic := range open {
			if env.Complete(topic, finished) {
				complete = append(complete, allPartitions(topic, env.Partitions[topic])...)
			}
		}
		ends, listErr := l.cluster.offsets(ctx, highWatermark, complete)
		return func() error {
			w.polling, w.done = false, env.Drained(finished)
			for _, p := range complete {
				w.ends[p.Topic] = append(w.ends[p.Topic], ends[p])
			}
			return cmp.Or(err, listErr)
		}
	})
}

package task

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Host is the tasks of one instance, which commit together. Its methods must be
// called one at a time.
type Host struct {
	env      *Env
	settings *flow.Settings
	tasks    []*Task // by ID

	// Workers is how many tasks may run at once.
	Workers int
	// Steps, if not zero, bounds a turn by units of work instead of by time, which
	// makes a run repeatable.
	Steps int
	// RoundBytes of output end a Run. The tasks that had no turn go first in the next.
	RoundBytes int
	// Patient lets sources wait for a slower one whose records are still to be fetched.
	Patient bool

	aligner aligner
	spool   Spool
}

// NewHost returns a host without tasks, which will write to spool.
func NewHost(env *Env, spool Spool) *Host {
	destinations := map[string]*flow.Destination{}
	for topic, partitions := range env.Partitions {
		limit, lower := env.RecordLimits[topic]
		if !lower {
			limit = flow.DefaultRecordLimit
		}
		destinations[topic] = &flow.Destination{Topic: topic, Partitions: partitions, Limit: limit, Index: len(destinations)}
	}
	return &Host{env: env, spool: spool, Workers: 1, aligner: aligner{lead: 1000}, RoundBytes: math.MaxInt, settings: &flow.Settings{
		IdleTimeout: env.IdleTimeout, Topic: env.Plan.Topic, Destinations: destinations, DeadLetters: destinations[env.Plan.DeadLetters()],
		SourceTopics: env.Plan.SourceTopics(), Globals: env.Globals, Incarnation: env.Incarnation,
	}}
}

// Open returns a task with empty state, for the caller to restore.
func (h *Host) Open(id ID) (*Task, error) { return newTask(h.env, h.settings, id) }

// Adopt takes on a task that this instance owns. From now on it holds time back
// downstream, but it does not run until it is started.
func (h *Host) Adopt(t *Task) {
	h.tasks = append(h.tasks, t)
	slices.SortFunc(h.tasks, func(a, b *Task) int {
		return cmp.Or(cmp.Compare(a.ID.Stage, b.ID.Stage), cmp.Compare(a.ID.Partition, b.ID.Partition))
	})
}

// Remove drops a task. If it has started, no Run may have come since the last Commit.
func (h *Host) Remove(t *Task) {
	h.tasks = slices.DeleteFunc(h.tasks, func(other *Task) bool { return other == t })
}

const (
	roundLength      = 100 * time.Millisecond
	minTurn, maxTurn = time.Millisecond, 25 * time.Millisecond
)

// Run gives each started task a turn. After an error the host must be dropped.
func (h *Host) Run(now int64) error {
	var due, quiet []*Task
	started := h.started()
	h.aligner.limit(started, now, h.Patient)
	for _, t := range started {
		if t.scope.Now = now; t.busy() {
			due = append(due, t)
		} else {
			quiet = append(quiet, t)
		}
	}
	workers := min(h.Workers, len(due))
	length := min(max(roundLength*time.Duration(h.Workers)/time.Duration(len(due)+1), minTurn), maxTurn)
	slices.SortStableFunc(due, func(a, b *Task) int { return cmp.Compare(a.lastTurn, b.lastTurn) })
	due = append(quiet, due...)

	var output atomic.Int64
	shareOut(due, workers, func(t *Task) {
		if output.Load() < int64(h.RoundBytes) {
			h.giveTurn(t, now, length)
			output.Add(int64(t.scope.Output()))
		}
	})

	h.aligner.adapt(due)
	h.aligner.limit(started, now, h.Patient)
	h.announce(false)
	return h.failure()
}

// shareOut has some workers, of which the caller is one, take tasks in order.
func shareOut(tasks []*Task, workers int, handle func(*Task)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1); i <= int64(len(tasks)); i = next.Add(1) {
			handle(tasks[i-1])
		}
	}
	var others sync.WaitGroup
	for range min(workers, len(tasks)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}

// workersFor returns how many are worth waking to pack so many bytes.
func (h *Host) workersFor(bytes int) int { return min(h.Workers, 1+bytes/(64<<10)) }

func (h *Host) giveTurn(t *Task, now int64, length time.Duration) {
	t.scope.Grant(cmp.Or(h.Steps, math.MaxInt))
	if h.Steps == 0 {
		defer time.AfterFunc(length, t.scope.Expire).Stop()
	}
	t.turn(now)
	h.collect(t)
	runtime.Gosched() // or fetches, commits and the collector wait for a worker to be preempted
}

// failure also adds up each operator's run of dead letters over the partitions.
func (h *Host) failure() error {
	streaks := map[*graph.Node]int{}
	for _, t := range h.started() {
		if t.scope.Fatal != nil {
			return t.scope.Fatal
		}
		for _, op := range t.operators {
			if op.Streak == 0 {
				continue
			}
			if streaks[op.node] += op.Streak; streaks[op.node] >= h.env.MaxDeadLetters {
				return &DeadLetterStormError{streaks[op.node], op.LastFailure}
			}
		}
	}
	return nil
}

// started returns a slice that must not be changed.
func (h *Host) started() []*Task {
	waiting := func(t *Task) bool { return !t.started }
	if !slices.ContainsFunc(h.tasks, waiting) {
		return h.tasks
	}
	return slices.DeleteFunc(slices.Clone(h.tasks), waiting)
}

// Load is what a driver needs to know to decide between running, committing and waiting.
type Load struct {
	// Busy says that another Run would get work done.
	Busy bool
	// Behind says that there is work here or on the broker.
	Behind bool
	// Changed says that a commit would publish something.
	Changed bool
	// Failing says that a run of dead letters may be about to go on. A commit now would
	// publish what is perhaps the start of a storm.
	Failing bool
	// Bytes estimates the size of a commit.
	Bytes int
	// Queued is the fetched input of the tasks that can run.
	Queued int
}

// Load sums up the started tasks.
func (h *Host) Load() Load {
	load := Load{Bytes: h.spool.Bytes()}
	for _, t := range h.started() {
		busy := t.busy()
		behind := t.behind()
		load.Busy, load.Behind = load.Busy || busy, load.Behind || behind
		load.Changed = load.Changed || t.changed
		for _, in := range t.Inputs {
			if in.hasRecords() && behind {
				load.Queued += in.queued
			}
		}
		for _, op := range t.operators {
			load.Failing = load.Failing || behind && op.Streak > 0
			load.Changed = load.Changed || op.hasNews()
			if op.Log != nil {
				load.Bytes += op.Log.DirtyBytes()
			}
			if op.Shuffle != nil {
				load.Bytes += op.Shuffle.Bytes()
			}
		}
	}
	load.Changed = load.Changed || load.Bytes > 0
	return load
}

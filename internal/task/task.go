// Package task is the engine's core: a state machine that does no network I/O.
// Batches, the time and replies go in; records to write, offsets to commit and calls
// to make come out. The Kafka driver and package topologytest drive the same core.
//
// There is no rollback. If what Host.Commit returned does not commit, the driver
// drops every task and restores it, because only the broker knows the truth.
package task

import (
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// An Env is what all tasks of an instance share. It does not change while they run.
type Env struct {
	Plan *graph.Plan
	// Partitions has the partition count of every topic in the plan.
	Partitions map[string]int32
	// RecordLimits has the topics that take less than flow.DefaultRecordLimit.
	RecordLimits map[string]int
	// IdleTimeout is in milliseconds.
	IdleTimeout int64
	// MaxDeadLetters in a row stop the service.
	MaxDeadLetters int
	// Drain identifies the drain under way, or is zero.
	Drain uint64
	// Incarnation changes when the service is reset.
	Incarnation string
	// Globals are the instance's global tables, by name. They change only between calls of a Host.
	Globals map[string]*flow.Global
}

// OpenGlobals gives e empty global tables.
func (e *Env) OpenGlobals() {
	e.Globals = map[string]*flow.Global{}
	for _, declared := range e.Plan.Globals() {
		e.Globals[declared.Name] = new(flow.Global)
		declared.Open(e.Globals[declared.Name])
	}
}

// Tasks returns how many tasks a stage has.
func (e *Env) Tasks(stage *graph.Stage) int32 {
	var tasks int32
	for _, in := range stage.Inputs {
		tasks = max(tasks, e.Partitions[in.Topic])
	}
	return tasks
}

// IDs returns every task, in order.
func (e *Env) IDs() []ID {
	var ids []ID
	for _, stage := range e.Plan.Stages {
		for partition := range e.Tasks(stage) {
			ids = append(ids, ID{stage.Index, partition})
		}
	}
	return ids
}

// An ID names one partition of one stage.
type ID struct {
	Stage     int
	Partition int32
}

func (id ID) String() string { return fmt.Sprintf("%d/%d", id.Stage, id.Partition) }

// A Task runs one partition of one stage.
type Task struct {
	ID     ID
	Inputs []*Input
	// Reread, while set, is input that the task must see again before it reads on.
	Reread *Reread

	env         *Env
	scope       *flow.Scope
	operators   []*operator // upstream first
	pausers     []*operator // those that can be Full
	globals     []*flow.Global
	checkpoints []*checkpoint
	replies     []func()
	replaying   *replayBatch
	spacer      spacer

	// aligned marks a source of event time that something uses. It reads up to timeLimit.
	aligned   bool
	timeLimit int64

	started                      bool
	changed                      bool  // since the last commit, in a way that deserves a prompt one
	wrote                        bool  // since the last commit
	interrupted                  bool  // the last turn ended with work left
	lastTurn, lastRead, resumeAt int64 // wall times
}

type operator struct {
	flow.Operator
	node     *graph.Node
	input    *Input // of a source or a shuffle's receiving end
	upstream []*operator
	merger   flow.Merger
	feeds    []flow.Progress
	progress flow.Progress // of its outputs
	// reported is the progress that the last announcement or commit made known.
	reported    flow.Progress
	hasReported bool
	// stall is the last outage that an input record met here, for the status.
	stall     error
	stalledAt int64
}

func newTask(env *Env, settings *flow.Settings, id ID) (*Task, error) {
	stage := env.Plan.Stages[id.Stage]
	t := &Task{ID: id, env: env, timeLimit: flow.Never, scope: &flow.Scope{SourceTime: flow.NoTime, Settings: settings, Partition: id.Partition, Consumers: map[int][]any{}}}
	for _, node := range stage.Nodes {
		t.operators = append(t.operators, t.newOperator(node))
	}
	for _, declared := range stage.Inputs {
		t.Inputs = append(t.Inputs, t.newInput(declared))
		t.scope.SharedInput = t.scope.SharedInput || len(declared.Readers) > 1
	}
	t.addReplayInputs()
	for _, op := range slices.Backward(t.operators) {
		op.Protect(func() { op.node.Open(&op.Operator) })
		t.aligned = t.aligned || op.node.AssignsTime && op.node.NeedsTime
		if op.Advance != nil && !op.node.AssignsTime {
			t.pausers = append(t.pausers, op)
		}
	}
	t.listCheckpoints()
	t.spacer = newSpacer()
	return t, t.scope.Fatal
}

func (t *Task) newOperator(node *graph.Node) *operator {
	op := &operator{Scope: t.scope, Name: node.Label(), node: node, progress: flow.Unheard}
	for _, port := range node.Inputs {
		op.upstream = append(op.upstream, t.operatorOf(port.Node))
	}
	for _, global := range node.Globals {
		t.globals = append(t.globals, t.env.Globals[global.Name])
	}
	if node.Stateful {
		op.Log = changelog.NewLog(&t.scope.Journal, op.Fail)
	}
	if node.Sends {
		op.Shuffle = flow.NewShuffle(t.scope, t.env.Plan.Repartition(node))
	}
	return op
}

func (t *Task) operatorOf(node *graph.Node) *operator {
	return t.operators[slices.IndexFunc(t.operators, func(op *operator) bool { return op.node == node })]
}

// Start lets the task run. Its state must be restored and its offsets known.
func (t *Task) Start(now int64) {
	t.started, t.changed, t.lastTurn, t.lastRead = true, true, now, now
	for _, in := range t.Inputs {
		in.observed = now
	}
	t.scope.Now = now
	for _, op := range t.operators {
		if op.Start != nil {
			op.Protect(op.Start)
		}
	}
}

// Started reports whether Start has been called.
func (t *Task) Started() bool { return t.started }

// TakeCalls returns the calls to start. Give what each returns to Reply.
func (t *Task) TakeCalls() []flow.Call {
	calls := t.scope.Calls
	t.scope.Calls = nil
	return calls
}

// Reply queues the reply to a call.
func (t *Task) Reply(reply func()) { t.replies = append(t.replies, reply) }

// turn does the work that is due, until the budget that was granted runs out.
func (t *Task) turn(now int64) {
	t.scope.Now, t.lastTurn, t.interrupted = now, now, false
	gated := t.gated()
	if gated {
		t.scope.Grant(0)
	}
	t.advance(false)
	if len(t.replies) > 0 && !gated {
		for _, reply := range t.replies {
			reply()
		}
		t.replies = nil
		t.advance(false)
	}
	for progressed := true; progressed; {
		progressed = false
		next := t.nextTimedInput()
		for _, in := range t.Inputs {
			if in.readable() && (in == next || !in.timed || !in.hasRecords()) && !t.interrupted && t.scope.Fatal == nil {
				in.read()
				t.advance(false)
				progressed = true
			}
		}
	}
}

// stallPause is the milliseconds between tries of a record that meets an outage.
const stallPause = 500

// stalled reports whether the record just handled must be read again, and pauses the task if so.
func (t *Task) stalled() bool {
	stalled := t.scope.Stalled
	if stalled {
		t.scope.Stalled, t.resumeAt = false, t.scope.Now+stallPause
	}
	return stalled
}

// gated reports whether the task waits for something outside it: a codec's outage, or a global
// table that is loading or has fallen behind.
func (t *Task) gated() bool {
	return t.scope.Now < t.resumeAt || slices.ContainsFunc(t.globals, func(g *flow.Global) bool { return !g.Current })
}

func (t *Task) full() bool {
	for _, op := range t.pausers {
		if op.Full {
			return true
		}
	}
	return false
}

// advance carries progress through the operators, upstream first, so that each sees
// the results that a watermark releases before it sees the watermark.
func (t *Task) advance(flush bool) {
	t.scope.Observed = t.scope.Now
	for _, in := range t.Inputs {
		if in.Exists && in.timed {
			t.scope.Observed = min(t.scope.Observed, in.observed)
		}
	}
	for _, op := range t.operators {
		if flush && op.Flush != nil {
			op.Protect(op.Flush)
		}
		p := op.incoming()
		if op.Advance != nil {
			op.Yielded = false
			op.Protect(func() { p = op.Advance(p) })
			t.interrupted = t.interrupted || op.Yielded
			t.checkStreak(op)
		}
		p.Watermark = max(p.Watermark, op.progress.Watermark)
		op.progress = p
	}
}

func (op *operator) incoming() flow.Progress {
	if op.input != nil {
		return op.input.progress()
	}
	if len(op.upstream) == 1 {
		return op.upstream[0].progress
	}
	// An input without event time has a say only in when a drain is finished.
	finished := true
	op.feeds = op.feeds[:0]
	for _, up := range op.upstream {
		finished = finished && up.progress.State == flow.Finished
		if up.node.Timed || !op.node.Timed {
			op.feeds = append(op.feeds, up.progress)
		}
	}
	p := op.merger.Merge(op.feeds, op.Scope)
	if p.State == flow.Finished && !finished {
		p.State = flow.Active
	}
	return p
}

func (t *Task) checkStreak(op *operator) {
	if op.Streak >= t.env.MaxDeadLetters && t.scope.Fatal == nil {
		t.scope.Fatal = &DeadLetterStormError{op.Streak, op.LastFailure}
	}
}

// A DeadLetterStormError stops a service whose records all fail.
type DeadLetterStormError struct {
	Count int
	Last  string
}

func (e *DeadLetterStormError) Error() string {
	return fmt.Sprintf("%d records in a row failed, which points to a wrong setting, so they were not committed; fix it, or raise --max-dead-letters. The last: %s", e.Count, e.Last)
}

// hasWork reports whether the task has work here, and nothing outside it to wait for.
func (t *Task) hasWork() bool {
	if t.gated() {
		return false
	}
	return t.hasOwnWork() || !t.full() && slices.ContainsFunc(t.Inputs, (*Input).hasRecords)
}

func (t *Task) hasOwnWork() bool {
	return len(t.replies) > 0 || slices.ContainsFunc(t.pausers, func(op *operator) bool { return op.Yielded })
}

// busy reports whether a turn would do more than look at the clock.
func (t *Task) busy() bool {
	if !t.hasWork() || t.hasOwnWork() {
		return t.hasWork()
	}
	return !t.ahead() && (t.nextTimedInput() != nil || slices.ContainsFunc(t.Inputs, func(in *Input) bool { return !in.timed && in.hasRecords() }))
}

// behind reports whether the task has work here or on the broker.
func (t *Task) behind() bool {
	return t.hasWork() || !t.full() && !t.gated() && slices.ContainsFunc(t.Inputs, (*Input).hasBacklog)
}

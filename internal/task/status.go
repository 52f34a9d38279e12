package task

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Holdup says which partition keeps an operator's watermark where it is.
type Holdup struct {
	Node      *graph.Node
	Operator  string
	Watermark int64
	// By is a source partition, or a task of an earlier stage that runs elsewhere.
	By string
}

// Holdups returns, for each operator that uses event time and has an active input,
// the partition behind its slowest task.
func (h *Host) Holdups() []Holdup {
	var holdups []Holdup
	for _, node := range h.env.Plan.Nodes {
		if !node.UsesTime {
			continue
		}
		var slowest *operator
		for _, t := range h.started() {
			if h.env.Plan.Stages[t.ID.Stage] != h.env.Plan.StageOf(node) {
				continue
			}
			op := t.operatorOf(node)
			if op.progress.State == flow.Active && (slowest == nil || op.progress.Watermark < slowest.progress.Watermark) {
				slowest = op
			}
		}
		if slowest != nil {
			holdups = append(holdups, Holdup{node, slowest.Name, slowest.progress.Watermark, h.blame(slowest)})
		}
	}
	return holdups
}

// blame follows the slowest feed upstream.
func (h *Host) blame(op *operator) string {
	for op.input == nil {
		timed := op.upstream[:0:0]
		for _, up := range op.upstream {
			if up.node.Timed || len(op.upstream) == 1 {
				timed = append(timed, up)
			}
		}
		op = timed[max(op.merger.Slowest, 0)]
	}
	if !op.input.IsShuffle() || op.input.merger.Slowest < 0 {
		return Partition{op.input.Topic, op.Scope.Partition}.String()
	}
	stage, partition := h.env.Plan.StageOf(op.node.Sender), int32(op.input.merger.Slowest)
	for _, t := range h.started() {
		if t.ID == (ID{stage.Index, partition}) {
			return h.blame(t.operatorOf(op.node.Sender))
		}
	}
	if len(stage.Inputs) == 1 {
		return Partition{stage.Inputs[0].Topic, partition}.String()
	}
	return fmt.Sprintf("partition %d of stage %d", partition, stage.Index)
}

// An OperatorStatus sums up an operator's running tasks.
type OperatorStatus struct {
	// Watermark is that of the slowest active task or, if all are idle, of the furthest. It is
	// flow.NoTime for an operator that uses no event time.
	Watermark int64
	// Idle says that all of its inputs are caught up and silent.
	Idle        bool
	MemoryBytes int
	// Calls are since the last TakeStatus.
	Calls flow.CallCounts
	// WaitingSince is the wall time since which a call has had no reply, or zero.
	WaitingSince int64
	// Trouble is an outage that the operator is waiting out.
	Trouble error
}

// TakeStatus describes each operator that runs here.
func (h *Host) TakeStatus() map[*graph.Node]OperatorStatus {
	all := make(map[*graph.Node]OperatorStatus, len(h.env.Plan.Nodes))
	for _, t := range h.started() {
		for _, op := range t.operators {
			status, seen := all[op.node]
			if !seen {
				status = OperatorStatus{Watermark: flow.NoTime, Idle: true}
			}
			status.add(op)
			all[op.node] = status
		}
	}
	for _, holdup := range h.Holdups() {
		status := all[holdup.Node]
		status.Watermark = holdup.Watermark
		all[holdup.Node] = status
	}
	return all
}

// stallMemory is the milliseconds for which a record that met an outage counts as trouble. It
// is tried again well within that.
const stallMemory = 3 * stallPause

func (s *OperatorStatus) add(op *operator) {
	if op.node.UsesTime {
		s.Watermark = max(s.Watermark, op.progress.Watermark)
	}
	s.Idle = s.Idle && op.progress.State != flow.Active
	if op.Log != nil {
		s.MemoryBytes += op.Log.MemoryBytes()
	}
	s.Calls.Add(op.Calls.CallCounts)
	op.Calls.CallCounts = flow.CallCounts{}
	if op.Calls.InFlight > 0 {
		s.WaitingSince = min(cmp.Or(s.WaitingSince, flow.Never), op.Calls.Since)
	}
	if errors.Is(op.Warning, codec.ErrUnavailable) {
		op.stall, op.stalledAt = op.Warning, op.Scope.Now
	} else if op.Scope.Now-op.stalledAt > stallMemory {
		op.stall = nil
	}
	s.Trouble = cmp.Or(s.Trouble, op.Calls.Trouble, op.stall)
}

// An InputStatus describes one partition that a task reads.
type InputStatus struct {
	Partition
	Shuffle     bool
	Offset, Lag int64
	// Undecided says that another producer's open transaction hides the rest.
	Undecided bool
	// Observed is the wall time at which a public partition was last known to be read to its end.
	Observed int64
}

// InputStatus describes the partitions that the task reads, but for those of replays.
func (t *Task) InputStatus() (inputs []InputStatus) {
	for _, in := range t.Inputs {
		if in.Exists && in.replayed == nil {
			undecided := in.Offset >= in.stable && in.stable < in.end
			inputs = append(inputs, InputStatus{Partition{in.Topic, t.ID.Partition}, in.IsShuffle(), in.Offset, in.Lag(), undecided, in.lastObserved()})
		}
	}
	return inputs
}

// Survey opens each stateful operator of a plan once, empty, to show what tables it has.
func Survey(plan *graph.Plan) (states []Changelog, err error) {
	env := &Env{Plan: plan, Partitions: map[string]int32{}}
	for _, topic := range plan.Topics {
		env.Partitions[topic.Name] = 1
	}
	env.OpenGlobals()
	for _, stage := range plan.Stages {
		t, err := NewHost(env, new(RecordList)).Open(ID{Stage: stage.Index})
		if err != nil {
			return nil, err
		}
		states = append(states, t.Changelogs()...)
	}
	return states, nil
}

// TakeWarnings returns the trouble that operators have reported since the last call.
func (h *Host) TakeWarnings() map[*graph.Node]error {
	var warnings map[*graph.Node]error
	for _, t := range h.started() {
		for _, op := range t.operators {
			if op.Warning != nil {
				if warnings == nil {
					warnings = map[*graph.Node]error{}
				}
				warnings[op.node], op.Warning = op.Warning, nil
			}
		}
	}
	return warnings
}

// lastObserved is the present for a partition that a drain has finished with, and no longer fetches.
func (in *Input) lastObserved() int64 {
	if in.Stopped() {
		return in.task.scope.Now
	}
	return in.observed
}

package task

import (
	"fmt"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Holdup says which partition keeps an operator's watermark where it is.
type Holdup struct {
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
			holdups = append(holdups, Holdup{slowest.Name, slowest.progress.Watermark, h.blame(slowest)})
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

package task

import (
	"slices"

	"github.com/millrace-go/millrace/internal/graph"
)

// Drained reports whether every task has committed the end of the drain, given the
// Finish that was last committed for each input partition.
func (e *Env) Drained(finished map[Partition]Finish) bool {
	return !slices.ContainsFunc(e.Plan.Stages, func(stage *graph.Stage) bool {
		return !e.allTasks(stage, finished, func(f Finish) bool { return f.Done })
	})
}

// Complete reports whether a drain can fix its end in a topic: at once for an input,
// and for a topic that the topology reads back, once its writers have finished. The end
// of a repartition topic is announced within it.
func (e *Env) Complete(topic string, finished map[Partition]Finish) bool {
	for _, node := range e.Plan.Nodes {
		if node.Sends && e.Plan.Repartition(node) == topic {
			return false
		}
		writes := slices.ContainsFunc(node.Writes, func(t *graph.Topic) bool { return e.Plan.Topic(t.Name) == topic })
		if writes && !e.allTasks(e.Plan.StageOf(node), finished, func(f Finish) bool { return slices.Contains(f.Written, topic) }) {
			return false
		}
	}
	return true
}

func (e *Env) allTasks(stage *graph.Stage, finished map[Partition]Finish, test func(Finish) bool) bool {
	for _, in := range stage.Inputs {
		for partition := range e.Partitions[in.Topic] {
			if !test(finished[Partition{in.Topic, partition}]) {
				return false
			}
		}
	}
	return true
}

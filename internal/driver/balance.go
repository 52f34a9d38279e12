package driver

import (
	"cmp"
	"slices"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// partitionsOf returns the input partitions of a task. The first names it in the group.
func partitionsOf(env *task.Env, id task.ID) []task.Partition {
	var partitions []task.Partition
	for _, in := range env.Plan.Stages[id.Stage].Inputs {
		if id.Partition < env.Partitions[in.Topic] {
			partitions = append(partitions, task.Partition{Topic: in.Topic, Index: id.Partition})
		}
	}
	return partitions
}

// A claim is how much of a task's state a member has.
type claim int

const (
	noClaim claim = iota
	coldCopy
	warmCopy
	owner
)

type balancer struct {
	offers   []offer
	claims   []map[task.Partition]claim
	assigned []assignment
	load     []int // tasks so far, by member
	copies   []int // standbys so far
}

// balance spreads each stage's tasks evenly, keeps a task's partitions together, and moves
// as little state as it can. A task goes to a new member in steps, a rebalance each: that
// member follows its changelog until warm; the owner gives it up; the new member gets it.
func balance(env *task.Env, offers []offer) []assignment {
	b := &balancer{offers: offers, assigned: make([]assignment, len(offers)), load: make([]int, len(offers)), copies: make([]int, len(offers))}
	drain := agreeOnDrain(offers)
	for i, o := range offers {
		claims := map[task.Partition]claim{}
		for _, c := range o.Copies {
			if claims[c.Task] = coldCopy; c.Warm {
				claims[c.Task] = warmCopy
			}
		}
		for _, p := range o.owned {
			claims[p] = owner
		}
		b.claims, b.assigned[i].Drain = append(b.claims, claims), drain
	}
	for _, stage := range env.Plan.Stages {
		tasks := make([][]task.Partition, env.Tasks(stage))
		for partition := range tasks {
			tasks[partition] = partitionsOf(env, task.ID{Stage: stage.Index, Partition: int32(partition)})
		}
		stateful := slices.ContainsFunc(stage.Nodes, func(n *graph.Node) bool { return n.Stateful })
		for partition, target := range b.targets(tasks) {
			b.assign(tasks[partition], target, stateful)
		}
	}
	return b.assigned
}

// targets returns the member that each task of a stage should end up with.
func (b *balancer) targets(tasks [][]task.Partition) []int {
	members := len(b.offers)
	share, extras := len(tasks)/members, len(tasks)%members
	// The odd tasks go to the members with the fewest so far and, among those, to the ones
	// that run them now.
	owned, order := make([]int, members), make([]int, members)
	for m := range order {
		order[m] = m
		for _, partitions := range tasks {
			if b.claims[m][partitions[0]] == owner {
				owned[m]++
			}
		}
	}
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Or(b.load[x]-b.load[y], owned[y]-owned[x]) })
	room := make([]int, members)
	for rank, m := range order {
		if room[m] = share; rank < extras {
			room[m]++
		}
		b.load[m] += room[m]
	}

	targets := slices.Repeat([]int{-1}, len(tasks))
	place := func(wanted claim, allowed func(task, member int) bool) {
		for t, partitions := range tasks {
			for _, m := range order {
				if targets[t] < 0 && room[m] > 0 && b.claims[m][partitions[0]] >= wanted && allowed(t, m) {
					targets[t] = m
					room[m]--
				}
			}
		}
	}
	// A member that is short of tasks first takes those it has a copy of, from owners that
	// have too many. That keeps the plan the same from one step of a move to the next.
	surplus := make([]int, members)
	for m := range surplus {
		surplus[m] = owned[m] - room[m]
	}
	takeOver := func(t, m int) bool {
		from := b.ownerOf(tasks[t])
		if from == m || surplus[m] >= 0 || from >= 0 && surplus[from] <= 0 {
			return false
		}
		if surplus[m]++; from >= 0 {
			surplus[from]--
		}
		return true
	}
	place(warmCopy, takeOver)
	place(coldCopy, takeOver)
	for _, wanted := range []claim{owner, warmCopy, coldCopy, noClaim} {
		place(wanted, func(_, _ int) bool { return true })
	}
	return targets
}

// ownerOf returns the member that owns any of a task's partitions, or -1.
func (b *balancer) ownerOf(partitions []task.Partition) int {
	return slices.IndexFunc(b.claims, func(claims map[task.Partition]claim) bool {
		return slices.ContainsFunc(partitions, func(p task.Partition) bool { return claims[p] == owner })
	})
}

func (b *balancer) assign(partitions []task.Partition, target int, stateful bool) {
	name, runner := partitions[0], target
	if stateful && b.claims[target][name] < warmCopy {
		// Whoever can run the task at once does, until the target is warm.
		if from := b.ownerOf(partitions); from >= 0 {
			runner = from
		} else if warm := slices.IndexFunc(b.claims, func(c map[task.Partition]claim) bool { return c[name] == warmCopy }); warm >= 0 {
			runner = warm
		}
	}
	contested := false
	for m, claims := range b.claims {
		contested = contested || m != runner && slices.ContainsFunc(partitions, func(p task.Partition) bool { return claims[p] == owner })
	}
	if !contested {
		b.assigned[runner].partitions = append(b.assigned[runner].partitions, partitions...)
	}
	if !stateful {
		return
	}
	if runner != target {
		b.assigned[target].Awaited = append(b.assigned[target].Awaited, name)
	}
	if runner != target || contested {
		b.assigned[target].Follow = append(b.assigned[target].Follow, name)
	}
	b.addStandbys(name, runner, target)
}

func (b *balancer) addStandbys(name task.Partition, runner, target int) {
	var candidates []int
	for m := range b.offers {
		if m != runner && m != target {
			candidates = append(candidates, m)
		}
	}
	slices.SortStableFunc(candidates, func(x, y int) int {
		return cmp.Or(int(b.claims[y][name]-b.claims[x][name]), b.copies[x]-b.copies[y])
	})
	for _, m := range candidates[:min(len(candidates), max(b.offers[target].Standbys, 0))] {
		b.assigned[m].Follow = append(b.assigned[m].Follow, name)
		b.copies[m]++
	}
}

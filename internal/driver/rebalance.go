package driver

import (
	"maps"
	"runtime"
	"slices"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

func (l *loop) rebalance(event groupEvent) error {
	if event.err != nil {
		return event.err
	}
	defer close(event.applied)
	if event.membership != nil && l.config.Drain && event.assignment.Drain == nil {
		return errMixedDrain
	}
	kept := event.membership == l.membership
	if kept && len(without(l.assignment.partitions, event.assignment.partitions)) > 0 {
		if err := l.commitNow(); err != nil {
			return err
		}
	}
	if plan := event.assignment.Drain; plan != nil && plan.ID != l.env.Drain {
		// The tasks' Env must not change under them, nor under a request in flight.
		env := *l.env
		env.Drain, l.env = plan.ID, &env
		l.drain, kept = &drainWatch{ends: maps.Clone(plan.Ends)}, false
	}
	hadWork := l.membership != nil
	l.membership, l.assignment = event.membership, event.assignment
	if event.membership != nil {
		l.log.Info("joined the group", zap.Int32("generation", l.membership.generation.Load()),
			zap.Int("partitions", len(l.assignment.partitions)), zap.Int("standbys", len(l.assignment.Follow)))
	}
	switch {
	case kept:
		return l.reconcile()
	case hadWork:
		return l.restart()
	}
	l.resetTasks()
	return l.reconcile()
}

// restart forgets everything that is not committed: it takes a new producer epoch, and
// rebuilds every task from what the broker has.
func (l *loop) restart() error {
	if err := l.replaceProducer(); err != nil {
		return err
	}
	l.resetTasks()
	return l.reconcile()
}

func (l *loop) resetTasks() {
	for _, s := range l.slots {
		l.closeSlot(s)
	}
	l.packer = &packer{compressor: compressorOf(l.cluster.client), samples: sampler{deadLetters: l.env.Plan.DeadLetters()}}
	l.host = task.NewHost(l.env, l.packer)
	l.host.Workers, l.host.RoundBytes = runtime.GOMAXPROCS(0), l.config.commitBytes()/2
}

// reconcile brings the slots in line with the assignment. A task is owned only once all of
// its partitions are.
func (l *loop) reconcile() error {
	assigned, followed := setOf(l.assignment.partitions), setOf(l.assignment.Follow)
	var gained []*slot
	for _, id := range l.env.IDs() {
		partitions := partitionsOf(l.env, id)
		own := !slices.ContainsFunc(partitions, func(p task.Partition) bool { return !assigned[p] })
		wanted := own || followed[partitions[0]]
		if s := l.slots[id]; s != nil && (!wanted || s.owned && !own) {
			l.closeSlot(s)
		}
		if wanted && l.slots[id] == nil {
			if err := l.openSlot(id); err != nil {
				return err
			}
		}
		if own && !l.slots[id].owned {
			gained = append(gained, l.slots[id])
		}
	}
	if len(gained) > 0 {
		l.own(gained)
	}
	l.askedForAwaited = false
	l.offerCopies()
	return nil
}

// offerCopies tells the group member what state is here, and has it join again once the
// tasks that wait to move here are warm.
func (l *loop) offerCopies() {
	var copies []stateCopy
	warm := map[task.Partition]bool{}
	for _, s := range l.slots {
		if name := partitionsOf(l.env, s.ID)[0]; !s.owned {
			copies, warm[name] = append(copies, stateCopy{name, s.warm()}), s.warm()
		}
	}
	for _, id := range l.env.IDs() {
		if l.slots[id] == nil && l.onDisk(id) {
			copies = append(copies, stateCopy{Task: partitionsOf(l.env, id)[0]})
		}
	}
	l.member.copies.Store(&copies)
	awaited := l.assignment.Awaited
	if len(awaited) > 0 && !l.askedForAwaited && !slices.ContainsFunc(awaited, func(p task.Partition) bool { return !warm[p] }) {
		l.askedForAwaited = true
		nudge(l.member.rejoin)
	}
}

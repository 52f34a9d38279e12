package driver

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

// A loop owns the tasks of one instance, for as long as the topics keep their shape.
type loop struct {
	ctx     context.Context // outlives the request to stop, so that the last commit can finish
	config  *Config
	log     *zap.Logger
	env     *task.Env
	cluster *cluster
	monitor *monitor

	member            *member
	fetcher, restorer *fetcher
	replies           chan func() error
	background        sync.WaitGroup

	membership *membership
	assignment assignment
	drain      *drainWatch
	host       *task.Host
	slots      map[task.ID]*slot
	positions  map[task.Partition]*positionsCopy

	committer
	chores
}

const tickInterval = 100 * time.Millisecond

// errReshaped ends a loop so that another can start on the topics as they now are.
var errReshaped = errors.New("an input topic has gained partitions")

// run returns nil once stop is closed or the drain is done, with everything committed.
func (l *loop) run(stop <-chan struct{}) error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	l.commitTimer = time.NewTimer(0)
	defer l.commitTimer.Stop()
	if err := l.restart(); err != nil {
		return err
	}
	for busy := false; l.drain == nil || !l.drain.done; {
		var err error
		if !busy {
			err = l.await(stop, ticker.C)
		}
		stopped := isClosed(stop)
		if err == nil && !stopped {
			busy, err = l.step()
		}
		if stopped || errors.Is(err, errReshaped) {
			return errors.Join(l.commitNow(), err)
		}
		if err != nil {
			return errors.Join(err, l.awaitCommit())
		}
	}
	return l.awaitCommit()
}

// await handles the next event.
func (l *loop) await(stop <-chan struct{}, tick <-chan time.Time) error {
	select {
	case <-stop:
	case <-tick:
	case <-l.commitTimer.C:
	case event := <-l.member.events:
		return l.rebalance(event)
	case err := <-l.outcome:
		return l.settle(err)
	case reply := <-l.replies:
		return reply()
	case results := <-l.fetcher.out:
		return l.deliver(l.fetcher, results)
	case results := <-l.restorer.out:
		return l.deliver(l.restorer, results)
	}
	return nil
}

// collect handles the events that are ready. It takes one answer from each fetcher, so that
// a long restore cannot starve the tasks that run.
func (l *loop) collect() error {
	fetches, restores := l.fetcher.out, l.restorer.out
	for {
		var err error
		select {
		case event := <-l.member.events:
			err = l.rebalance(event)
		case outcome := <-l.outcome:
			err = l.settle(outcome)
		case reply := <-l.replies:
			err = reply()
		case results := <-fetches:
			err, fetches = l.deliver(l.fetcher, results), nil
		case results := <-restores:
			err, restores = l.deliver(l.restorer, results), nil
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// step runs the tasks once, commits if that is due, and reports whether they have more to do.
func (l *loop) step() (busy bool, err error) {
	if err := l.collect(); err != nil {
		return false, err
	}
	if err := l.startRestored(); err != nil {
		return false, err
	}
	l.tendAll()
	load := l.host.Load()
	if load.Bytes < maxCommitBytes {
		if err := l.host.Run(time.Now().UnixMilli()); err != nil {
			return false, err
		}
		load = l.host.Load()
	}
	if l.commitDue(load) {
		if err := l.beginCommit(); err != nil {
			return false, err
		}
		load = l.host.Load()
	}
	l.tendAll()
	l.watchDrain()
	l.doChores()
	return load.Busy && load.Bytes < maxCommitBytes, nil
}

func (l *loop) tendAll() {
	for _, s := range l.slots {
		if s.Started() {
			l.tend(s)
		}
	}
}

func (l *loop) deliver(from *fetcher, results []fetched) error {
	for _, result := range results {
		if result.cursor != nil && !from.has(result.cursor) {
			continue
		}
		if gap, ok := errors.AsType[outOfRangeError](result.err); ok {
			return l.explainGap(gap)
		}
		if result.err != nil {
			return result.err
		}
		if err := result.cursor.deliver(result.batch); err != nil {
			return err
		}
	}
	return nil
}

// async runs work beside the loop, and what it returns in the loop, unless ctx has ended.
func (l *loop) async(ctx context.Context, work func(context.Context) func() error) {
	l.background.Go(func() {
		if reply := work(ctx); ctx.Err() == nil {
			send(ctx, l.replies, reply)
		}
	})
}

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
	l.host = task.NewHost(l.env)
	l.host.Workers = runtime.GOMAXPROCS(0)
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
	l.member.copies.Store(&copies)
	awaited := l.assignment.Awaited
	if len(awaited) > 0 && !l.askedForAwaited && !slices.ContainsFunc(awaited, func(p task.Partition) bool { return !warm[p] }) {
		l.askedForAwaited = true
		nudge(l.member.rejoin)
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

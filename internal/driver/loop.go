package driver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/task"
)

// A loop owns the tasks of one instance, for as long as the topics keep their shape.
type loop struct {
	ctx     context.Context // outlives the request to stop, so that the last commit can finish
	config  *Config
	log     *zap.Logger
	layout  *layout
	env     *task.Env // the layout's, until a drain is agreed
	cluster *cluster
	monitor *monitor

	member            *member
	fetcher, restorer *fetcher
	replies, edits    chan func() error
	background        sync.WaitGroup

	membership *membership
	assignment assignment
	drain      *drainWatch
	host       *task.Host
	slots      map[task.ID]*slot
	positions  map[task.Partition]*positionsCopy

	globals []*globalCopy
	// purgedAt is one more than the offset last found purged.
	purgedAt map[task.Partition]int64

	committer
	keeper
	chores
	inspector
}

const tickInterval = 100 * time.Millisecond

// errStartOver ends a loop so that another can start on the topics and disk as they now are.
var errStartOver = errors.New("starting over")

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
		if errors.Is(err, codec.ErrUnavailable) {
			return l.retreat(err, stop)
		}
		if stopped || errors.Is(err, errStartOver) {
			return errors.Join(l.commitNow(), err)
		}
		if err != nil {
			return errors.Join(err, l.awaitCommit())
		}
	}
	return l.awaitCommit()
}

// retreat waits out a moment of an outage that struck where work cannot simply be repeated. The
// work since the last commit is dropped.
func (l *loop) retreat(cause error, stop <-chan struct{}) error {
	if err := l.awaitCommit(); err != nil {
		return err
	}
	select {
	case <-stop:
		l.resetTasks()
		return nil
	case <-time.After(2 * time.Second):
		return fmt.Errorf("%w; %w", cause, errStartOver)
	}
}

// await handles the next event.
func (l *loop) await(stop <-chan struct{}, tick <-chan time.Time) error {
	edits, restores := l.growthChannels()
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
	case edit := <-edits:
		return edit()
	case err := <-l.saved:
		return l.finishSave(err)
	case results := <-restores:
		return l.deliver(l.restorer, results)
	}
	return nil
}

// collect handles the events that are ready. It takes one answer from each fetcher, so that
// a long restore cannot starve the tasks that run.
func (l *loop) collect() error {
	fetches := l.fetcher.out
	edits, restores := l.growthChannels()
	for {
		var err error
		select {
		case event := <-l.member.events:
			err = l.rebalance(event)
		case outcome := <-l.outcome:
			err = l.settle(outcome)
		case reply := <-l.replies:
			err = reply()
		case edit := <-edits:
			err, edits = edit(), nil
		case outcome := <-l.saved:
			err = l.finishSave(outcome)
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

// growthChannels returns the events that add to state, unless it has outgrown its memory.
func (l *loop) growthChannels() (chan func() error, chan []fetched) {
	if l.overflowing {
		return nil, nil
	}
	return l.edits, l.restorer.out
}

// step runs the tasks once, commits if that is due, and reports whether they have more to do.
func (l *loop) step() (busy bool, err error) {
	if err := l.collect(); err != nil {
		return false, err
	}
	if err := l.startRestored(); err != nil {
		return false, err
	}
	load := l.host.Load()
	l.tendAll(load)
	l.manageMemory()
	l.host.Patient = load.Queued <= l.config.queueBytes() // or else fetching is paused
	if l.hasRoom(load) {
		if err := l.host.Run(time.Now().UnixMilli()); err != nil {
			return false, err
		}
		load = l.host.Load()
	}
	if err := l.disk.Err(); err != nil {
		return false, err
	}
	if l.commitDue(load) {
		if err := l.beginCommit(load); err != nil {
			return false, err
		}
		load = l.host.Load()
	}
	l.tendAll(load)
	l.watchDrain()
	l.doChores()
	if !load.Busy || !l.hasRoom(load) {
		return false, nil
	}
	return true, l.giveRestoresATurn()
}

// restoreTurn is about as long as a round of busy tasks.
const restoreTurn = 100 * time.Millisecond

// giveRestoresATurn keeps busy tasks from starving those that wait for their state, which would
// otherwise get one fetch a round. It ends early once no records come.
func (l *loop) giveRestoresATurn() error {
	for end := time.Now().Add(restoreTurn); l.restoring && !l.overflowing && time.Now().Before(end); {
		select {
		case results := <-l.restorer.out:
			if err := l.deliver(l.restorer, results); err != nil {
				return err
			}
			if err := l.startRestored(); err != nil {
				return err
			}
			l.manageMemory()
		case <-time.After(restoreTurn / 10):
			return nil
		}
	}
	return nil
}

func (l *loop) hasRoom(load task.Load) bool {
	return load.Bytes < l.config.commitBytes() && !l.overflowing
}

func (l *loop) tendAll(load task.Load) {
	for _, s := range l.slots {
		if s.Started() {
			l.tend(s, load.Queued > l.config.queueBytes())
		}
	}
}

func (l *loop) deliver(from *fetcher, results []fetched) error {
	var independent []fetched
	for _, result := range results {
		if result.cursor != nil && !from.has(result.cursor) {
			continue
		}
		err := result.err
		switch gap, isGap := errors.AsType[outOfRangeError](err); {
		case isGap:
			err = l.handleGap(result.cursor, gap)
		case err != nil:
		case result.cursor.independent && len(result.batch.Records) > 0:
			independent = append(independent, result)
		default:
			err = result.cursor.deliver(result.batch)
		}
		if err != nil {
			return err
		}
	}
	var workers errgroup.Group
	for _, result := range independent {
		if from.has(result.cursor) { // a gap may have closed its task
			workers.Go(func() error { return result.cursor.deliver(result.batch) })
		}
	}
	return workers.Wait()
}

// async runs work beside the loop, and what it returns in the loop, unless ctx has ended.
func (l *loop) async(ctx context.Context, work func(context.Context) func() error) {
	l.background.Go(func() {
		if reply := work(ctx); ctx.Err() == nil {
			send(ctx, l.replies, reply)
		}
	})
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

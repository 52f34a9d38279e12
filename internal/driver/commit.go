package driver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

const (
	// A commit follows as soon as the tasks are caught up, but they are this far apart.
	minCommitInterval = 10 * time.Millisecond
	// While the tasks are behind, commits are this far apart, unless they grow too large.
	maxCommitInterval = time.Second
	// A run of dead letters has this long to turn out to be a storm.
	maxFailingInterval = 5 * time.Second
	// Offsets that moved only over markers are worth a commit this often, to show no lag.
	idleCommitInterval = 5 * time.Second
)

// A committer is the loop's side of the transactions. At most one is in flight.
type committer struct {
	producer *producer
	packer   *packer
	// outcome is nil unless the producer is busy, with starting or with inFlight.
	outcome     chan error
	abandon     context.CancelFunc
	inFlight    transaction
	beganAt     time.Time
	commitTimer *time.Timer
	failures    patience
}

// A transaction is a commit with its records.
type transaction struct {
	task.Commit
	lanes []*lane
}

func (l *loop) commitDue(load task.Load) bool {
	since := time.Since(l.beganAt)
	switch {
	case l.outcome != nil:
		return false
	case l.saveDue(load) || l.queryDue(load):
		return true
	case !load.Changed:
		return since >= idleCommitInterval
	case load.Bytes >= l.config.commitBytes():
		return true
	case load.Failing:
		return since >= maxFailingInterval
	case load.Behind:
		return since >= maxCommitInterval
	case since < minCommitInterval:
		l.commitTimer.Reset(minCommitInterval - since)
		return false
	}
	return true
}

func (l *loop) beginCommit(load task.Load) error {
	l.beganAt = time.Now()
	save := l.saveDue(load)
	commit, err := l.host.Commit(l.beganAt.UnixMilli())
	if err := cmp.Or(l.disk.Err(), err); err != nil {
		return err
	}
	l.observe()
	if save {
		l.takeSnapshots()
	}
	if len(commit.Offsets) == 0 {
		l.confirm(commit)
		l.beginSave()
		return nil
	}
	producer, membership, drain, lanes := l.producer, l.membership, l.env.Drain, l.packer.take()
	l.inFlight = transaction{commit, lanes}
	l.occupyProducer(func(ctx context.Context) error { return producer.commit(ctx, lanes, commit.Offsets, membership, drain) })
	return nil
}

func (l *loop) occupyProducer(work func(context.Context) error) {
	ctx, cancel := context.WithCancel(l.ctx)
	outcome := make(chan error, 1)
	l.outcome, l.abandon = outcome, cancel
	l.background.Go(func() {
		defer cancel()
		outcome <- work(ctx)
	})
}

// settle takes the outcome of the producer's work. Whether a failed commit took effect is
// for the broker to say, so failed and unknown outcomes are handled alike.
func (l *loop) settle(err error) error {
	commit := l.inFlight
	l.outcome, l.inFlight = nil, transaction{}
	switch {
	case isLasting(err):
		return fmt.Errorf("commit: %w", err)
	case err != nil && commit.Offsets == nil:
		l.failures.wait(l.ctx, err)
		return l.replaceProducer()
	case err != nil:
		l.log.Warn("a commit failed or was not confirmed; restoring the last one that took effect", zap.Error(err))
		l.monitor.commitFailed()
		return l.restart()
	}
	l.failures.succeeded()
	l.confirm(commit.Commit)
	l.notePurgeable(commit.Offsets)
	l.noteLogged(commit.lanes)
	l.beginSave()
	if l.drain != nil {
		l.drain.polledAt = time.Time{}
	}
	return nil
}

// awaitCommit settles the commit in flight, if there is one.
func (l *loop) awaitCommit() error {
	if l.inFlight.Offsets == nil {
		return nil
	}
	return l.settle(<-l.outcome)
}

// commitNow leaves no work uncommitted: what fails to commit is forgotten.
func (l *loop) commitNow() error {
	if err := l.awaitCommit(); err != nil {
		return err
	}
	if l.outcome != nil { // the producer is still starting
		select {
		case err := <-l.outcome:
			if err := l.settle(err); err != nil {
				return err
			}
		case <-time.After(connectTimeout):
		}
	}
	if l.outcome != nil {
		return l.restart()
	}
	if err := l.beginCommit(l.host.Load()); err != nil {
		return err
	}
	return l.awaitCommit()
}

// replaceProducer gives up on the commit in flight, if any. The caller must drop the tasks
// unless there was none.
func (l *loop) replaceProducer() (err error) {
	l.closeProducer()
	if l.producer, err = newProducer(l.config, l.env, l.env.Plan.App+"-"+l.member.identity.Instance); err != nil {
		return err
	}
	l.occupyProducer(l.producer.start)
	return nil
}

func (l *loop) closeProducer() {
	l.retract()
	if l.outcome != nil {
		l.abandon()
		l.log.Debug("abandoned the producer", zap.Error(<-l.outcome))
		l.outcome, l.inFlight = nil, transaction{}
	}
	if l.producer != nil {
		l.producer.cluster.client.Close()
	}
}

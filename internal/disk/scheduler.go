package disk

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A scheduler runs Pebble's compactions one at a time, and can hold them back.
type scheduler struct {
	// held is set at first, since Open would wait for a compaction that began before it returned.
	held                      atomic.Bool
	wake, done, stop, stopped chan struct{}
}

func newScheduler() *scheduler {
	s := &scheduler{wake: make(chan struct{}, 1), done: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	s.held.Store(true)
	return s
}

func (s *scheduler) hold(held bool) {
	if s.held.Swap(held) && !held {
		s.UpdateGetAllowedWithoutPermission()
	}
}

func (s *scheduler) grant(db pebble.DBForCompaction) {
	defer close(s.stopped)
	for next := s.wake; ; {
		select {
		case <-next:
		case <-s.stop:
			return
		}
		if next = s.wake; !s.held.Load() && db.Schedule(s) {
			next = s.done
		}
	}
}

// These make it a pebble.CompactionScheduler.

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { go s.grant(db) }

func (s *scheduler) Unregister() {
	close(s.stop)
	<-s.stopped
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.UpdateGetAllowedWithoutPermission()
	return false, nil
}

func (s *scheduler) UpdateGetAllowedWithoutPermission() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// And these the pebble.CompactionGrantHandle of the running compaction.

func (s *scheduler) Done()                                           { s.done <- struct{}{} }
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}

package disk

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A lateScheduler starts no compaction while the database opens, since Open would wait for it.
type lateScheduler struct {
	pebble.CompactionScheduler
	open atomic.Bool
}

// newLateScheduler wraps the only scheduler that Pebble exports. It lacks just the default one's
// timer, so a compaction that was held back starts with the next save.
func newLateScheduler() *lateScheduler {
	return &lateScheduler{CompactionScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()}
}

func (s *lateScheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if !s.open.Load() {
		return false, nil
	}
	return s.CompactionScheduler.TrySchedule()
}

func (s *lateScheduler) UpdateGetAllowedWithoutPermission() {
	if s.open.Load() {
		s.CompactionScheduler.UpdateGetAllowedWithoutPermission()
	}
}

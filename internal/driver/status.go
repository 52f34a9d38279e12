package driver

import (
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// Status is a recent view of one instance.
type Status struct {
	// Counts are of committed work since the process started, by operator.
	Counts                 map[*graph.Node]flow.Counts
	Commits, FailedCommits int64

	// Joined says that the instance is a member of the group.
	Joined                      bool
	Running, Restoring, Standby int
	// Lag is the offsets left to read in public topics, and RestoreLag those in the
	// changelogs of owned tasks.
	Lag, RestoreLag int64
	Holdups         []task.Holdup
	// Loading names the global tables that are not current.
	Loading []string
	// MemoryBytes is the state in memory.
	MemoryBytes int
}

// Ready reports whether the instance has joined, and waits for no state.
func (s Status) Ready() bool { return s.Joined && s.Restoring == 0 && len(s.Loading) == 0 }

// Total adds up the counts of all operators.
func (s Status) Total() flow.Counts {
	var total flow.Counts
	for _, counts := range s.Counts {
		total.Add(counts)
	}
	return total
}

// A monitor hands the loop's status to other goroutines.
type monitor struct {
	mu     sync.Mutex
	status Status
}

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *monitor) read() (status Status) {
	m.update(func(s *Status) {
		status = *s
		status.Counts = maps.Clone(s.Counts)
	})
	return status
}

func (m *monitor) committed(commit task.Commit) {
	m.update(func(s *Status) {
		if len(commit.Offsets) > 0 {
			s.Commits++
		}
		for node, counts := range commit.Counts {
			counts.Add(s.Counts[node])
			s.Counts[node] = counts
		}
	})
}

func (m *monitor) commitFailed() { m.update(func(s *Status) { s.FailedCommits++ }) }

func (l *loop) publishStatus() {
	holdups := l.host.Holdups()
	l.monitor.update(func(status *Status) {
		*status = Status{Counts: status.Counts, Commits: status.Commits, FailedCommits: status.FailedCommits, Joined: l.membership != nil, Holdups: holdups, MemoryBytes: l.memoryBytes}
		for _, g := range l.globals {
			if !g.Current {
				status.Loading = append(status.Loading, g.name)
			}
		}
		for _, s := range l.slots {
			switch {
			case s.Started():
				status.Running++
				for in := range s.inputs {
					if !in.IsShuffle() {
						status.Lag += in.Lag()
					}
				}
			case s.owned:
				status.Restoring++
				for _, f := range s.changelogs {
					status.RestoreLag += max(f.end-f.next, 0)
				}
			default:
				status.Standby++
			}
		}
	})
}

// reportRestores logs every few seconds while tasks wait for state, and once when that is over.
func (l *loop) reportRestores() {
	const interval = 3 * time.Second
	status := &l.monitor.status // the loop is its only writer
	switch waiting := status.Restoring > 0 || len(status.Loading) > 0; {
	case waiting && l.restoreReportAt.IsZero():
		l.restoreReportAt = time.Now()
	case waiting && due(&l.restoreReportAt, interval):
		l.log.Info("restoring", zap.Int("tasks", status.Restoring), zap.Int64("records_left", status.RestoreLag), zap.Strings("global_tables", status.Loading))
	case !waiting && !l.restoreReportAt.IsZero():
		l.restoreReportAt = time.Time{}
		l.log.Info("running", zap.Int("tasks", status.Running))
	}
}

// report logs what an operator would otherwise have to ask for.
func (l *loop) report() {
	status := l.monitor.read()
	total := status.Total()
	l.log.Info("progress", zap.Int("tasks", status.Running), zap.Int("restoring", status.Restoring),
		zap.Int64("restore_lag", status.RestoreLag), zap.Int64("lag", status.Lag),
		zap.Int64("read", total[flow.Read]), zap.Int64("written", total[flow.Written]),
		zap.Int64("late", total[flow.Late]), zap.Int64("dead_letters", total[flow.DeadLettered]))
	for _, holdup := range status.Holdups {
		watermark := "none yet"
		if holdup.Watermark != flow.NoTime {
			watermark = time.UnixMilli(holdup.Watermark).UTC().Format(time.RFC3339Nano)
		}
		l.log.Info("event time", zap.String("operator", holdup.Operator), zap.String("watermark", watermark), zap.String("waits_for", holdup.By))
	}
}

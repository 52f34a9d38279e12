package driver

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// Status is a recent view of one instance.
type Status struct {
	History

	// At is when the loop last reported, and zero while there is no loop.
	At time.Time
	// MissingInput is a topic that the instance is waiting for.
	MissingInput string
	// Joined says that the instance is a member of the group, which has Members.
	Joined  bool
	Members int
	// CommitBegan is zero unless a commit is in flight.
	CommitBegan time.Time

	Running, Restoring, Standby int
	Tasks                       []TaskStatus
	// Lag is the offsets left to read in public topics, and RestoreLag those in the
	// changelogs of owned tasks.
	Lag, RestoreLag int64
	Holdups         []task.Holdup
	Operators       map[*graph.Node]task.OperatorStatus
	// Loading names the global tables that are not current.
	Loading []string
	// MemoryBytes is the state in memory, and DiskBytes that on disk.
	MemoryBytes int
	DiskBytes   int64

	env       *task.Env
	directory *directory
}

// History is what an instance has done since the process started.
type History struct {
	// Counts are of committed work, by operator.
	Counts                 map[*graph.Node]flow.Counts
	Calls                  map[*graph.Node]flow.CallCounts
	Commits, FailedCommits int64
	CommitTime             time.Duration
	// Restores counts the tasks that have started, and RestoreTime is how long they waited.
	Restores    int64
	RestoreTime time.Duration
	// Late and DeadLetters are the latest, newest first.
	Late, DeadLetters []Sample
}

// A TaskState says what a task is doing here.
type TaskState string

// The states of a task.
const (
	Running   TaskState = "running"
	Restoring TaskState = "restoring"
	Standby   TaskState = "standby"
)

// A TaskStatus describes one task.
type TaskStatus struct {
	ID    task.ID
	State TaskState
	// Inputs are those of a running task.
	Inputs []task.InputStatus
	// Restored and RestoreLag are the changelog offsets before and after the place that any
	// other task has reached.
	Restored, RestoreLag int64
	MemoryBytes          int
}

// Ready reports whether the instance has joined, and waits for no state.
func (s Status) Ready() bool { return s.Joined && s.Restoring == 0 && len(s.Loading) == 0 }

// Total adds up the counts of all operators. A record counts as filtered only if no branch kept it.
func (s Status) Total() flow.Counts {
	var total flow.Counts
	for _, counts := range s.Counts {
		total.Add(counts)
	}
	total[flow.Filtered] -= total[flow.Spared]
	return total
}

// A monitor hands the loop's status to other goroutines, and lets them find the loop.
type monitor struct {
	loop atomic.Pointer[loop]

	mu     sync.Mutex
	status Status
}

func newHistory() History {
	return History{Counts: map[*graph.Node]flow.Counts{}, Calls: map[*graph.Node]flow.CallCounts{}}
}

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *monitor) read() (status Status) {
	m.update(func(s *Status) {
		status = *s
		status.Counts, status.Calls = maps.Clone(s.Counts), maps.Clone(s.Calls)
	})
	return status
}

func (m *monitor) attach(l *loop) (detach func()) {
	m.loop.Store(l)
	return func() {
		m.loop.Store(nil)
		m.update(func(s *Status) { s.At, s.Joined, s.directory = time.Time{}, false, nil })
	}
}

func (m *monitor) commitFailed() { m.update(func(s *Status) { s.FailedCommits++ }) }

func (m *monitor) awaitInput(topic string) { m.update(func(s *Status) { s.MissingInput = topic }) }

func (m *monitor) restored(took time.Duration) {
	m.update(func(s *Status) { s.Restores, s.RestoreTime = s.Restores+1, s.RestoreTime+took })
}

// An inspector is the loop's side of status and queries.
type inspector struct {
	queries     []*pendingQuery
	unconfirmed unconfirmed

	diskBytes int64
	diskAt    time.Time
}

func (l *loop) publishStatus() {
	if due(&l.diskAt, time.Second) {
		l.diskBytes = l.disk.Size()
	}
	next := Status{
		At: time.Now(), Joined: l.membership != nil, Holdups: l.host.Holdups(), Operators: l.host.TakeStatus(),
		MemoryBytes: l.memoryBytes, DiskBytes: l.diskBytes, env: l.env, directory: l.assignment.Directory,
	}
	if next.directory != nil {
		next.Members = len(next.directory.URLs)
	}
	if l.inFlight.Offsets != nil {
		next.CommitBegan = l.beganAt
	}
	for _, g := range l.globals {
		if !g.Current {
			next.Loading = append(next.Loading, g.name)
		}
	}
	for _, s := range l.slots {
		next.add(s.status())
	}
	slices.SortFunc(next.Tasks, func(a, b TaskStatus) int {
		return cmp.Or(a.ID.Stage-b.ID.Stage, int(a.ID.Partition-b.ID.Partition))
	})
	l.monitor.update(func(status *Status) {
		next.History = status.History
		for node, op := range next.Operators {
			if op.Calls != (flow.CallCounts{}) {
				op.Calls.Add(next.Calls[node])
				next.Calls[node] = op.Calls
			}
		}
		*status = next
	})
}

func (s *slot) status() TaskStatus {
	status := TaskStatus{ID: s.ID, State: Standby}
	if s.Started() {
		status.State, status.Inputs = Running, s.InputStatus()
	} else if s.owned {
		status.State = Restoring
	}
	for _, f := range s.changelogs {
		if status.MemoryBytes += f.log.MemoryBytes(); !s.Started() {
			status.Restored += f.next
			status.RestoreLag += max(f.end-f.next, 0)
		}
	}
	return status
}

func (s *Status) add(t TaskStatus) {
	s.Tasks = append(s.Tasks, t)
	switch t.State {
	case Running:
		s.Running++
	case Restoring:
		s.Restoring++
		s.RestoreLag += t.RestoreLag
	case Standby:
		s.Standby++
	}
	for _, in := range t.Inputs {
		if !in.Shuffle {
			s.Lag += in.Lag
		}
	}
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

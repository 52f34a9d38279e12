package task

import (
	"slices"

	"github.com/millrace-go/millrace/internal/flow"
)

// In a replay, inputs are read in step by event time. Windows then close soon after they open, so
// their rows seldom live to see a commit, and are never logged. None of this changes a result.

const (
	// The sources together write about this much in a round.
	alignedRoundBytes = 512 << 10
	// No task waits longer than this, in milliseconds, for one that is behind it.
	maxAlignmentWait = 250
	// A receiver waits for its slower input only with this much queued on another.
	leastAlignedBytes = 64 << 10
	maxLead           = 1 << 40
)

// An aligner lets sources run only a lead ahead of the slowest one that has a backlog.
type aligner struct {
	lead int64 // in event time
}

// limit sets how far each source may go in this round. A source whose records have not been
// fetched yet is waited for only if patient.
func (a *aligner) limit(tasks []*Task, now int64, patient bool) {
	slowest := flow.Never
	for _, t := range tasks {
		if t.aligned && (t.hasWork() || patient && t.behind()) {
			slowest = min(slowest, t.scope.SourceTime)
		}
	}
	for _, t := range tasks {
		t.timeLimit = flow.Never
		if t.aligned && slowest != flow.Never && (now-t.lastRead < maxAlignmentWait || !t.hasWork()) {
			t.timeLimit = slowest + a.lead
		}
	}
}

// adapt follows the density of events.
func (a *aligner) adapt(ran []*Task) {
	bytes, limited := 0, false
	for _, t := range ran {
		if t.aligned {
			bytes, limited = bytes+t.scope.Output(), limited || t.ahead()
		}
	}
	switch {
	case bytes > 2*alignedRoundBytes:
		a.lead /= int64(bytes / alignedRoundBytes)
	case bytes < alignedRoundBytes/2 && limited:
		a.lead = min(a.lead+a.lead/2+1, maxLead)
	}
}

func (t *Task) ahead() bool { return t.scope.SourceTime > t.timeLimit }

// nextTimedInput returns the input that carries time and is furthest behind in it, or nil while
// that one's records are on their way.
func (t *Task) nextTimedInput() (next *Input) {
	patient := t.scope.Now-t.lastRead < maxAlignmentWait &&
		slices.ContainsFunc(t.Inputs, func(in *Input) bool { return in.timed && in.queued > leastAlignedBytes })
	for _, in := range t.Inputs {
		candidate := in.timed && (in.hasRecords() || patient && in.Lag() > 0)
		if candidate && (next == nil || in.readers[0].progress.Watermark < next.readers[0].progress.Watermark) {
			next = in
		}
	}
	if next == nil || !next.hasRecords() {
		return nil
	}
	return next
}

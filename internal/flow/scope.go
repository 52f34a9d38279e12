// Package flow is what the operators of one task share while they run: the undo
// journal, failure handling, the outbox and the progress of event time. It knows
// nothing of their types, which package topology adds, nor of their order, which
// package task keeps.
package flow

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
)

// Settings are the same for every task of an instance.
type Settings struct {
	// IdleTimeout is in milliseconds.
	IdleTimeout int64
	// Topic returns the cluster's name for a declared topic.
	Topic func(declared string) string
	// Destinations has each topic, by the cluster's name for it.
	Destinations map[string]*Destination
	// DeadLetters takes the records that fail.
	DeadLetters *Destination
	// SourceTopics names the topic behind each SourceID.
	SourceTopics map[SourceID]string
	// Globals are by name.
	Globals map[string]*Global
	// Incarnation changes when the service is reset.
	Incarnation string
}

// A Scope is one task, as its operators see it.
type Scope struct {
	*Settings
	Partition int32
	// SharedInput says that several sources of this task read one topic.
	SharedInput bool

	// Now is the wall clock, in epoch milliseconds.
	Now int64
	// Observed is the wall-clock time up to which the task has seen its inputs.
	// Timeouts run on it, so that a stall or an outage never looks like silence.
	Observed int64

	// SourceTime is the greatest watermark that the task has assigned.
	SourceTime int64

	Journal changelog.Journal
	Outbox  Outbox
	// Calls are the asynchronous calls that operators want started.
	Calls []Call
	// Message is the input record in hand, in a source stage.
	Message *kgo.Record
	// Replay is set while Message is a dead letter that is being replayed.
	Replay *Replay
	// Row is the repartitioned row in hand, and RowTopic where it came from.
	Row      []byte
	RowTopic string
	// Decoded points to the record that Row gave; package topology casts it.
	Decoded any
	// Dropped counts filtered records less spared ones. Only its growth during a call has meaning.
	Dropped int
	// Running is the operator that a panic is blamed on.
	Running *Operator
	// Fatal, once set, stops the service without a commit.
	Fatal error
	// Stalled says that the input in hand met an outage, was undone, and must be read again.
	Stalled bool
	// Consumers holds the typed handlers of each port; package topology casts them.
	Consumers map[int][]any

	attempts attempts
	budget   budget
	placed   kgo.Record // scratch space for the partitioner
}

// A Call runs outside the task. The function it returns runs in the task again.
type Call func(context.Context) (reply func())

type budget struct {
	steps   int
	expired atomic.Bool
	bytes   int // of output
}

const maxBytesPerTurn = 2 << 20

// Grant starts a turn of at most steps units of work.
func (s *Scope) Grant(steps int) {
	s.budget.steps, s.budget.bytes = steps, maxBytesPerTurn
	s.budget.expired.Store(false)
}

// Output returns the bytes that the turn has written.
func (s *Scope) Output() int { return maxBytesPerTurn - s.budget.bytes }

// Expire ends the turn early. It may be called from any goroutine.
func (s *Scope) Expire() { s.budget.expired.Store(true) }

// Step takes one unit of work from the turn, and reports whether there was one.
func (s *Scope) Step() bool {
	s.budget.steps--
	return s.budget.steps >= 0 && !s.budget.expired.Load() && s.budget.bytes > 0 && s.Fatal == nil
}

package flow

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
)

// An Operator is one node of the graph in one task. Opening the node sets the hooks
// that it needs.
type Operator struct {
	Scope *Scope
	Name  string
	// Log is the state of a stateful operator.
	Log *changelog.Log
	// Shuffle takes the rows of a shuffle's sending end.
	Shuffle *Shuffle

	// Start runs once state is restored, before any other hook of any operator.
	Start func()
	// Consume handles a record of a source's topic.
	Consume func(*kgo.Record)
	// Identify names the rows of a source's record, if its records are versions of rows.
	Identify func(key, value []byte, found func(id []byte))
	// Receive handles a row at a shuffle's receiving end.
	Receive func(row []byte)
	// Advance does the work that time or replies have made due, and turns the
	// progress of the operator's inputs into that of its outputs.
	Advance func(Progress) Progress
	// Flush emits what the operator holds outside its Log. It runs before a commit.
	Flush func()
	// Checkpoint is a few bytes of state that commit with the task's offsets.
	Checkpoint Checkpoint

	// Yielded says that Advance ran out of budget. No input is read until it is done.
	Yielded bool
	// Full says that the operator wants no more input for now.
	Full bool
	// Streak counts the records in a row that entered here and failed.
	Streak int
	// LastFailure says why the last of them did.
	LastFailure string
	// Warning is trouble that the operator is waiting out, until it has been logged.
	Warning error
	// Calls says how its calls to other systems are going.
	Calls CallLog
	// Counts are since the last commit.
	Counts Counts
}

// A Checkpoint saves and loads state that is too small for a changelog of its own.
type Checkpoint interface {
	Save(dst []byte) []byte
	Load(data []byte) error
}

// A Count is a way in which a record is accounted for.
type Count int

// The counts that an operator keeps.
const (
	Read Count = iota
	Written
	Filtered
	Skipped
	Late
	DeadLettered
	Received // from a shuffle
	// Spared takes back a Filtered from the service's total: another branch kept the record, or counted it too.
	Spared
	numCounts
)

// Counts is indexed by Count.
type Counts [numCounts]int64

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	for i, n := range other {
		c[i] += n
	}
}

// Count counts one record, unless the record in hand goes on to fail.
func (o *Operator) Count(count Count) {
	o.Counts[count]++
	o.Scope.Dropped += drops[count]
	o.Scope.Journal.Record(o, uint64(count))
}

// Undo takes back one count.
func (o *Operator) Undo(count uint64) {
	o.Counts[count]--
	o.Scope.Dropped -= drops[count]
}

var drops = [numCounts]int{Filtered: 1, Spared: -1}

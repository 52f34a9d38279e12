package topology

import (
	"context"
	"errors"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Sink writes committed records to another system; see processors.WriteTo.
type Sink[K, V any] interface {
	// Write stores a batch, and returns by offset the records that the system refuses for good.
	// They become dead letters. An error is taken for an outage, and the call is repeated until
	// it succeeds, unless the error is wrapped by [Stop].
	//
	// Partitions are written at once, each in order. After a crash, or from an instance that has
	// lost its partition unawares, records come again, cut into other batches. To be exactly
	// once, store the last offset atomically with the records, and pass over those up to it,
	// but return their refusals again.
	Write(ctx context.Context, batch Batch[K, V]) (refused map[int64]error, err error)
}

// A Replacer is a [Sink] that says whether a record replaces the earlier ones of its key. If so,
// a dead letter is not replayed once a later record has had its key.
type Replacer interface {
	Replaces() bool
}

// A Batch is records of one partition, in order. It is never empty.
type Batch[K, V any] struct {
	Feed
	// Records have their offset in Origin, and their Kafka timestamp in Time.
	Records []Record[K, V]
}

// A Feed is one partition as one sink reads it. Offsets compare only within a feed. Replayed dead
// letters are a feed of their own: its Topic ends in "/replayed", and its offsets count them.
type Feed struct {
	// Incarnation is [Context.Incarnation].
	Incarnation string
	// Sink is the operator's name, and Topic the topic's name on the cluster.
	Sink, Topic string
	Partition   int32
}

// A Scanner reads a table of another system page by page; see processors.Scan. It is given ""
// for the first page, and then the Next of the one before, perhaps in a later run. Errors are
// treated as those of a [Sink].
type Scanner[V any] = func(ctx context.Context, cursor string) (Page[V], error)

// A Page is one part of a scan.
type Page[V any] struct {
	Rows []V
	// Unreadable rows become dead letters.
	Unreadable []UnreadableRow
	// Next is the cursor of the following page, or "" if this is the last.
	Next string
}

// An UnreadableRow is a row that does not fit its Go type.
type UnreadableRow struct {
	Key, Value []byte
	Cause      error
}

// TopicName returns the cluster's name for a declared topic.
func (c *Context) TopicName(declared string) string { return c.op.Scope.Topic(declared) }

// PartitionsOf returns how many partitions a declared topic has. Tasks start again when that changes.
func (c *Context) PartitionsOf(declared string) int {
	return int(c.op.Scope.Destinations[c.TopicName(declared)].Partitions)
}

// DeadLetter sends a record that is not in hand to the dead-letter topic, byte for byte. It can
// be replayed if it has an origin and the operator reads one source. Only that source gets it again.
func (c *Context) DeadLetter(r *Record[[]byte, []byte], cause error) {
	c.attempt(func() error { return cause }, func() flow.Subject {
		subject := flow.Subject{Key: r.Key, Value: r.Value, Headers: r.Headers, Origin: c.OriginText(r.Origin)}
		if subject.Replay = flow.ReplayTo + c.op.Name; r.Origin == (Origin{}) || graph.SourceOf(c.node) == nil {
			subject.Replay = flow.ReplayNever
		}
		return subject
	})
}

// CountWritten accounts for a record that another system has taken. It ends a run of dead letters.
func (c *Context) CountWritten() {
	c.op.Count(flow.Written)
	c.op.Streak = 0
}

// Stops reports whether err was wrapped by [Stop].
func Stops(err error) bool {
	_, stops := errors.AsType[flow.StopError](err)
	return stops
}

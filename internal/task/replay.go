package task

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Reread is the input between some dead letters and the task's position. The task reads nothing
// else until the driver has given all of it to Witness, so no later change can slip in between.
type Reread struct {
	Partition
	From, To int64
}

// A replayBatch is the dead letters that one Reread vouches for.
type replayBatch struct {
	input *Input
	// end is the offset in the replay topic after the last of them.
	end int64
	// own has the original offsets of those that are whole records. Such a record supersedes
	// another only once it has been replayed.
	own map[int64]bool
	// latest has the last change to each of their rows.
	latest map[rowID]rowChange
	// blind says that some of the input is gone, so that nothing can be vouched for.
	blind bool
}

type rowChange struct {
	offset int64
	value  []byte
}

type rowID struct {
	by *flow.Operator
	id string
}

func (t *Task) addReplayInputs() {
	for _, in := range t.Inputs {
		if in.Exists && in.readers[0].node.Reads != nil {
			in.replays = &Input{
				Topic: graph.ReplayTopic(t.env.Plan.App, in.Topic), Exists: true, Offset: Unknown, StopAt: Unknown,
				task: t, end: Unknown, endAtStart: Unknown, replayed: in,
			}
			t.Inputs = append(t.Inputs, in.replays)
		}
	}
}

// identify names a record's rows to the operators directly behind the input's sources.
func (in *Input) identify(record *kgo.Record, found func(rowID)) {
	for _, op := range in.task.operators {
		if op.Identify != nil && (op.input == in || len(op.upstream) == 1 && op.upstream[0].input == in) {
			op.Protect(func() {
				op.Identify(record.Key, record.Value, func(id []byte) { found(rowID{&op.Operator, string(id)}) })
			})
		}
	}
}

// original returns a replayed record as it first came.
func (in *Input) original(record *kgo.Record) *kgo.Record {
	original := *record
	original.Topic, original.Offset = in.replayed.Topic, 0
	if _, _, offset, err := flow.ParseOrigin(flow.Header(record, "origin")); err == nil {
		original.Offset = offset
	}
	original.Headers = slices.DeleteFunc(slices.Clone(record.Headers), func(h kgo.RecordHeader) bool { return flow.IsDeadLetterHeader(h.Key) })
	return &original
}

// watch starts a batch, and asks for the input after it if any operator can tell rows apart.
func (in *Input) watch(records []*kgo.Record) {
	t, source := in.task, in.replayed
	records = slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return in.StopAt != Unknown && r.Offset >= in.StopAt })
	batch := &replayBatch{input: in, end: records[len(records)-1].Offset + 1, own: map[int64]bool{}, latest: map[rowID]rowChange{}}
	from := source.Offset
	for _, record := range records {
		original := in.original(record)
		batch.own[original.Offset], from = flow.Header(record, flow.OnlyHeader) == "", min(from, original.Offset+1)
		source.identify(original, func(row rowID) { batch.latest[row] = rowChange{offset: Unknown} })
	}
	if t.replaying = batch; len(batch.latest) > 0 && from < source.Offset {
		t.Reread = &Reread{Partition{source.Topic, t.ID.Partition}, from, source.Offset}
	}
}

// Witness takes the next records of Reread, and clears it once next has reached its end. A next of
// Unknown says that the input no longer has them.
func (t *Task) Witness(records []*kgo.Record, next int64) {
	batch := t.replaying
	for _, record := range records {
		if record.Offset < t.Reread.To && !batch.own[record.Offset] {
			batch.witness(record)
		}
	}
	if batch.blind = next == Unknown; batch.blind || next >= t.Reread.To {
		t.Reread = nil
	}
}

func (b *replayBatch) witness(record *kgo.Record) {
	var value []byte // one copy for all its rows, since a fetch's bytes would keep the whole batch
	b.input.replayed.identify(record, func(row rowID) {
		if last, watched := b.latest[row]; watched && last.offset < record.Offset {
			if value == nil {
				value = slices.Clone(record.Value)
			}
			b.latest[row] = rowChange{record.Offset, value}
		}
	})
}

var errBlindReplay = errors.New("it was not replayed: the input after it has been deleted, so it might override a later change")

// replay handles the first of records, and reports whether it is done with.
func (in *Input) replay(records []*kgo.Record) bool {
	t, record := in.task, records[0]
	if t.replaying == nil {
		if in.watch(records); t.Reread != nil {
			return false
		}
	}
	batch, source, original := t.replaying, in.replayed, in.original(record)
	first, replay := source.readers[0], new(flow.Replay)
	if only := flow.Header(record, flow.OnlyHeader); only != "" {
		replay.Only = []byte(only)
	}
	replay.LaterChange = func(by *flow.Operator, id []byte) ([]byte, bool) {
		last, watched := batch.latest[rowID{by, string(id)}]
		return last.value, watched && last.offset > original.Offset
	}
	// Letters that fail again say nothing about the settings, and must not stop the service.
	streak := first.Streak
	t.scope.Replay, t.scope.Message = replay, original
	switch how := flow.Header(record, "replay"); {
	case batch.blind:
		in.attempt(how, func() error { return errBlindReplay })
	case how == "" || how == flow.ReplayRow:
		source.consume(original, source.readers)
	case strings.HasPrefix(how, flow.ReplayTo):
		replay.To = strings.TrimPrefix(how, flow.ReplayTo)
		if readers := source.feeding(replay.To); readers != nil {
			source.consume(original, readers)
		} else {
			in.attempt(how, func() error { return fmt.Errorf("it was not replayed: %q no longer reads this topic", replay.To) })
		}
	default:
		in.attempt(how, func() error { return in.resend(how, original) })
	}
	t.scope.Replay, t.scope.Message, first.Streak = nil, nil, streak
	if t.stalled() {
		return false
	}
	if batch.witness(original); record.Offset+1 == batch.end {
		t.replaying = nil
	}
	return true
}

// feeding returns the one of the input's readers that feeds the named operator, or none.
func (in *Input) feeding(name string) []*operator {
	for _, op := range in.task.operators {
		if source := graph.SourceOf(op.node); op.Name == name && source != nil && source != op.node && in.task.operatorOf(source).input == in {
			return []*operator{in.task.operatorOf(source)}
		}
	}
	return nil
}

func (in *Input) attempt(how string, work func() error) {
	first := in.replayed.readers[0]
	first.Attempt(func() {
		if err := work(); err != nil {
			first.Fail(err)
		}
	}, func() flow.Subject {
		subject := first.Scope.Original()
		subject.Replay = how
		return subject
	})
}

// resend writes a row that failed behind a shuffle to that shuffle again. A row that came straight
// from this stage is a version of one of the original's, and yields to a later change to any of them.
func (in *Input) resend(how string, original *kgo.Record) error {
	t := in.task
	topic, row, ok := flow.ParseRepartitioned(how)
	if !ok || t.env.Partitions[topic] == 0 {
		return fmt.Errorf("it was not replayed: the topology no longer has the repartition %q", topic)
	}
	superseded := false
	if slices.ContainsFunc(t.operators, func(op *operator) bool { return op.node.Sends && t.env.Plan.Repartition(op.node) == topic }) {
		in.replayed.identify(original, func(row rowID) {
			_, changed := t.scope.Replay.LaterChange(row.by, []byte(row.id))
			superseded = superseded || changed
		})
	}
	if superseded {
		in.replayed.readers[0].Count(flow.Filtered)
		return nil
	}
	shuffle, fields := flow.NewShuffle(t.scope, topic), flow.Reader{Data: row}
	err := shuffle.Add(fields.Bytes(), row)
	shuffle.Seal()
	return err
}

package task

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// Unknown is an offset that has not been learned yet.
const Unknown = -1

// An Input is one partition that a task reads.
type Input struct {
	Topic string
	// Exists is false when the topic has fewer partitions than the stage has tasks.
	Exists bool
	// Offset is the next one to process: Unknown, until it is restored or set.
	Offset int64
	// StopAt is where a drain ends, or Unknown.
	StopAt int64

	task    *Task
	readers []*operator
	timed   bool
	queue   []Batch
	queued  int
	// rowsDone counts the rows at Offset that were handled before the turn ended.
	rowsDone uint64

	end, stable, endAtStart int64
	observed                int64

	// replays is set on a source's input, and replayed on the input that brings its dead letters back.
	replays, replayed *Input

	history *readHistory // of a topic that the topology writes and reads back

	// At a shuffle's receiving end: the last word of each task upstream.
	upstream []flow.Announcement
	feeds    []flow.Progress
	merger   flow.Merger
}

func (t *Task) newInput(declared graph.Input) *Input {
	in := &Input{
		Topic: declared.Topic, Exists: t.ID.Partition < t.env.Partitions[declared.Topic],
		Offset: Unknown, StopAt: Unknown, task: t, end: Unknown, endAtStart: Unknown,
		merger: flow.Merger{SameTopic: true},
	}
	for _, node := range declared.Readers {
		reader := t.operatorOf(node)
		reader.input, in.readers = in, append(in.readers, reader)
		in.timed = in.timed || node.NeedsTime
	}
	if reads := declared.Readers[0].Reads; reads != nil && !reads.Compacted && len(t.env.Plan.Writers(reads.Name)) > 0 {
		in.history = &readHistory{input: in}
	}
	if sender := declared.Readers[0].Sender; sender != nil {
		in.timed = in.timed && sender.Timed
		in.expect(t.env.Tasks(t.env.Plan.StageOf(sender)))
	}
	return in
}

// expect counts tasks as holding time back from the start, before they have spoken.
func (in *Input) expect(tasks int32) {
	for task := int32(len(in.upstream)); task < tasks; task++ {
		in.upstream = append(in.upstream, flow.Announcement{Task: task, Progress: flow.Unheard})
	}
}

// IsShuffle reports whether the topic is a repartition topic.
func (in *Input) IsShuffle() bool { return in.upstream != nil }

// Push queues a batch.
func (in *Input) Push(batch Batch) {
	if in.endAtStart == Unknown {
		in.endAtStart = batch.End
	}
	in.end, in.stable, in.queued = batch.End, batch.Stable, in.queued+batch.Bytes
	if last := len(in.queue) - 1; last >= 0 && len(batch.Records) == 0 {
		in.queue[last].Next, in.queue[last].AsOf = batch.Next, batch.AsOf
		return
	}
	if in.replayed != nil { // one reread vouches for all the dead letters that are in hand
		all, err := batch.All()
		batch.Records, batch.More = all, nil
		in.failOn(err)
	}
	in.queue = append(in.queue, batch)
}

// Queued returns the bytes that were pushed but are not processed yet.
func (in *Input) Queued() int { return in.queued }

// Stopped reports whether a drain has read all it will from this partition.
func (in *Input) Stopped() bool { return in.StopAt != Unknown && in.Offset >= in.StopAt }

// Lag returns the offsets left to read, as of the last fetch.
func (in *Input) Lag() int64 {
	if in.StopAt != Unknown {
		return max(in.StopAt-in.Offset, 0)
	}
	return max(in.end-in.Offset, 0)
}

func (in *Input) caughtUp() bool { return !in.Exists || in.end != Unknown && in.Offset >= in.end }

// hasBacklog reports whether the next fetch will bring records at once.
func (in *Input) hasBacklog() bool { return !in.Stopped() && in.Offset < in.stable }

// readable keeps the other inputs still while a batch of dead letters is replayed.
func (in *Input) readable() bool {
	t := in.task
	return len(in.queue) > 0 && !in.Stopped() && t.Reread == nil && (t.replaying == nil || t.replaying.input == in)
}

func (in *Input) hasRecords() bool {
	return in.readable() && (len(in.queue) > 1 || len(in.queue[0].Records) > 0)
}

// read processes the first batch. It stops early when the turn ends, and after an
// announcement, so that time advances before the rows that follow it.
func (in *Input) read() {
	batch, t := &in.queue[0], in.task
	for len(batch.Records) > 0 {
		record := batch.Records[0]
		if in.StopAt != Unknown && record.Offset >= in.StopAt {
			in.Offset = in.StopAt
			return
		}
		if t.full() || t.ahead() || !t.scope.Step() {
			t.interrupted = true
			return
		}
		t.changed, t.lastRead = true, t.scope.Now
		var done, announced bool
		switch {
		case in.IsShuffle():
			in.Offset, in.observed = record.Offset, record.Timestamp.UnixMilli()
			done, announced = in.receive(record)
		case in.replayed != nil:
			done = in.replay(batch.Records)
		default:
			in.consume(record, in.readers)
			done = !t.stalled()
		}
		if !done {
			t.interrupted = true
			return
		}
		if in.Offset, batch.Records = record.Offset+1, batch.Records[1:]; len(batch.Records) == 0 {
			in.failOn(batch.refill())
		}
		if announced || t.scope.Fatal != nil {
			return
		}
	}
	in.Offset = max(in.Offset, batch.Next)
	if in.caughtUp() {
		in.observed = batch.AsOf
	}
	in.queued -= batch.Bytes
	in.queue[0] = Batch{}
	in.queue = in.queue[1:]
}

func (in *Input) failOn(unreadable error) {
	in.task.scope.Fatal = cmp.Or(in.task.scope.Fatal, unreadable)
}

// consume gives a record to sources of the topic in one attempt, so that a bad
// record makes one dead letter.
func (in *Input) consume(record *kgo.Record, readers []*operator) {
	scope, first := in.task.scope, in.readers[0]
	if first.node.Standalone {
		return // nothing writes a placeholder
	}
	scope.Message = record
	first.Attempt(func() {
		if size := flow.RecordSize(record); size > flow.MaxInputBytes {
			first.Fail(fmt.Errorf("the record takes %d bytes, and the limit for input is %d; split it", size, flow.MaxInputBytes))
			return
		}
		for _, reader := range readers {
			scope.Running = &reader.Operator
			reader.Consume(record)
		}
	}, scope.Original)
	if scope.Message = nil; !scope.Stalled {
		first.Counts[flow.Read]++
	}
	if scope.Replay == nil {
		in.task.checkStreak(first)
	}
}

func (in *Input) receive(record *kgo.Record) (done, announced bool) {
	receiver, scope := in.readers[0], in.task.scope
	kind, body, err := flow.SplitShuffleRecord(record.Value)
	fields := flow.Reader{Data: body, Err: err}
	if kind == flow.KindProgress {
		in.hear(&fields)
	}
	for row, first := uint64(0), in.rowsDone; fields.More(); row++ {
		data := fields.Bytes()
		if row < first || fields.Err != nil {
			continue
		}
		if row > first && (in.task.full() || !in.task.scope.Step()) {
			in.rowsDone = row
			return false, false
		}
		scope.Row, scope.RowTopic = data, in.Topic
		receiver.Receive(data)
		if scope.Row = nil; in.task.stalled() {
			in.rowsDone = row
			return false, false
		}
		receiver.Counts[flow.Received]++
		in.task.checkStreak(receiver)
	}
	if fields.Err != nil {
		receiver.Fail(fmt.Errorf("%s: %w", flow.OriginText(record.Topic, record.Partition, record.Offset), fields.Err))
	}
	in.rowsDone = 0
	return true, kind == flow.KindProgress
}

func (in *Input) hear(announcements *flow.Reader) {
	for announcements.More() {
		a := flow.ReadAnnouncement(announcements)
		if announcements.Err != nil {
			return
		}
		in.expect(a.Task + 1)
		// A task that is restoring announces that it is active, but knows no time yet.
		a.Watermark = max(a.Watermark, in.upstream[a.Task].Watermark)
		in.upstream[a.Task] = a
	}
}

// progress is what the input's readers are told.
func (in *Input) progress() flow.Progress {
	drain, p := in.task.env.Drain, flow.Unheard
	switch {
	case in.Exists && in.IsShuffle():
		return in.mergeUpstream()
	case drain != 0 && (!in.Exists || in.Stopped() && (in.replays == nil || in.replays.Stopped())):
		p.State = flow.Finished
	case drain == 0 && in.caughtUp():
		p.State = flow.Idle
	default:
		p.Backlog = in.Offset < in.endAtStart
	}
	return p
}

func (in *Input) mergeUpstream() flow.Progress {
	drain := in.task.env.Drain
	in.feeds = in.feeds[:0]
	for _, a := range in.upstream {
		// The end of an earlier drain says nothing now, and a drain waits out no silence.
		if a.State == flow.Finished && a.Drain != drain || a.State == flow.Idle && drain != 0 {
			a.State = flow.Active
		}
		in.feeds = append(in.feeds, a.Progress)
	}
	p := in.merger.Merge(in.feeds, in.task.scope)
	if p.State == flow.Idle && !in.caughtUp() {
		p.State = flow.Active // what is unread may say otherwise
	}
	return p
}

// Save writes varint(offset) | uvarint(rows done) | { announcement }.
func (in *Input) Save(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendVarint(dst, in.Offset), in.rowsDone)
	for _, a := range in.upstream {
		if a.Progress != flow.Unheard {
			dst = a.Append(dst)
		}
	}
	return dst
}

// Load is the inverse of Save.
func (in *Input) Load(data []byte) error {
	fields := flow.Reader{Data: data}
	in.Offset, in.rowsDone = fields.Varint(), fields.Uvarint()
	if in.Offset < Unknown || fields.More() && !in.IsShuffle() {
		return flow.ErrCorrupt
	}
	in.hear(&fields)
	return fields.Err
}

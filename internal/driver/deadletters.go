package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A LetterState says whether a dead letter can still be replayed.
type LetterState string

// The states of a dead letter.
const (
	Waiting  LetterState = "waiting"
	Replayed LetterState = "replayed"
	// Outdated letters come from before a reset, after which their input was read again.
	Outdated LetterState = "outdated"
	// Unreplayable letters are results or timers, which no input can bring back.
	Unreplayable LetterState = "unreplayable"
)

// A DeadLetter is a committed record of a service's dead-letter topic.
type DeadLetter struct {
	*kgo.Record
	Origin, Operator, Cause string
	State                   LetterState

	replay    string
	truncated bool
	from      task.Partition
	offset    int64
}

// ID returns the letter's own place, as "topic:partition:offset".
func (l *DeadLetter) ID() string { return flow.OriginText(l.Topic, l.Partition, l.Offset) }

// A LetterBox is a service's dead letters, seen from outside. It must be closed.
type LetterBox struct {
	config  Config
	cluster *cluster
	env     *layout
}

// OpenLetterBox connects to the cluster of the service called name.
func OpenLetterBox(ctx context.Context, name string, config Config) (*LetterBox, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	plan, err := (&graph.Graph{Name: name}).Plan(graph.Naming{Namespace: config.Namespace})
	if err != nil {
		return nil, err
	}
	c, err := connect(ctx, &config)
	if err != nil {
		return nil, err
	}
	b := &LetterBox{config, c, &layout{Env: &task.Env{Plan: plan, Partitions: map[string]int32{}}, ids: map[string][16]byte{}}}
	if _, err = c.countPartitions(ctx, b.env); err == nil && b.env.Partitions[plan.DeadLetters()] == 0 {
		err = fmt.Errorf("there is no topic %s; check the service's name and --namespace", plan.DeadLetters())
	}
	if err == nil {
		b.env.stored, err = c.readDescription(ctx, b.env, &config)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close ends the connections.
func (b *LetterBox) Close() { b.cluster.client.Close() }

// List returns the letters, oldest first.
func (b *LetterBox) List(ctx context.Context) ([]*DeadLetter, error) {
	app, topic := b.env.Plan.App, b.env.Plan.DeadLetters()
	var letters []*DeadLetter
	var replayTopics []string
	err := b.cluster.scan(ctx, &b.config, allPartitions(topic, b.env.Partitions[topic]), func(r *kgo.Record) {
		letter := b.parse(r)
		if letters = append(letters, letter); letter.State == Waiting {
			replayTopics = append(replayTopics, graph.ReplayTopic(app, letter.from.Topic))
		}
	})
	if err != nil {
		return nil, err
	}
	described, _, err := b.cluster.describe(ctx, slices.Compact(slices.Sorted(slices.Values(replayTopics)))...)
	if err != nil {
		return nil, err
	}
	// The replay topics are themselves the record of what has been replayed.
	var partitions []task.Partition
	for name, info := range described {
		partitions = append(partitions, allPartitions(name, int32(len(info.leaders)))...)
	}
	replayed := map[string]bool{}
	err = b.cluster.scan(ctx, &b.config, partitions, func(r *kgo.Record) { replayed[flow.Header(r, flow.LetterHeader)] = true })
	for _, letter := range letters {
		if _, exists := described[graph.ReplayTopic(app, letter.from.Topic)]; letter.State == Waiting && !exists {
			letter.State = Unreplayable
		} else if replayed[letter.ID()] {
			letter.State = Replayed
		}
	}
	slices.SortStableFunc(letters, func(x, y *DeadLetter) int {
		return cmp.Or(x.Timestamp.Compare(y.Timestamp), cmp.Compare(x.from.String(), y.from.String()), cmp.Compare(x.offset, y.offset))
	})
	return letters, err
}

func (b *LetterBox) parse(r *kgo.Record) *DeadLetter {
	letter := &DeadLetter{
		Record: r, Origin: flow.Header(r, "origin"), Operator: flow.Header(r, "operator"), Cause: flow.Header(r, "cause"),
		State: Waiting, replay: flow.Header(r, "replay"), truncated: flow.Header(r, "truncated") != "",
	}
	var err error
	letter.from.Topic, letter.from.Index, letter.offset, err = flow.ParseOrigin(letter.Origin)
	atReset := b.env.stored.Topics[r.Topic]
	if atReset.ID = b.env.idOf(r.Topic); r.Offset < atReset.Start(r.Partition) {
		letter.State = Outdated
	} else if err != nil || letter.replay == flow.ReplayNever {
		letter.State = Unreplayable
	}
	return letter
}

// Replay sends the waiting letters that chosen accepts back to the service, each once, however
// often and however many at a time call it. It returns those that it sent, and an error for each
// whose original is needed but gone.
func (b *LetterBox) Replay(ctx context.Context, chosen func(*DeadLetter) bool) (sent []*DeadLetter, err error) {
	client, err := b.config.newClient(
		kgo.TransactionalID(b.env.Plan.App+"-replay"), kgo.TransactionTimeout(time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	// The new epoch settles any earlier call before the letters' states are read, and fences it.
	if _, _, err := client.ProducerID(ctx); err != nil {
		return nil, err
	}
	letters, err := b.List(ctx)
	if err != nil {
		return nil, err
	}
	letters = slices.DeleteFunc(letters, func(l *DeadLetter) bool { return l.State != Waiting || !chosen(l) })
	slices.SortStableFunc(letters, func(x, y *DeadLetter) int { return cmp.Compare(x.offset, y.offset) })
	originals, err := b.originals(ctx, letters)
	if err != nil {
		return nil, err
	}
	var records []*kgo.Record
	var gone []error
	for _, letter := range letters {
		if original := originals[letter.Origin]; original == nil && letter.needsOriginal() {
			gone = append(gone, fmt.Errorf("%s cannot be replayed: its original at %s has been deleted", letter.ID(), letter.Origin))
		} else {
			sent, records = append(sent, letter), append(records, b.replayRecord(letter, original))
		}
	}
	if err = client.BeginTransaction(); err == nil {
		err = client.ProduceSync(ctx, records...).FirstErr()
	}
	if err = errors.Join(err, client.EndTransaction(context.WithoutCancel(ctx), err == nil)); err != nil {
		return nil, fmt.Errorf("%w; run the same command again, which repeats nothing", err)
	}
	return sent, errors.Join(gone...)
}

func (l *DeadLetter) needsOriginal() bool {
	return l.replay != "" && !strings.HasPrefix(l.replay, flow.ReplayTo) || l.truncated
}

// originals reads, by origin, the input records of the letters that do not hold their own.
func (b *LetterBox) originals(ctx context.Context, letters []*DeadLetter) (map[string]*kgo.Record, error) {
	originals, spans := map[string]*kgo.Record{}, map[task.Partition]span{}
	for _, letter := range letters { // in order of offset
		if s, begun := spans[letter.from]; letter.needsOriginal() {
			if !begun {
				s.from = letter.offset
			}
			originals[letter.Origin], spans[letter.from] = nil, span{s.from, letter.offset + 1}
		}
	}
	return originals, b.cluster.scanSpans(ctx, &b.config, spans, func(r *kgo.Record) {
		origin := flow.OriginText(r.Topic, r.Partition, r.Offset)
		if _, wanted := originals[origin]; wanted {
			originals[origin] = r
		}
	})
}

func (b *LetterBox) replayRecord(letter *DeadLetter, original *kgo.Record) *kgo.Record {
	if !letter.needsOriginal() {
		original = letter.Record
	}
	headers := slices.DeleteFunc(slices.Clone(original.Headers), func(h kgo.RecordHeader) bool { return flow.IsDeadLetterHeader(h.Key) })
	headers = append(headers,
		kgo.RecordHeader{Key: "origin", Value: []byte(letter.Origin)}, kgo.RecordHeader{Key: "replay", Value: []byte(letter.replay)},
		kgo.RecordHeader{Key: flow.LetterHeader, Value: []byte(letter.ID())},
	)
	if letter.replay == flow.ReplayRow {
		headers = append(headers, kgo.RecordHeader{Key: flow.OnlyHeader, Value: letter.Value})
	}
	return &kgo.Record{
		Topic: graph.ReplayTopic(b.env.Plan.App, letter.from.Topic), Partition: letter.from.Index,
		Key: original.Key, Value: original.Value, Headers: headers,
	}
}

// tendReread fetches the input that a task must see again before it replays dead letters.
func (l *loop) tendReread(s *slot) {
	if s.Reread == nil || s.reread != nil {
		return
	}
	s.reread = l.restorer.add(s.Reread.Partition, s.Reread.From, func(batch task.Batch) error {
		records, err := batch.All()
		if err == nil {
			l.witness(s, records, batch.Next)
		}
		return err
	})
}

func (l *loop) witness(s *slot, records []*kgo.Record, next int64) {
	if s.Witness(records, next); s.Reread == nil {
		l.restorer.remove(s.reread)
		s.reread = nil
	}
}

// abandonReread reports whether c, whose offset is gone, was a task's reread.
func (l *loop) abandonReread(c *cursor) bool {
	for _, s := range l.slots {
		if s.reread == c {
			l.witness(s, nil, task.Unknown)
			return true
		}
	}
	return false
}

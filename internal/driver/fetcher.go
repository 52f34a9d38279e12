package driver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/internal/recordbatch"
	"github.com/millrace-go/millrace/internal/task"
)

const (
	fetchPartitionBytes = 512 << 10
	fetchWait           = 250 * time.Millisecond
	// A partition that is resumed waits for the fetch in flight, so that is kept short.
	fetchWaitWhilePaused = 25 * time.Millisecond
)

// A fetcher reads committed records from the leaders of a changing set of partitions.
//
// It sends its own fetch requests because kgo's consumer hides the empty answers. Only
// those show that a partition is caught up as of now, and where it ends when its last
// offsets are markers, aborted records or gaps left by compaction.
type fetcher struct {
	ctx      context.Context
	cluster  *cluster // with connections of its own, since fetches on one wait in line
	out      chan []fetched
	running  sync.WaitGroup
	maxBytes int32

	mu        sync.Mutex
	cursors   map[*cursor]bool
	brokers   map[int32]*brokerFetcher
	unlocated chan struct{}
}

// A cursor is a place in a partition. Its fields are guarded by the fetcher's lock.
type cursor struct {
	task.Partition
	// deliver runs in the loop, and never after the cursor was removed.
	deliver func(task.Batch) error
	// independent, which only the loop touches, lets deliver run beside that of other cursors.
	independent bool

	offset         int64
	paused, failed bool
	leader         int32 // or noLeader
	topicID        [16]byte
	maxBytes       int32
}

const noLeader = -1

type fetched struct {
	cursor *cursor
	batch  task.Batch
	err    error
}

// An outOfRangeError says that a partition no longer holds a cursor's offset.
type outOfRangeError struct {
	task.Partition
	offset int64
}

func (e outOfRangeError) Error() string {
	return fmt.Sprintf("%s does not hold offset %d", e.Partition, e.offset)
}

type brokerFetcher struct {
	wake      chan struct{}
	interrupt context.CancelFunc // of the fetch in flight
}

func startFetcher(ctx context.Context, config *Config) (*fetcher, error) {
	client, err := config.newClient(kgo.RequestRetries(0))
	if err != nil {
		return nil, err
	}
	f := &fetcher{
		ctx: ctx, cluster: &cluster{client: client, log: config.Logger}, out: make(chan []fetched), maxBytes: config.fetchBytes(),
		cursors: map[*cursor]bool{}, brokers: map[int32]*brokerFetcher{}, unlocated: make(chan struct{}, 1),
	}
	f.running.Go(f.locate)
	return f, nil
}

// wait returns once the fetcher has stopped, which the end of its context brings about.
func (f *fetcher) wait() {
	f.running.Wait()
	f.cluster.client.Close()
}

// add starts reading a partition. It may have one cursor at a time.
func (f *fetcher) add(p task.Partition, offset int64, deliver func(task.Batch) error) *cursor {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := &cursor{Partition: p, deliver: deliver, offset: offset, maxBytes: fetchPartitionBytes, leader: noLeader}
	f.cursors[c] = true
	nudge(f.unlocated)
	return c
}

func (f *fetcher) remove(c *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.cursors, c)
}

func (f *fetcher) has(c *cursor) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cursors[c]
}

func (f *fetcher) setPaused(c *cursor, paused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if broker := f.brokers[c.leader]; broker != nil && c.paused && !paused {
		nudge(broker.wake)
	}
	c.paused = paused
}

// skip resumes a cursor that an error has stopped, further on.
func (f *fetcher) skip(c *cursor, offset int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cursors[c] {
		c.offset, c.failed = offset, false
		nudge(f.brokers[c.leader].wake)
	}
}

func (f *fetcher) fail(c *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c.failed = true
}

// locate finds the leader of each cursor that has none.
func (f *fetcher) locate() {
	p := patience{log: f.cluster.log, what: "find the leaders of partitions"}
	for {
		select {
		case <-f.unlocated:
		case <-f.ctx.Done():
			return
		}
		if err := f.locateOnce(); err == nil {
			p.succeeded()
		} else if isLasting(err) {
			send(f.ctx, f.out, []fetched{{err: err}})
		} else if p.wait(f.ctx, err) {
			nudge(f.unlocated)
		}
	}
}

func (f *fetcher) locateOnce() error {
	var lost []*cursor
	var topics []string
	listed := map[string]bool{}
	f.mu.Lock()
	for c := range f.cursors {
		if c.leader == noLeader {
			if lost = append(lost, c); !listed[c.Topic] {
				listed[c.Topic], topics = true, append(topics, c.Topic)
			}
		}
	}
	f.mu.Unlock()
	if len(lost) == 0 {
		return nil
	}
	described, _, err := f.cluster.describe(f.ctx, topics...)
	if err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range lost {
		info := described[c.Topic]
		if int(c.Index) >= len(info.leaders) || info.leaders[c.Index] < 0 {
			err = fmt.Errorf("%s has no leader, or does not exist", c.Partition)
			continue
		}
		if c.topicID != [16]byte{} && c.topicID != info.id {
			return refusal{fmt.Errorf("topic %s was deleted and created again while it was being read; reset the service", c.Topic)}
		}
		c.leader, c.topicID = info.leaders[c.Index], info.id
		broker := f.brokers[c.leader]
		if broker == nil {
			id := c.leader
			broker = &brokerFetcher{wake: make(chan struct{}, 1), interrupt: func() {}}
			f.brokers[id] = broker
			f.running.Go(func() { f.fetchFrom(id, broker) })
		}
		broker.interrupt()
		nudge(broker.wake)
	}
	return err
}

func (f *fetcher) fetchFrom(id int32, broker *brokerFetcher) {
	p := patience{log: f.cluster.log, what: fmt.Sprintf("fetch from broker %d", id)}
	for f.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(f.ctx)
		request, cursors := f.prepare(id, broker, cancel)
		if len(cursors) == 0 {
			select {
			case <-broker.wake:
			case <-f.ctx.Done():
			}
			cancel()
			continue
		}
		asOf := time.Now().UnixMilli()
		response, err := request.RequestWith(ctx, f.cluster.client.Broker(int(id)))
		interrupted := ctx.Err() != nil
		cancel()
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		var failed []*cursor
		switch {
		case err == nil:
			var results []fetched
			results, failed, err = f.unpack(response, cursors, asOf)
			send(f.ctx, f.out, results)
		case interrupted:
			continue
		default:
			for _, c := range cursors {
				failed = append(failed, c)
			}
		}
		if err == nil {
			p.succeeded()
		} else if p.wait(f.ctx, err) {
			f.relocate(failed)
		}
	}
}

func (f *fetcher) prepare(id int32, broker *brokerFetcher, interrupt context.CancelFunc) (*kmsg.FetchRequest, map[task.Partition]*cursor) {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.SessionEpoch = 1, -1 // read_committed, and no session
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, f.maxBytes, int32(fetchWait.Milliseconds())
	cursors, position := map[task.Partition]*cursor{}, map[string]int{}

	f.mu.Lock()
	defer f.mu.Unlock()
	broker.interrupt = interrupt
	for c := range f.cursors { // in random order, so that MaxBytes starves no partition
		if c.leader != id || c.failed {
			continue
		}
		if c.paused {
			request.MaxWaitMillis = int32(fetchWaitWhilePaused.Milliseconds())
			continue
		}
		if _, listed := position[c.Topic]; !listed {
			position[c.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, TopicID: c.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.Index, c.offset, c.maxBytes
		topic := &request.Topics[position[c.Topic]]
		topic.Partitions = append(topic.Partitions, p)
		cursors[c.Partition] = c
	}
	return request, cursors
}

// unpack may read and move a cursor's offset unlocked: only its leader's goroutine does.
func (f *fetcher) unpack(response *kmsg.FetchResponse, cursors map[task.Partition]*cursor, asOf int64) (results []fetched, failed []*cursor, passing error) {
	names := map[[16]byte]string{} // newer responses name topics by id alone
	for _, c := range cursors {
		names[c.topicID] = c.Topic
	}
	for _, topic := range response.Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}
		for i := range topic.Partitions {
			c := cursors[task.Partition{Topic: topic.Topic, Index: topic.Partitions[i].Partition}]
			if c == nil {
				continue
			}
			batch, err := c.read(&topic.Partitions[i], asOf)
			_, fromBroker := errors.AsType[*kerr.Error](err)
			switch {
			case err == nil:
				results = append(results, fetched{cursor: c, batch: batch})
			case errors.Is(err, kerr.OffsetOutOfRange):
				f.fail(c)
				results = append(results, fetched{cursor: c, err: outOfRangeError{c.Partition, c.offset}})
			case isLasting(err) || !fromBroker:
				f.fail(c)
				results = append(results, fetched{cursor: c, err: err})
			default:
				failed, passing = append(failed, c), err
			}
		}
	}
	return results, failed, passing
}

// read unpacks only the first records, and moves the cursor past them all.
func (c *cursor) read(p *kmsg.FetchResponseTopicPartition, asOf int64) (batch task.Batch, err error) {
	if len(p.RecordBatches) < fetchPartitionBytes/8 {
		p.RecordBatches = bytes.Clone(p.RecordBatches) // or a few records would keep a whole response in memory
	}
	reader, err := recordbatch.NewReader(c.Topic, p, c.offset)
	if err = cmp.Or(kerr.ErrorForCode(p.ErrorCode), err); err != nil {
		return batch, fmt.Errorf("read %s at offset %d: %w", c.Partition, c.offset, err)
	}
	first, err := reader.Next()
	if err != nil {
		return batch, err
	}
	// A broker leaves out a batch that does not fit, unless it is the response's first.
	c.offset, c.maxBytes = reader.End, int32(max(fetchPartitionBytes, reader.Largest+reader.Largest/4))
	batch = task.Batch{Records: first, Next: reader.End, End: p.HighWatermark, Stable: p.LastStableOffset, AsOf: asOf}
	if len(first) > 0 {
		batch.More, batch.Bytes = reader.Next, len(p.RecordBatches)+reader.Unpacked()
	}
	return batch, nil
}

func (f *fetcher) relocate(cursors []*cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range cursors {
		c.leader = noLeader
	}
	nudge(f.unlocated)
}

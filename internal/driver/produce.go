package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/task"
)

// produceBytes ends a produce request. It is far below what brokers accept.
const produceBytes = 1 << 20

// write produces every lane's batches, and waits out leaders that move. A partition has one batch in
// flight at a time, and the broker knows one that is sent again by its sequence number.
func (p *producer) write(ctx context.Context, lanes []*lane) error {
	for failures := 0; ; failures++ {
		byLeader, err := p.route(ctx, lanes)
		if err == nil && len(byLeader) == 0 {
			return nil
		}
		var brokers errgroup.Group
		for leader, led := range byLeader {
			brokers.Go(func() error { return p.writeTo(ctx, leader, led) })
		}
		if err = cmp.Or(brokers.Wait(), err); err == nil {
			return nil
		}
		clear(p.leaders)
		_, answered := errors.AsType[*kerr.Error](err)
		if answered && !isSettling(err) || !sleep(ctx, quickBackoff(failures)) {
			return err
		}
	}
}

// route groups the lanes that have batches left by their leaders.
func (p *producer) route(ctx context.Context, lanes []*lane) (map[int32][]*lane, error) {
	lanes = slices.DeleteFunc(slices.Clone(lanes), (*lane).done)
	if slices.ContainsFunc(lanes, func(l *lane) bool { return p.leaders[l.Topic] == nil }) {
		var topics []string
		for _, l := range lanes {
			topics = append(topics, l.Topic)
		}
		described, _, err := p.cluster.describe(ctx, slices.Compact(topics)...)
		if err != nil {
			return nil, err
		}
		for topic, info := range described {
			p.leaders[topic] = info.leaders
		}
	}
	byLeader := map[int32][]*lane{}
	for _, l := range lanes {
		leaders := p.leaders[l.Topic]
		if int(l.Index) >= len(leaders) || leaders[l.Index] < 0 {
			return nil, fmt.Errorf("%s has no leader, or does not exist", l.Partition)
		}
		byLeader[leaders[l.Index]] = append(byLeader[leaders[l.Index]], l)
	}
	return byLeader, nil
}

func (l *lane) done() bool { return l.written == len(l.batches) }

// writeTo takes lanes in the order of their topics.
func (p *producer) writeTo(ctx context.Context, leader int32, lanes []*lane) error {
	for len(lanes) > 0 {
		request := kmsg.NewPtrProduceRequest()
		request.TransactionID, request.Acks, request.TimeoutMillis = &p.id, -1, int32(p.timeout.Milliseconds())
		sent, size := lanes[:0], 0
		for _, l := range lanes {
			if size >= produceBytes {
				break
			}
			if len(sent) == 0 || sent[len(sent)-1].Topic != l.Topic {
				request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: l.Topic})
			}
			topic, batch := &request.Topics[len(request.Topics)-1], l.batches[l.written]
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: l.Index, Records: batch.Data})
			sent, size = lanes[:len(sent)+1], size+len(batch.Data)
		}
		response, err := request.RequestWith(ctx, p.cluster.client.Broker(int(leader)))
		if err == nil {
			err = noteWritten(response, sent)
		}
		if err != nil {
			return err
		}
		lanes = slices.DeleteFunc(lanes, (*lane).done)
	}
	return nil
}

func noteWritten(response *kmsg.ProduceResponse, sent []*lane) (failure error) {
	answers := map[task.Partition]kmsg.ProduceResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			answers[task.Partition{Topic: topic.Topic, Index: answer.Partition}] = answer
		}
	}
	for _, l := range sent {
		answer, answered := answers[l.Partition]
		switch err := kerr.ErrorForCode(answer.ErrorCode); {
		case !answered:
			failure = cmp.Or(failure, fmt.Errorf("write to %s: no answer", l.Partition))
		case err == nil:
			l.next = answer.BaseOffset + int64(l.batches[l.written].Count)
			l.batches[l.written], l.written = nil, l.written+1
		case failure == nil || !isSettling(err):
			failure = fmt.Errorf("write to %s: %w%s", l.Topic, err, detail(answer.ErrorMessage))
		}
	}
	return failure
}

// sign finishes the lanes' batches, and numbers them on from the last transaction's.
func (p *producer) sign(lanes []*lane) {
	for _, l := range lanes {
		l.batches = append(l.batches, new(l.open.Finish(p.compressor)))
		sequence := p.sequences[l.Partition]
		for _, batch := range l.batches {
			batch.Sign(p.producerID, p.epoch, sequence)
			sequence = (sequence + batch.Count) & math.MaxInt32
		}
		p.sequences[l.Partition] = sequence
	}
}

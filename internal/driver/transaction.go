package driver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/task"
)

// A producer commits transactions, one at a time. After any failure it is closed: its
// successor's first request makes the broker finish or abort what was left, and fences
// whatever is still on the wire.
type producer struct {
	client  *kgo.Client
	id      string
	group   string
	timeout time.Duration
}

func newProducer(config *Config, env *task.Env, id string) (*producer, error) {
	// Version 4 names topics. With this cap kgo speaks the first transaction protocol, which every
	// supported broker has, and in which an epoch lasts many commits.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
	client, err := config.newClient(
		kgo.TransactionalID(id), kgo.TransactionTimeout(config.transactionTimeout()), kgo.MaxVersions(versions),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32), kgo.RecordPartitioner(partitioner{}),
		kgo.UnknownTopicRetries(-1), kgo.RetryBackoffFn(quickBackoff), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.RetryTimeoutFn(retryTimeout),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if limit, lower := env.RecordLimits[topic]; lower {
				return int32(limit + batchFraming)
			}
			return flow.DefaultRecordLimit + batchFraming
		}),
	)
	return &producer{client, id, env.Plan.App, config.transactionTimeout()}, err
}

// retryTimeout keeps an EndTxn from being sent twice. The first may still be on its way, and would
// then commit whatever part of the next transaction has been written. Failing instead brings a new
// epoch, which fences it.
func retryTimeout(key int16) time.Duration {
	if key == int16(kmsg.EndTxn) {
		return time.Nanosecond // zero would mean no limit
	}
	return 30 * time.Second
}

// quickBackoff starts low because the commonest retry, a produce that meets the markers
// of the last commit, succeeds within milliseconds.
func quickBackoff(failures int) time.Duration {
	return min(5*time.Millisecond<<min(failures, 10), time.Second)
}

// partitioner keeps a partition that the engine chose, and otherwise does as the Java
// client does.
type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct{ byKey kgo.TopicPartitioner }

func (topicPartitioner) RequiresConsistency(*kgo.Record) bool { return true }

func (p topicPartitioner) Partition(r *kgo.Record, partitions int) int {
	if r.Partition != flow.ByKey {
		return int(r.Partition)
	}
	return p.byKey.Partition(r, partitions)
}

// start takes a new epoch of the transactional id.
func (p *producer) start(ctx context.Context) error {
	_, _, err := p.client.ProducerID(ctx)
	return err
}

// commit returns nil only if the transaction committed. After an error it may have too.
func (p *producer) commit(ctx context.Context, commit task.Commit, m *membership, drain uint64) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout+5*time.Second)
	defer cancel()
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	// kgo would commit even after a record failed, so failures are latched here.
	var failure atomic.Pointer[error]
	latch := func(r *kgo.Record, err error) {
		if err != nil {
			err := fmt.Errorf("write to %s: %w", r.Topic, err)
			failure.CompareAndSwap(nil, &err)
		}
	}
	now := time.Now()
	for _, r := range commit.Records {
		if r.Timestamp.IsZero() {
			r.Timestamp = now
		}
		p.client.Produce(context.Background(), r, latch)
	}
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("write the transaction's records: %w", err)
	}
	if err := failure.Load(); err != nil {
		return *err
	}
	// The offsets go last. So once a rebalance has fenced this step, everything that this
	// instance can still commit lies below the high watermarks that its successor reads to.
	if err := p.commitOffsets(ctx, commit.Offsets, m, drain); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}

var errNotAMember = errors.New("this instance is no longer a member of the group")

func (p *producer) commitOffsets(ctx context.Context, offsets []task.Offset, m *membership, drain uint64) error {
	producerID, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	err = whileSettling(ctx, m, func() error {
		request := kmsg.AddOffsetsToTxnRequest{TransactionalID: p.id, ProducerID: producerID, ProducerEpoch: epoch, Group: p.group}
		response, err := request.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return err
	}
	request := kmsg.TxnOffsetCommitRequest{TransactionalID: p.id, Group: p.group, ProducerID: producerID, ProducerEpoch: epoch, MemberID: m.id}
	position := map[string]int{}
	for _, offset := range offsets {
		if _, listed := position[offset.Topic]; !listed {
			position[offset.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: offset.Topic})
		}
		topic := &request.Topics[position[offset.Topic]]
		topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: offset.Index, Offset: offset.Next, LeaderEpoch: -1, Metadata: new(encodeFinish(drain, offset.Finish)),
		})
	}
	return whileSettling(ctx, m, func() error {
		request.Generation = m.generation.Load()
		response, err := request.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// whileSettling repeats a request while the last transaction's markers are being written,
// a coordinator moves, or a rebalance has outdated the generation. A member keeps its
// tasks across generations until it gives them up, so the newer one is as good.
func whileSettling(ctx context.Context, m *membership, request func() error) error {
	for failures := 0; !m.lost.Load(); failures++ {
		err := request()
		settling := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions) ||
			errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress)
		if !settling || !sleep(ctx, min(quickBackoff(failures), 50*time.Millisecond)) {
			return err
		}
	}
	return errNotAMember
}

package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-go/millrace/internal/task"
)

// A producer commits transactions, one at a time. After any failure it is closed: its
// successor's first request makes the broker finish or abort what was left, and fences
// whatever is still on the wire.
type producer struct {
	cluster    *cluster
	compressor kgo.Compressor
	id, group  string
	timeout    time.Duration

	producerID int64
	epoch      int16
	sequences  map[task.Partition]int32
	leaders    map[string][]int32
}

func newProducer(config *Config, env *task.Env, id string) (*producer, error) {
	// These caps choose the first transaction protocol, which every supported broker has, and in
	// which an epoch lasts many commits.
	versions := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.AddPartitionsToTxn: 3, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4} {
		versions.SetMaxKeyVersion(int16(key), version)
	}
	client, err := config.newClient(
		kgo.TransactionalID(id), kgo.TransactionTimeout(config.transactionTimeout()), kgo.MaxVersions(versions),
		kgo.RetryBackoffFn(quickBackoff), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond), kgo.RetryTimeoutFn(retryTimeout),
	)
	if err != nil {
		return nil, err
	}
	return &producer{
		cluster: &cluster{client: client, log: config.Logger}, compressor: compressorOf(client),
		id: id, group: env.Plan.App, timeout: config.transactionTimeout(),
		sequences: map[task.Partition]int32{}, leaders: map[string][]int32{},
	}, nil
}

// compressorOf returns what Config.KafkaOptions chose, which is nil for no compression.
func compressorOf(client *kgo.Client) kgo.Compressor {
	compressor, _ := client.OptValue(kgo.WithCompressor).(kgo.Compressor)
	return compressor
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

// quickBackoff starts low because the commonest retry, a request that meets the markers
// of the last commit, succeeds within milliseconds.
func quickBackoff(failures int) time.Duration {
	return min(2*time.Millisecond<<min(failures, 10), time.Second)
}

// start takes a new epoch of the transactional id.
func (p *producer) start(ctx context.Context) (err error) {
	p.producerID, p.epoch, err = p.cluster.client.ProducerID(ctx)
	return err
}

// commit returns nil only if the transaction committed. After an error it may have too.
func (p *producer) commit(ctx context.Context, lanes []*lane, offsets []task.Offset, m *membership, drain uint64) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout+5*time.Second)
	defer cancel()
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.Topic, b.Topic) })
	p.sign(lanes)
	if err := whileSettling(ctx, m, func() error { return p.addPartitions(ctx, lanes) }); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	if err := p.write(ctx, lanes); err != nil {
		return err
	}
	// The offsets go last. So once a rebalance has fenced this step, everything that this
	// instance can still commit lies below the high watermarks that its successor reads to.
	if err := p.commitOffsets(ctx, offsets, m, drain); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	return p.end(ctx)
}

func (p *producer) addPartitions(ctx context.Context, lanes []*lane) error {
	request := kmsg.AddPartitionsToTxnRequest{TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch}
	for i, l := range lanes {
		if i == 0 || lanes[i-1].Topic != l.Topic {
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: l.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, l.Index)
	}
	response, err := request.RequestWith(ctx, p.cluster.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			// When one partition is refused, the others are not attempted.
			if refusal := kerr.ErrorForCode(partition.ErrorCode); refusal != nil && (err == nil || errors.Is(err, kerr.OperationNotAttempted)) {
				err = fmt.Errorf("topic %s: %w", topic.Topic, refusal)
			}
		}
	}
	return err
}

// end asks again only after an answer that says to.
func (p *producer) end(ctx context.Context) error {
	request := kmsg.EndTxnRequest{TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Commit: true}
	for failures := 0; ; failures++ {
		response, err := request.RequestWith(ctx, p.cluster.client)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(response.ErrorCode)
		again := errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress)
		if !again || !sleep(ctx, quickBackoff(failures)) {
			return err
		}
	}
}

var errNotAMember = errors.New("this instance is no longer a member of the group")

func (p *producer) commitOffsets(ctx context.Context, offsets []task.Offset, m *membership, drain uint64) error {
	err := whileSettling(ctx, m, func() error {
		request := kmsg.AddOffsetsToTxnRequest{TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Group: p.group}
		response, err := request.RequestWith(ctx, p.cluster.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return err
	}
	request := kmsg.TxnOffsetCommitRequest{TransactionalID: p.id, Group: p.group, ProducerID: p.producerID, ProducerEpoch: p.epoch, MemberID: m.id}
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
		response, err := request.RequestWith(ctx, p.cluster.client)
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

func isSettling(err error) bool {
	return kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// whileSettling repeats a request while the last transaction's markers are being written,
// a coordinator moves, or a rebalance has outdated the generation. A member keeps its
// tasks across generations until it gives them up, so the newer one is as good.
func whileSettling(ctx context.Context, m *membership, request func() error) error {
	for failures := 0; !m.lost.Load(); failures++ {
		err := request()
		settling := isSettling(err) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress)
		if !settling || !sleep(ctx, min(quickBackoff(failures), 50*time.Millisecond)) {
			return err
		}
	}
	return errNotAMember
}

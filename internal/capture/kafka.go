package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/driver"
)

// A table's topic keeps every change for a week, and after that each row's last.
var (
	positionSettings = map[string]string{"cleanup.policy": "compact", "segment.bytes": "16777216"}
	keyedSettings    = map[string]string{"cleanup.policy": "compact", "min.compaction.lag.ms": week, "delete.retention.ms": week}
	keylessSettings  = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
)

const week = "604800000"

// kafka is one epoch of the transactional id. It never takes another, which would fence the
// copy that has replaced this one: after an error, the capture stops.
type kafka struct {
	config *Config
	client *kgo.Client
	admin  *kadm.Client
	// began is when the open transaction did, or zero.
	began time.Time
	// failed latches the first error, since kgo would commit even after a record failed.
	failed atomic.Pointer[error]
	latch  func(*kgo.Record, error)
}

func connect(config *Config) (*kafka, error) {
	client, err := kgo.NewClient(append(slices.Clone(config.Kafka),
		kgo.TransactionalID(config.Name), kgo.TransactionTimeout(config.TransactionTimeout),
		kgo.RequestRetries(math.MaxInt32), kgo.RetryTimeout(config.TransactionTimeout), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(5*time.Millisecond<<min(failures, 10), time.Second) }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(config.MaxRecordBytes), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.MaxBufferedRecords(50_000), kgo.MaxBufferedBytes(max(32<<20, 2*int(config.MaxRecordBytes))), kgo.UnknownTopicRetries(20),
	)...)
	if err != nil {
		return nil, err
	}
	k := &kafka{config: config, client: client, admin: kadm.NewClient(client)}
	k.latch = func(r *kgo.Record, err error) {
		if err != nil && !errors.Is(err, kgo.ErrAborting) {
			k.failed.CompareAndSwap(nil, new(fmt.Errorf("writing key %.100s to %s: %w", r.Key, r.Topic, err)))
		}
	}
	return k, nil
}

func (k *kafka) fail(err error) error {
	if err != nil {
		k.failed.CompareAndSwap(nil, new(err))
	}
	return k.failure()
}

func (k *kafka) failure() error {
	if err := k.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (k *kafka) produce(ctx context.Context, r *kgo.Record) error {
	if k.began.IsZero() {
		if err := k.fail(k.client.BeginTransaction()); err != nil {
			return err
		}
		k.began = time.Now()
	}
	k.client.Produce(ctx, r, k.latch)
	return k.failure()
}

func (k *kafka) commit(ctx context.Context) error {
	if err := k.fail(k.client.Flush(ctx)); err != nil {
		return err
	}
	k.began = time.Time{}
	return k.fail(k.client.EndTransaction(context.WithoutCancel(ctx), kgo.TryCommit))
}

func (k *kafka) abort() error {
	if k.began.IsZero() {
		return nil
	}
	k.began = time.Time{}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := k.client.AbortBufferedRecords(ctx); err != nil {
		return err
	}
	return k.client.EndTransaction(ctx, kgo.TryAbort)
}

func explain(config *Config, err error) error {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState):
		return fmt.Errorf("this copy is fenced: another capture named %s has started, or a transaction outlasted --transaction-timeout (%v): %w",
			config.Name, config.TransactionTimeout, err)
	case is(kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return fmt.Errorf("a row is too large; raise --max-record-bytes and the topic's max.message.bytes: %w", err)
	case is(kerr.InvalidTransactionTimeout):
		return fmt.Errorf("lower --transaction-timeout to the brokers' transaction.max.timeout.ms: %w", err)
	}
	return fmt.Errorf("the write to Kafka failed; starting again loses and repeats nothing: %w", err)
}

// partitions returns 0 for a topic that does not exist.
func (k *kafka) partitions(ctx context.Context, topic string) (int32, error) {
	topics, err := k.admin.ListTopics(ctx, topic)
	if err == nil && !errors.Is(topics[topic].Err, kerr.UnknownTopicOrPartition) {
		err = topics[topic].Err
	}
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", topic, err)
	}
	return int32(len(topics[topic].Partitions)), nil
}

// ensureTopic creates a topic unless it exists, and returns its partitions once they answer.
func (k *kafka) ensureTopic(ctx context.Context, topic string, partitions int32, settings map[string]string) (int32, error) {
	if existing, err := k.partitions(ctx, topic); existing > 0 || err != nil {
		return existing, err
	}
	cluster, err := k.admin.Metadata(ctx)
	if err != nil {
		return 0, err
	}
	var existing []int
	cluster.Topics.EachPartition(func(p kadm.PartitionDetail) { existing = append(existing, len(p.Replicas)) })
	replicas := driver.DefaultReplicas(len(cluster.Brokers), existing)
	settings = maps.Clone(settings)
	settings["max.message.bytes"] = strconv.Itoa(int(k.config.MaxRecordBytes))
	driver.RequireInSync(settings, replicas)
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	if created, err := k.admin.CreateTopic(ctx, partitions, replicas, configs, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return 0, fmt.Errorf("creating topic %s: %w %s", topic, err, created.ErrMessage)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		ends, err := k.admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error()); err == nil && len(ends[topic]) > 0 {
			return int32(len(ends[topic])), nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return 0, fmt.Errorf("topic %s was created, but does not answer: %w", topic, err)
		}
	}
}

type listOffsets = func(context.Context, ...string) (kadm.ListedOffsets, error)

// readAll calls each with a topic's committed records, up to the ends that list gives.
func (k *kafka) readAll(ctx context.Context, topic string, list listOffsets, each func(*kgo.Record) error) (err error) {
	defer func() {
		if err != nil {
			err = k.fail(fmt.Errorf("reading topic %s: %w", topic, err))
		}
	}()
	starts, startsErr := k.admin.ListStartOffsets(ctx, topic)
	ends, err := list(ctx, topic)
	if err := errors.Join(startsErr, err, starts.Error(), ends.Error()); err != nil {
		return err
	}
	unread := map[int32]kgo.Offset{}
	for partition, end := range ends[topic] {
		if starts[topic][partition].Offset < end.Offset {
			unread[partition] = kgo.NewOffset().AtStart()
		}
	}
	if len(unread) == 0 {
		return nil
	}
	// A partition ends in a transaction's marker, which is kept so that the end is seen.
	client, err := kgo.NewClient(append(slices.Clone(k.config.Kafka), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(unread)}), kgo.FetchMaxWait(200*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= ends[topic][r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			if err := each(r); err != nil {
				return err
			}
		}
	}
	return nil
}

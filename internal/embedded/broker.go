// Package embedded is a Kafka broker inside the process, for the local, demo and dev commands
// and for tests. It keeps everything in memory.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxRecordBytes is the largest input record.
const MaxRecordBytes = 16 << 20

// A Broker must be closed.
type Broker struct {
	*kfake.Cluster
	network  *kfake.VirtualNetwork
	producer *kgo.Client
	failure  atomic.Pointer[error]
}

func newCluster(options ...kfake.Opt) (*kfake.Cluster, error) {
	cluster, err := kfake.NewCluster(append(options,
		kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second),
		// kfake's compaction ignores open transactions, and can destroy a committed value.
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": strconv.Itoa(1 << 42)}),
	)...)
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return cluster, nil
}

// Serve starts a broker for other processes, on a port of 127.0.0.1. It creates a topic with
// partitions when a producer first asks for it.
func Serve(port, partitions int) (*kfake.Cluster, error) {
	return newCluster(kfake.Ports(port), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(partitions))
}

// Start starts a broker that listens on no port.
func Start() (*Broker, error) {
	b := &Broker{network: new(kfake.VirtualNetwork)}
	var err error
	if b.Cluster, err = newCluster(kfake.Ports(9092), kfake.ListenFn(b.network.Listen)); err != nil {
		return nil, err
	}
	b.producer, err = b.Client(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(time.Millisecond),
		kgo.ProducerBatchMaxBytes(MaxRecordBytes+1<<10), kgo.MaxBufferedBytes(2*MaxRecordBytes), kgo.MaxBufferedRecords(2000),
	)
	return b, err
}

// Options are what a client needs, besides the broker's address, to reach it.
func (b *Broker) Options() []kgo.Opt { return []kgo.Opt{kgo.Dialer(b.network.DialContext)} }

// Client returns a new client of the broker.
func (b *Broker) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(append(b.Options(), kgo.SeedBrokers(b.ListenAddrs()...), kgo.MetadataMinAge(10*time.Millisecond)), options...)...)
}

// Close stops the broker, and forgets its topics.
func (b *Broker) Close() {
	b.producer.Close()
	b.Cluster.Close()
}

// CreateInput creates a topic that takes records of up to MaxRecordBytes.
func (b *Broker) CreateInput(topic string, partitions int) error {
	return b.CreateTopic(topic, int32(partitions), map[string]string{"max.message.bytes": strconv.Itoa(2 * MaxRecordBytes)})
}

// Produce queues a record, and keeps its bytes.
func (b *Broker) Produce(topic string, partition int, key, value []byte) {
	b.producer.Produce(context.Background(), &kgo.Record{Topic: topic, Partition: int32(partition), Key: key, Value: value}, b.latch)
}

func (b *Broker) latch(_ *kgo.Record, err error) {
	if err != nil {
		b.failure.CompareAndSwap(nil, &err)
	}
}

// Flush waits for the records that are queued, and reports any that failed.
func (b *Broker) Flush(ctx context.Context) error {
	if err := b.producer.Flush(ctx); err != nil {
		return err
	}
	return *cmp.Or(b.failure.Load(), new(error))
}

// Follow passes the committed records of topics, which need not exist yet, to handle, a batch
// at a time. Once finished is closed, it reads what is left and returns.
func (b *Broker) Follow(topics []string, finished <-chan struct{}, handle func([]*kgo.Record) error) error {
	for exist := false; !exist; {
		select {
		case <-finished:
			exist = true
		case <-time.After(5 * time.Millisecond):
			exist = b.TopicInfo(topics[len(topics)-1]) != nil
		}
	}
	client, err := b.Client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-finished
		cancel()
	}()

	type partition struct {
		topic string
		index int32
	}
	next := map[partition]int64{}
	// Markers are kept so that the last record read is the last in the log.
	unread := func() bool {
		for _, topic := range topics {
			for _, p := range b.PartitionInfos(topic) {
				if max(next[partition{topic, p.Partition}], p.LogStartOffset) < p.LastStableOffset {
					return true
				}
			}
		}
		return false
	}
	for pollCtx := ctx; ; {
		if ctx.Err() != nil {
			if pollCtx = context.Background(); !unread() {
				return nil
			}
		}
		fetches := client.PollFetches(pollCtx)
		if err := fetches.Err(); err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
		var records []*kgo.Record
		for r := range fetches.RecordsAll() {
			if next[partition{r.Topic, r.Partition}] = r.Offset + 1; !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
		if err := handle(records); err != nil {
			return err
		}
	}
}

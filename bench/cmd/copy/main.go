// Command copy is the floor of the benchmark: it copies topics exactly once, up to their ends at
// start, and never looks inside a record.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const commitInterval = time.Second

func main() {
	brokers := flag.String("brokers", "", "HOST:PORT, separated by commas")
	group := flag.String("group", "", "the consumer group and transactional id")
	flag.Parse()
	targets := map[string]string{}
	for _, pair := range flag.Args() {
		from, to, ok := strings.Cut(pair, "=")
		if !ok {
			log.Fatalf("argument %q; want FROM=TO", pair)
		}
		targets[from] = to
	}
	if err := run(context.Background(), strings.Split(*brokers, ","), *group, targets); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string, group string, targets map[string]string) error {
	var sources []string
	for topic := range targets {
		sources = append(sources, topic)
	}
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(brokers...), kgo.TransactionalID(group), kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(sources...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(1<<17), kgo.ProducerBatchCompression(kgo.SnappyCompression()),
	)
	if err != nil {
		return err
	}
	defer session.Close()

	// The inputs are written without transactions, so every offset holds a record.
	ends, err := kadm.NewClient(session.Client()).ListEndOffsets(ctx, sources...)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	var left int64
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })

	for left > 0 {
		copied, err := transact(ctx, session, targets, left)
		if err != nil {
			return err
		}
		left -= copied
	}
	return nil
}

func transact(ctx context.Context, session *kgo.GroupTransactSession, targets map[string]string, limit int64) (copied int64, err error) {
	if err := session.Begin(); err != nil {
		return 0, err
	}
	var failure error
	var once sync.Once
	produced := func(_ *kgo.Record, err error) {
		if err != nil {
			once.Do(func() { failure = err })
		}
	}
	for began := time.Now(); copied < limit && time.Since(began) < commitInterval; {
		fetches := session.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			target := targets[p.Topic]
			for _, record := range p.Records {
				record.Topic = target
				session.Produce(ctx, record, produced)
			}
			copied += int64(len(p.Records))
		})
	}
	if err := session.Client().Flush(ctx); err != nil {
		return 0, err
	}
	committed, err := session.End(ctx, kgo.TransactionEndTry(failure == nil))
	if err == nil && !committed {
		err = errors.New("the transaction was aborted")
	}
	return copied, errors.Join(failure, err)
}

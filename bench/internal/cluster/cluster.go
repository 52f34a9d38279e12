// Package cluster is the benchmark's own use of the servers: it writes inputs, reads outputs and
// cleans up.
package cluster

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/bench/internal/workload"
)

const patience = 30 * time.Second

// Kafka is a cluster's brokers.
type Kafka []string

// Client returns a new client, which the caller closes.
func (k Kafka) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(k...), kgo.MetadataMinAge(50*time.Millisecond))...)
}

// NewNamespace returns a prefix that nothing has yet.
func NewNamespace() string { return "bench-" + uniqueName() + "." }

func uniqueName() string { return strings.ToLower(rand.Text()[:8]) }

// Create makes topics in a namespace.
func (k Kafka) Create(ctx context.Context, namespace string, partitions int32, topics ...workload.Topic) error {
	client, err := k.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	for _, topic := range topics {
		configs := map[string]*string{}
		if topic.Compacted {
			configs["cleanup.policy"] = new("compact")
		}
		if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, configs, namespace+topic.Name); err != nil {
			return fmt.Errorf("creating %s on %s: %w", namespace+topic.Name, k, err)
		}
	}
	return nil
}

// Write sends records to a namespace, compressed with Snappy, and counts them.
func (k Kafka) Write(ctx context.Context, namespace string, records iter.Seq[workload.Record]) (rows int, err error) {
	client, err := k.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	first := kgo.AbortingFirstErrPromise(client)
	for r := range records {
		if ctx.Err() != nil {
			break
		}
		client.Produce(ctx, &kgo.Record{Topic: namespace + r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value}, first.Promise())
		rows++
	}
	return rows, errors.Join(client.Flush(ctx), first.Err(), ctx.Err())
}

// Read yields the committed records of topics, to their ends. It stops early only with an error.
func (k Kafka) Read(ctx context.Context, namespace string, topics []workload.Topic, yield func(workload.Record) bool) error {
	var names []string
	for _, topic := range topics {
		names = append(names, namespace+topic.Name)
	}
	client, err := k.Client(kgo.ConsumeTopics(names...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, names...)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	unread := 0
	ends.Each(func(end kadm.ListedOffset) { unread += int(min(end.Offset, 1)) })
	for unread > 0 {
		wait, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(wait)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %d partitions to their ends (is a transaction open?): %w", unread, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 == ends[r.Topic][r.Partition].Offset {
				unread--
			}
			if !r.Attrs.IsControl() && !yield(workload.Record{Topic: r.Topic[len(namespace):], Partition: r.Partition, Key: r.Key, Value: r.Value}) {
				return nil
			}
		}
	}
	return nil
}

// Delete removes the topics and groups of a namespace. The broker drops a group that still has a
// member by itself, once that has timed out.
func (k Kafka) Delete(namespace string) error {
	client, err := k.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	foreign := func(name string) bool { return !strings.HasPrefix(name, namespace) }

	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	deleted, err := admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), foreign)...)
	if err = errors.Join(err, deleted.Error()); err != nil {
		return err
	}
	groups, err := admin.ListGroups(ctx)
	for _, group := range slices.DeleteFunc(groups.Groups(), foreign) {
		if _, failed := admin.DeleteGroup(ctx, group); !errors.Is(failed, kerr.NonEmptyGroup) && !errors.Is(failed, kerr.GroupIDNotFound) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// WithDatabase loads tables into a new database on the server of dsn, calls use, and drops it.
func WithDatabase(ctx context.Context, dsn string, tables workload.Tables, use func(dsn string) error) (err error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	server, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer server.Close()
	config.DBName = "millrace_bench_" + uniqueName()
	if _, err := server.ExecContext(ctx, "CREATE DATABASE "+config.DBName); err != nil {
		return fmt.Errorf("creating a database on %s: %w", config.Addr, err)
	}
	defer func() {
		_, dropErr := server.Exec("DROP DATABASE " + config.DBName)
		err = errors.Join(err, dropErr)
	}()
	db, err := sql.Open("mysql", config.FormatDSN())
	if err != nil {
		return err
	}
	defer db.Close()
	if err := tables.Load(ctx, db); err != nil {
		return err
	}
	return use(config.FormatDSN())
}

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime/debug"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/bench/internal/cluster"
	"github.com/millrace-go/millrace/bench/internal/engine"
	"github.com/millrace-go/millrace/bench/internal/report"
	"github.com/millrace-go/millrace/bench/internal/workload"
)

// latencyPatience is how long the first result, or the last, may take.
const latencyPatience = time.Minute

func (b *bench) latency(ctx context.Context) error {
	for _, counter := range engine.Counters {
		if !slices.ContainsFunc(b.engines, func(e engine.Engine) bool { return e.Name == counter.Engine }) {
			continue
		}
		debug.FreeOSMemory()
		time.Sleep(settleTime)
		result := report.Latency{Engine: counter.Engine, Setting: counter.Setting, RowsPerSecond: b.latencyRate, Correct: true}
		namespace := cluster.NewNamespace()
		err := errors.Join(b.measureLatency(ctx, counter, namespace, &result), b.site.Kafka.Delete(namespace))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			result.Correct, result.Fault = false, err.Error()
		}
		log.Printf("latency on %s, %s: p99 %.1f ms %s", result.Engine, result.Setting, result.P99Millis, result.Fault)
		b.results.Latency = append(b.results.Latency, result)
	}
	return nil
}

func (b *bench) measureLatency(ctx context.Context, counter engine.Counter, namespace string, result *report.Latency) error {
	kafka := b.site.Kafka
	err := kafka.Create(ctx, namespace, workload.Partitions, workload.Topic{Name: engine.CountInput}, workload.Topic{Name: engine.CountOutput})
	if err != nil {
		return err
	}
	client, err := kafka.Client(
		kgo.DefaultProduceTopic(namespace+engine.CountInput), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ConsumeTopics(namespace+engine.CountOutput), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(50*time.Millisecond), // or a first fetch that lacks some partitions hides a result for 5 s
	)
	if err != nil {
		return err
	}
	defer client.Close()

	// One record waits for the process, and its result gives the time that starting takes.
	if err := client.ProduceSync(ctx, &kgo.Record{Value: []byte("first")}).FirstErr(); err != nil {
		return err
	}
	process, err := counter.Start(ctx, b.site, namespace)
	if err != nil {
		return err
	}
	defer process.Close()
	started, warmUp := time.Now(), 2*b.latencyFor
	ctx, cancel := context.WithTimeout(ctx, warmUp+b.latencyFor+latencyPatience)
	defer cancel()
	if err := client.PollRecords(ctx, 1).Err(); err != nil {
		return process.Explain(fmt.Errorf("waiting for the first result: %w", err))
	}
	result.FirstResultSeconds = time.Since(started).Seconds()

	schedule := workload.NewSchedule(b.seed, b.latencyRate, warmUp, b.latencyFor)
	began := time.Now()
	go send(ctx, client, schedule, began)
	for !schedule.Done() {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return process.Explain(fmt.Errorf("waiting for the counts: %w", err))
		}
		now := time.Since(began)
		for r := range fetches.RecordsAll() {
			if err := schedule.Observe(r.Key, r.Value, now); err != nil {
				return err
			}
		}
	}
	result.P50Millis, result.P99Millis = schedule.Quantile(0.5).Seconds()*1000, schedule.Quantile(0.99).Seconds()*1000
	return nil
}

// send need not watch for errors: a record that is lost leaves its count short.
func send(ctx context.Context, client *kgo.Client, schedule *workload.Schedule, began time.Time) {
	for due, r := range schedule.Records() {
		if time.Sleep(due - time.Since(began)); ctx.Err() != nil {
			return
		}
		client.Produce(ctx, &kgo.Record{Partition: r.Partition, Value: r.Value}, nil)
	}
}

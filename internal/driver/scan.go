package driver

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/task"
)

// scan passes every committed record of partitions, as they are now, to handle.
func (c *cluster) scan(ctx context.Context, config *Config, partitions []task.Partition, handle func(*kgo.Record)) error {
	spans := map[task.Partition]span{}
	for _, p := range partitions {
		spans[p] = span{0, math.MaxInt64}
	}
	return c.scanSpans(ctx, config, spans, handle)
}

// A span is the offsets from one up to another.
type span struct{ from, to int64 }

// scanSpans is scan for as much of each span as its partition has. It may pass on a few records more.
func (c *cluster) scanSpans(ctx context.Context, config *Config, spans map[task.Partition]span, handle func(*kgo.Record)) error {
	partitions := slices.Collect(maps.Keys(spans))
	starts, err := c.offsets(ctx, logStart, partitions)
	if err != nil {
		return err
	}
	ends, err := c.offsets(ctx, highWatermark, partitions)
	for p := range ends {
		if starts[p], ends[p] = max(starts[p], spans[p].from), min(ends[p], spans[p].to); starts[p] >= ends[p] {
			delete(ends, p)
		}
	}
	if err != nil || len(ends) == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f, err := startFetcher(ctx, config)
	if err != nil {
		return err
	}
	defer f.wait()
	defer cancel()
	for p := range ends {
		f.add(p, starts[p], nil)
	}
	for len(ends) > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case results := <-f.out:
			for _, result := range results {
				records, err := result.batch.All()
				if err := cmp.Or(result.err, err); err != nil {
					return err
				}
				for _, r := range records {
					handle(r)
				}
				if p := result.cursor.Partition; result.batch.Next >= ends[p] {
					delete(ends, p)
				}
			}
		}
	}
	return nil
}

// write produces records outside any transaction, each to the partition that it names.
func write(ctx context.Context, config *Config, records ...*kgo.Record) error {
	client, err := config.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(20), kgo.RetryBackoffFn(quickBackoff))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, records...).FirstErr()
}

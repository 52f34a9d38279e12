package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/bench/internal/workload"
	"github.com/millrace-go/millrace/internal/flow"
)

var wordcount = workload.All[slices.IndexFunc(workload.All, func(w workload.Workload) bool { return w.Name == "wordcount" })]

// writeWords deals wordcount's input out over so many partitions.
func (t *trial) writeWords(ctx context.Context, rows int, partitions int32) (workload.Dataset, error) {
	err := errors.Join(t.kafka.Create(ctx, t.namespace, partitions, wordcount.InputTopics()...),
		t.kafka.Create(ctx, t.namespace, workload.Partitions, wordcount.Outputs...))
	if err != nil {
		return nil, err
	}
	words := wordcount.Generate(t.seed, rows)
	_, err = t.kafka.Write(ctx, t.namespace, func(yield func(workload.Record) bool) {
		var next int32
		for r := range words.Records() {
			if r.Partition, next = next, (next+1)%partitions; !yield(r) {
				return
			}
		}
	})
	return words, err
}

func (t *trial) checkWords(ctx context.Context, words workload.Dataset) error {
	var readErr error
	err := words.Check(func(yield func(workload.Record) bool) {
		readErr = t.kafka.Read(ctx, t.namespace, wordcount.Outputs, yield)
	})
	return errors.Join(readErr, err)
}

// progress drains a backlog through wordcount. The input is as wide as the service, which is the
// costly case: every task has a watermark to tell every other.
func progress(ctx context.Context, t *trial) error {
	const partitions = 256
	words, err := t.writeWords(ctx, t.scaled(wordcount.Rows), partitions)
	if err != nil {
		return err
	}
	// The service purges these topics, so they are read as it writes them.
	client, err := t.kafka.Client(kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+t.namespace+".*-repartition$"),
		kgo.MetadataMaxAge(250*time.Millisecond), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	running, err := t.start(ctx, "wordcount", "a", "--drain", fmt.Sprint("--partitions=", partitions))
	if err != nil {
		return err
	}
	bytes, err := weighShuffles(ctx, client, running.exited)
	if err := errors.Join(err, t.checkWords(ctx, words)); err != nil {
		return err
	}
	total := bytes[flow.KindProgress] + bytes[flow.KindRows]
	what := fmt.Sprintf("progress records in %d MB repartitioned by wordcount, %d partitions", total/1e6, partitions)
	t.table.addShare("progress", what, float64(bytes[flow.KindProgress])/float64(total), 0.05)
	return nil
}

// weighShuffles adds up the records' values by kind, until the service has exited and all are read.
func weighShuffles(ctx context.Context, client *kgo.Client, exited <-chan struct{}) (map[byte]int, error) {
	bytes, read := map[byte]int{}, int64(0)
	for last := false; ctx.Err() == nil; {
		select {
		case <-exited:
			last = true
		default:
		}
		wait, cancel := context.WithTimeout(ctx, 2*time.Second)
		fetches := client.PollFetches(wait)
		cancel()
		for r := range fetches.RecordsAll() {
			if read++; r.Attrs.IsControl() {
				continue
			}
			kind, _, err := flow.SplitShuffleRecord(r.Value)
			if err != nil {
				return nil, err
			}
			bytes[kind] += len(r.Value)
		}
		if last && fetches.NumRecords() == 0 {
			break
		}
	}
	topics := client.GetConsumeTopics()
	if len(topics) == 0 {
		return nil, errors.New("found no repartition topic")
	}
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topics...)
	var written int64
	ends.Each(func(end kadm.ListedOffset) { written += end.Offset })
	if err == nil && read != written {
		err = fmt.Errorf("read %d of the %d records of %s; the rest were purged first", read, written, strings.Join(topics, " and "))
	}
	return bytes, err
}

// idle measures two services that have done their work, one with event time and one without.
func idle(ctx context.Context, t *trial) error {
	words, err := t.writeWords(ctx, 50_000, workload.Partitions)
	if err != nil {
		return err
	}
	counter, err := t.start(ctx, "wordcount", "words")
	if err != nil {
		return err
	}
	_, accounts, err := openFilledBank(ctx, t, []string{"accounts"})
	if err != nil {
		return err
	}
	log.Print("waiting for idleness to close wordcount's last window")
	for wrong := t.checkWords(ctx, words); wrong != nil; wrong = t.checkWords(ctx, words) {
		if time.Since(counter.began) > 2*time.Minute || sleep(ctx, time.Second) != nil {
			return wrong
		}
	}
	const span = 20 * time.Second
	services := []struct {
		name string
		*instance
		before float64
	}{{name: "wordcount", instance: counter}, {name: "accounts", instance: accounts[0]}}
	for i, s := range services {
		if services[i].before, _, err = s.usage(); err != nil {
			return err
		}
	}
	if err := sleep(ctx, span); err != nil {
		return err
	}
	for _, s := range services {
		after, _, err := s.usage()
		if err != nil {
			return err
		}
		t.table.addShare("idle", fmt.Sprintf("share of a core that %s takes, over %v", s.name, span), (after-s.before)/span.Seconds(), 0.01)
	}
	return nil
}

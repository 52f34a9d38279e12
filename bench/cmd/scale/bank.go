package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/bench/internal/workload"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
)

const (
	accountBytes = 1000 // of padding; its key and balance come on top
	memoryBytes  = 256_000_000
	tasks        = 8
	steadyRate   = 5000
)

// A bank feeds the accounts service, and checks each committed balance against its own sums.
type bank struct {
	*trial
	client *kgo.Client
	random *rand.Rand

	mu        sync.Mutex
	want, got []int64
	// owed is the sum of want less that of got. No balance may pass its sum, so at zero all are right.
	owed  int64
	lanes [workload.Partitions * tasks]lane
	// longestPause is between two outputs of one lane.
	longestPause time.Duration
}

// A lane is the way from one input partition through one stateful task. An output partition
// mixes all lanes, and so would hide a task that has stopped.
type lane struct {
	writer      int // a process id
	first, last time.Time
}

func openBank(ctx context.Context, t *trial) (*bank, error) {
	if err := t.kafka.Create(ctx, t.namespace, workload.Partitions, workload.Topic{Name: "deposits"}, workload.Topic{Name: "balances"}); err != nil {
		return nil, err
	}
	client, err := t.kafka.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(t.namespace+"deposits"),
		kgo.ConsumeTopics(t.namespace+"balances"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return nil, err
	}
	b := &bank{trial: t, client: client, random: rand.New(rand.NewPCG(t.seed, 0))}
	t.background.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			if err := b.check(client.PollFetches(ctx)); err != nil {
				t.fail(err)
			}
		}
	})
	return b, nil
}

func (b *bank) serve(ctx context.Context, disk string, flags ...string) (*instance, error) {
	return b.start(ctx, "accounts", disk, append([]string{fmt.Sprint("--memory=", memoryBytes), fmt.Sprint("--partitions=", tasks)}, flags...)...)
}

var keyCodec = codec.Key[int64]()

func (b *bank) check(fetches kgo.Fetches) error {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	for r := range fetches.RecordsAll() {
		// What does not parse reads as zero, which is no balance.
		balanceText, writerText, _ := strings.Cut(string(r.Value), " ")
		balance, _ := strconv.ParseInt(balanceText, 10, 64)
		writer, _ := strconv.Atoi(writerText)
		account, err := strconv.ParseInt(string(r.Key), 10, 64)
		if err != nil || account < 0 || account >= int64(len(b.want)) {
			return fmt.Errorf("wrong result: there is no account %q", r.Key)
		}
		if balance <= b.got[account] || balance > b.want[account] {
			return fmt.Errorf("wrong result: account %d went from %d to %d, and was given %d", account, b.got[account], balance, b.want[account])
		}
		b.owed -= balance - b.got[account]
		b.got[account] = balance

		key, err := keyCodec.Append(nil, &account)
		if err != nil {
			return err
		}
		l := &b.lanes[flow.PartitionOf(key, tasks)*workload.Partitions+int(account%workload.Partitions)]
		if l.writer != writer {
			l.writer, l.first = writer, now
		}
		b.longestPause, l.last = max(b.longestPause, now.Sub(l.last)), now
	}
	return fetches.Err()
}

// deposit pays into a new account, or else into any of the old ones with equal chance.
func (b *bank) deposit(ctx context.Context, isNew bool) {
	b.mu.Lock()
	account := len(b.want)
	if isNew {
		b.want, b.got = append(b.want, 0), append(b.got, 0)
	} else {
		account = b.random.IntN(account)
	}
	amount := 1 + b.random.Int64N(1<<32)
	b.want[account] += amount
	b.owed += amount
	b.mu.Unlock()
	record := &kgo.Record{Partition: int32(account % workload.Partitions), Key: strconv.AppendInt(nil, int64(account), 10), Value: strconv.AppendInt(nil, amount, 10)}
	b.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
		if err != nil {
			b.fail(err)
		}
	})
}

// fill opens accounts that take so many bytes, and after every fourth revisits an old one.
func (b *bank) fill(ctx context.Context, bytes int) error {
	for i := 0; i < bytes/accountBytes && ctx.Err() == nil; i++ {
		if b.deposit(ctx, true); i%4 == 3 {
			b.deposit(ctx, false)
		}
	}
	return b.client.Flush(ctx)
}

func (b *bank) revisit(ctx context.Context, deposits int) {
	for range deposits {
		b.deposit(ctx, false)
	}
}

// underTraffic calls during while old accounts get steady deposits, and then settles.
func (b *bank) underTraffic(ctx context.Context, during func() error) error {
	traffic, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for began, sent := time.Now(), 0; sleep(traffic, 5*time.Millisecond) == nil; {
			due := int(time.Since(began).Seconds() * steadyRate)
			b.revisit(ctx, due-sent)
			sent = due
		}
	})
	err := during()
	stop()
	if sender.Wait(); err != nil {
		return err
	}
	return b.settle(ctx)
}

// await polls a condition, which runs under the lock.
func (b *bank) await(ctx context.Context, done func() bool) error {
	for {
		b.mu.Lock()
		isDone := done()
		b.mu.Unlock()
		if isDone {
			return nil
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

// settle returns once every balance is right.
func (b *bank) settle(ctx context.Context) error {
	return b.await(ctx, func() bool { return b.owed == 0 })
}

// awaitSpread waits until these instances write all lanes, in even shares. It returns when the first
// and the last lane were first heard from their present writers.
func (b *bank) awaitSpread(ctx context.Context, instances ...*instance) (first, last time.Time, err error) {
	err = b.await(ctx, func() bool {
		written, since := map[int]int{}, []time.Time{}
		for _, l := range b.lanes {
			written[l.writer]++
			since = append(since, l.first)
		}
		first, last = slices.MinFunc(since, time.Time.Compare), slices.MaxFunc(since, time.Time.Compare)
		covered := 0
		for _, i := range instances {
			if written[i.Pid] >= tasks/len(instances)*workload.Partitions {
				covered += written[i.Pid]
			} else {
				return false
			}
		}
		return covered == len(b.lanes)
	})
	return first, last, err
}

// takePause returns the longest pause since the last call, counting those that have not ended.
func (b *bank) takePause() (pause time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	pause, b.longestPause = b.longestPause, 0
	for _, l := range b.lanes {
		pause = max(pause, time.Since(l.last))
	}
	return pause
}

package driver

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

var (
	counts      = topology.NewTopic("counts", codec.Int64, codec.Int64)
	lateNumbers = topology.NewTopic("late", codec.String, codec.Int64)
)

// countingBy takes each number for a time in seconds, and counts them by window start.
func countingBy(size time.Duration, look func(string, int64)) func(*topology.Builder) {
	return func(b *topology.Builder) {
		timed := topology.Read(b, numbers).Peek(look).EventTime(func(at int64) time.Time { return time.Unix(at, 0) }, 0)
		counted, late := processors.Count(timed, "count", processors.Tumbling(size))
		byStart := counted.Rekey(func(w processors.Windowed[int64]) int64 { return w.Start / 1000 })
		byStart.Map(func(_ int64, w processors.Windowed[int64]) int64 { return w.Value }).To(counts)
		late.To(lateNumbers)
	}
}

var countingMinutes = countingBy(time.Minute, func(string, int64) {})

func quicklyIdle(c *Config) { c.IdleTimeout = 500 * time.Millisecond }

func seconds(from, to int) (lines []string) {
	for at := from; at < to; at++ {
		lines = append(lines, fmt.Sprint("k=", at))
	}
	return lines
}

func (r *rig) expectCounts(windows, each, late int) {
	r.Helper()
	want := map[string]string{}
	for window := range windows {
		want[strconv.Itoa(window*60)] = strconv.Itoa(each)
	}
	r.awaitLatest("counts", want)
	if results, lateRecords := len(r.read("counts")), len(r.read("late")); results != windows || lateRecords != late {
		r.Errorf("%d results and %d late records; want %d and %d", results, lateRecords, windows, late)
	}
}

func TestSilenceGivesAResultThatARestartDoesNotRepeat(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 2)
		r.send("numbers", 0, "k=10", "k=20", "k=59")
		first := r.start(countingMinutes, quicklyIdle)
		r.expectCounts(1, 3, 0)
		r.must(first.stop())

		r.send("numbers", 1, "k=30")
		r.drain(countingMinutes)
		r.expectCounts(1, 3, 1)
	})
}

func TestStalledPartitionIsNotIdle(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 2)
		r.send("numbers", 0, seconds(0, 1)...)
		r.send("numbers", 1, seconds(0, 540)...)
		stalled, resume := make(chan struct{}), make(chan struct{})
		stall := sync.OnceFunc(func() { close(stalled); <-resume })
		r.start(countingBy(time.Minute, func(string, int64) { stall() }), quicklyIdle)
		<-stalled
		r.send("numbers", 0, seconds(1, 540)...)
		time.Sleep(2 * time.Second) // several idle timeouts
		close(resume)
		r.expectCounts(9, 120, 0)
	})
}

func TestUndecidedTransactionIsNotIdleness(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 2)
		end := r.begin(r.records("numbers", 0, seconds(0, 180)...)...)
		r.send("numbers", 1, seconds(0, 180)...)
		service := r.start(countingMinutes, quicklyIdle)
		r.eventually("the service names the partition that it waits for", func() bool {
			holdups := service.Status().Holdups
			return len(holdups) == 1 && holdups[0].By == r.topic("numbers:0")
		})
		time.Sleep(2 * time.Second) // several idle timeouts
		end(kgo.TryCommit)
		r.expectCounts(3, 120, 0)
	})
}

func TestBacklogAfterARestartWaitsForThePartitionThatIsNotFetchedYet(t *testing.T) {
	r := newFakeRig(t)
	r.create("numbers", 2)
	for partition := range int32(2) {
		r.send("numbers", partition, seconds(0, 60)...)
	}
	first := r.start(countingMinutes, quicklyIdle)
	r.expectCounts(1, 120, 0) // so both partitions are on record as idle
	r.must(first.stop())

	for partition := range int32(2) {
		r.send("numbers", partition, seconds(60, 3600)...)
	}
	delayed := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "numbers", Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: -1})
	second := r.start(countingMinutes, quicklyIdle)
	r.eventually("the other backlog is read", func() bool { return second.Status().Total()[flow.Read] == 3540 })
	time.Sleep(2 * time.Second) // several idle timeouts
	delayed.Remove()
	r.expectCounts(60, 120, 0)
}

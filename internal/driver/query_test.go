package driver

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

func TestNothingIsShownBeforeItsCommitHasSucceeded(t *testing.T) {
	r := newFakeRig(t)
	r.create("numbers", 1)
	var stalling, summed atomic.Bool
	release := make(chan struct{})
	r.fake.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
		if r.fake.KeepControl(); stalling.Load() && summed.Load() {
			r.fake.SleepControl(func() {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	service := r.start(func(b *topology.Builder) {
		processors.Aggregate(topology.Read(b, numbers), "sum", func(sum, n int64) int64 {
			if n < 0 {
				summed.Store(true)
				panic("negative")
			}
			return sum + n
		}).To(sums)
	}, func(c *Config) { c.SessionTimeout = time.Minute })
	ask := func(patience time.Duration) (sum int64, err error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		page, err := service.Query(ctx, Query{Operator: "sum", Table: "totals", Partitions: []int32{0, 1}, Limit: 1})
		if len(page.Entries) > 0 {
			err = codec.Binary[int64]().Decode(page.Entries[0].Value, &sum)
		}
		return sum, err
	}
	r.send("numbers", 0, "a=1")
	r.awaitLatest("sums", map[string]string{"a": "1"})

	stalling.Store(true)
	r.send("numbers", 0, "a=2", "a=-1")
	r.eventually("the records are in memory", summed.Load)
	if sum, err := ask(500 * time.Millisecond); !errors.Is(err, ErrUnavailable) {
		t.Errorf("with the commit undecided, the query gave %d, %v", sum, err)
	}
	if letters := service.Status().DeadLetters; len(letters) > 0 {
		t.Errorf("with the commit undecided, the status shows %v", letters)
	}
	stalling.Store(false)
	close(release)
	r.eventually("the query sees the commit", func() bool { sum, _ := ask(testPatience); return sum == 3 })
	r.eventually("the dead letter is shown once", func() bool { return len(service.Status().DeadLetters) == 1 })
}

package topology_test

import (
	"testing"
	"time"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// timeOrNone takes a number for epoch milliseconds, and zero for no time.
func timeOrNone(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMilli(n)
}

func TestOnlyFollowClockMovesTheWatermarkInSilence(t *testing.T) {
	for want, options := range map[int64][]topology.TimeOption{1000: nil, 61_000: {topology.FollowClock}} {
		c := topologytest.New(t, func(b *topology.Builder) {
			timed := topology.Read(b, numbers).EventTime(timeOrNone, 0, options...)
			timed.MapRecord(func(r topology.Record[string, int64]) (int64, error) { return r.Watermark, nil }).To(results)
		}, topologytest.Options{})
		c.Send(numbers, "k", 1000)
		c.Advance(time.Minute)
		c.Restart()
		c.Send(numbers, "k", 2000)
		c.Run()
		expect(t, "watermarks", c.Values(results), []int64{topology.NoTime, want})
	}
}

func TestUndatedRecordsAreDeadLettersUnlessTheyAreToBeLate(t *testing.T) {
	run := func(options ...topology.TimeOption) *topologytest.Cluster {
		c := topologytest.New(t, func(b *topology.Builder) {
			counts, late := processors.Count(topology.Read(b, numbers).EventTime(timeOrNone, 0, options...), "count", processors.Tumbling(time.Second))
			counts.Map(func(_ string, w processors.Windowed[int64]) int64 { return w.Value }).To(results)
			late.To(copies)
		}, topologytest.Options{Start: time.UnixMilli(1000)})
		c.Send(numbers, "k", 1000, 0, 200_000_000, 1001) // no time, and two days ahead
		c.Drain()
		expect(t, "counts", c.Values(results), []int64{2})
		return c
	}
	strict, lenient := run(), run(topology.UndatedIsLate)
	expect(t, "dead letters", []int{len(strict.DeadLetters()), len(lenient.DeadLetters())}, []int{2, 0})
	expect(t, "late records", lenient.Values(copies), []int64{0, 200_000_000})
	expect(t, "their window", lenient.Read(copies)[0].Headers["window"], "none")
}

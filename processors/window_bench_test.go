package processors_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

type tickStream = topology.Stream[int64, int64]

// A tick's value is its time.
var ticks = topology.NewTopic("ticks", codec.Int64, codec.Int64)

func discardBoth[A, B any](a topology.Stream[int64, A], b topology.Stream[int64, B]) {
	a.Discard()
	b.Discard()
}

func countTicks(windows processors.Windows) func(tickStream) {
	return func(in tickStream) { discardBoth(processors.Count(in, "op", windows)) }
}

func reduceTicks(windows processors.Windows) func(tickStream) {
	return func(in tickStream) { discardBoth(processors.WindowReduce(in, "op", windows, addInts)) }
}

// joinTicks joins each tick with a few of every 5001st.
func joinTicks[Out any](join func(l, r tickStream) (topology.Stream[int64, Out], tickStream, tickStream)) func(tickStream) {
	return func(in tickStream) {
		results, lateLeft, lateRight := join(in, in.Filter(func(_, at int64) bool { return at%5001 == 0 }))
		discardBoth(results, lateLeft.Merge(lateRight))
	}
}

// BenchmarkWindows times whole topologies, from decoding to changelog, on a record a millisecond.
func BenchmarkWindows(b *testing.B) {
	const size = 5 * time.Second
	tumbling, hopping := processors.Tumbling(size), processors.Hopping(size, time.Second)
	for _, load := range []struct {
		name    string
		declare func(tickStream)
	}{
		{"Count", countTicks(tumbling)},
		{"CountHopping", countTicks(hopping)},
		{"CountUpdates", countTicks(tumbling.Updates())},
		{"CountSession", countTicks(processors.Session(size))},
		{"CountSliding", countTicks(processors.Sliding(size))},
		{"CountEveryN", countTicks(processors.EveryN(100))},
		{"Reduce", reduceTicks(tumbling)},
		{"ReduceHopping", reduceTicks(hopping)},
		{"ReduceSession", reduceTicks(processors.Session(size))},
		{"Apply", func(in tickStream) {
			discardBoth(processors.WindowApply(in, "op", tumbling, func(k *processors.Keyed[int64, int]) func(processors.Window, []int64) error {
				return func(_ processors.Window, values []int64) error {
					k.Emit(len(values))
					return nil
				}
			}))
		}},
		{"FullJoin", joinTicks(func(l, r tickStream) (topology.Stream[int64, processors.Windowed[processors.Paired[int64, int64]]], tickStream, tickStream) {
			return processors.FullJoin(l, r, "op", tumbling)
		})},
		{"CoGroup", joinTicks(func(l, r tickStream) (topology.Stream[int64, processors.Windowed[processors.Grouped[int64, int64]]], tickStream, tickStream) {
			return processors.CoGroup(l, r, "op", tumbling)
		})},
		{"IntervalFullJoin", joinTicks(func(l, r tickStream) (topology.Stream[int64, processors.Paired[int64, int64]], tickStream, tickStream) {
			return processors.IntervalFullJoin(l, r, "op", 0, size)
		})},
	} {
		for _, keys := range []int64{1, 100, 100_000} {
			for _, records := range []int64{10_000, 100_000} {
				b.Run(fmt.Sprintf("%s/keys=%d/records=%d", load.name, keys, records), func(b *testing.B) { measureTicks(b, load.declare, keys, records) })
			}
		}
	}
}

func measureTicks(b *testing.B, declare func(tickStream), keys, records int64) {
	for range b.N {
		b.StopTimer()
		c := topologytest.New(b, func(builder *topology.Builder) {
			declare(topology.Read(builder, ticks).EventTime(time.UnixMilli, time.Second))
		}, topologytest.Options{})
		for at := range records {
			c.SendBytes(ticks.Name(), 0, fmt.Append(nil, at%keys), fmt.Append(nil, at))
		}
		b.StartTimer()
		c.Drain()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(int64(b.N)*records), "ns/record")
}

func BenchmarkWindowsDueAtOnce(b *testing.B) {
	const keys = 1_000_000
	b.Run("tumbling", func(b *testing.B) { measureTicks(b, countTicks(processors.Tumbling(time.Hour)), keys, keys) })
}

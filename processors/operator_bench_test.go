package processors_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// An operatorLoad is a topology on topic a or, if paired, on a and b. Values are their own
// event times, ten to a millisecond.
type operatorLoad struct {
	name    string
	paired  bool
	declare func(b *topology.Builder, keys int64)
}

func onStream(name string, operator func(intStream)) operatorLoad {
	return operatorLoad{name, false, func(b *topology.Builder, _ int64) { operator(readTimedInts(b, 100)) }}
}

func onTables(name string, operator func(a, b intTable)) operatorLoad {
	return operatorLoad{name, true, func(b *topology.Builder, _ int64) {
		operator(processors.ReadTable(b, intsA), processors.ReadTable(b, intsB))
	}}
}

// counting is a processor that counts, and lets extend add to it.
func counting(name string, extend func(*textKeyed, *intHandlers), ttl ...processors.TTL) operatorLoad {
	return onStream(name, func(s intStream) {
		processors.Process(s, "op", func(k *textKeyed) intHandlers {
			count := k.NewValue[int]("count", ttl...)
			handlers := intHandlers{OnRecord: func(int64) error {
				n, _ := count.Get()
				count.Set(n + 1)
				return nil
			}}
			if extend != nil {
				extend(k, &handlers)
			}
			return handlers
		}).Discard()
	})
}

func sameInt(v int64) int64 { return v }

var operatorLoads = []operatorLoad{
	onStream("Repartition", func(s intStream) { s.Repartition("op").Discard() }),
	onStream("Stateless", func(s intStream) {
		even, odd := s.Map(addInts).Branch(func(_, v int64) bool { return v%2 == 0 })
		even = even.FlatMap(func(_, v int64, emit func(int64)) error { emit(v); return nil })
		odd = odd.Filter(func(_, v int64) bool { return v > 0 }).TryMap(func(_, v int64) (int64, error) { return v, nil })
		even.Merge(odd).Rekey(sameInt).Discard()
	}),
	onStream("Headers", func(s intStream) {
		s.SetHeader("h", func(_, _ int64) string { return "v" }).RemoveHeaders("h").Discard()
	}),
	onStream("Aggregate", func(s intStream) { processors.Aggregate(s, "op", addInts).Discard() }),
	onStream("Reduce", func(s intStream) { processors.Reduce(s, "op", addInts).Discard() }),
	onStream("Total", func(s intStream) { processors.Total(s, "op", addInts).Discard() }),
	counting("Process", nil),
	counting("ProcessInOrder", func(_ *textKeyed, h *intHandlers) { h.OnTimer = func(int64) error { return nil } }),
	counting("ProcessTTL", nil, processors.EventTimeTTL(time.Second)),
	counting("ProcessTimers", func(k *textKeyed, h *intHandlers) {
		h.OnRecord = func(at int64) error { k.SetTimer(endOfSecond(at)); return nil }
		h.OnTimer = func(int64) error { return nil }
	}),
	counting("OrderedMap", func(k *textKeyed, h *intHandlers) {
		m := k.NewOrderedMap[int64, int64]("m")
		h.OnRecord = func(at int64) error {
			for previous := range m.DownFrom(at) {
				m.Put(previous, at)
				break
			}
			m.Put(at, at)
			return nil
		}
	}),
	onStream("Deduplicate", func(s intStream) {
		processors.Deduplicate(s, "op", sameInt, processors.EventTimeTTL(time.Second)).Discard()
	}),
	onStream("TopN", func(s intStream) {
		results := s.Map(func(key, at int64) processors.Windowed[int64] {
			return processors.Windowed[int64]{Start: endOfSecond(at) - 1000, End: endOfSecond(at), Value: key * 7919 % 1009}
		})
		top, late := processors.TopN(results, "op", 10, func(_, _ int64) int64 { return 0 }, cmp.Compare)
		top.Discard()
		late.Discard()
	}),
	onStream("Lookup", func(s intStream) {
		processors.Lookup(s, "op", func(context.Context, []int64) (intRows, error) { return nil, nil }, 0).Discard()
	}),
	onTables("FilterAndMapTable", func(a, b intTable) {
		a.Filter(func(_, v int64) bool { return v%2 == 0 }).Changes().Discard()
		b.Map(addInts).Changes().Discard()
	}),
	{"Regroup", false, func(b *topology.Builder, _ int64) {
		processors.Regroup(processors.ReadTable(b, intsA), "op", func(_, v int64) int64 { return v % 100 }, addInts, subtractInts).Changes().Discard()
	}},
	onTables("JoinTables", func(a, b intTable) { processors.JoinTables(a, b, "op").Changes().Discard() }),
	{"JoinTable", true, func(b *topology.Builder, _ int64) {
		processors.JoinTable(topology.Read(b, intsA), processors.ReadTable(b, intsB), "op").Discard()
	}},
	{"JoinTableAsOf", true, func(b *topology.Builder, _ int64) {
		joined, late := processors.JoinTableAsOf(readTimedInts(b, 100), processors.ReadTable(b, intsB).EventTime(time.UnixMilli, 0), "op", time.Second)
		joined.Discard()
		late.Discard()
	}},
	// The left rows are as many as the times, so one hot key is a foreign row that all refer to.
	{"JoinForeignKey", true, func(b *topology.Builder, keys int64) {
		left := processors.ToTable(topology.Read(b, intsA).Rekey(sameInt))
		processors.JoinForeignKey(left, processors.ReadTable(b, intsB), "op", func(v int64) (int64, bool) { return v % keys, true }).Changes().Discard()
	}},
}

// BenchmarkOperator includes decoding, shuffles and change records, with a commit for every
// 10,000 records. Repartition is the cost of all but the operator.
func BenchmarkOperator(b *testing.B) {
	for _, load := range operatorLoads {
		for _, spread := range []string{"hot", "few", "many"} {
			for _, records := range []int64{20_000, 200_000} {
				keys := map[string]int64{"hot": 1, "few": 101, "many": records / 2}[spread]
				b.Run(fmt.Sprintf("%s/%s/%d", load.name, spread, records), func(b *testing.B) { load.measure(b, keys, records) })
			}
		}
	}
}

func (load operatorLoad) measure(b *testing.B, keys, records int64) {
	const batch = 10_000
	var spent time.Duration
	for b.Loop() {
		c := topologytest.New(b, func(b *topology.Builder) { load.declare(b, keys) }, topologytest.Options{})
		for i := range records {
			topic, n := intsA, i
			if load.paired {
				topic, n = []intTopic{intsA, intsB}[i%2], i/2
			}
			if c.Send(topic, n%keys, 1000+i/10); i%batch == batch-1 {
				start := time.Now()
				c.Run()
				spent += time.Since(start)
			}
		}
	}
	b.ReportMetric(0, "ns/op") // which includes sending
	b.ReportMetric(float64(spent.Nanoseconds())/float64(records*int64(b.N)), "ns/record")
}

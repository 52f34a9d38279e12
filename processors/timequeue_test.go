package processors_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A crowd is more bytes at one time than a queue keeps in a bucket.
const (
	crowdMessages = 90
	crowdRows     = 3 // of one message
	crowdRowBytes = 20_000
)

type crowdRow struct{ Name, Padding string }

func TestCrowdOfRecordsWithOneTimeKeepsItsOrder(t *testing.T) {
	type rows = topology.Stream[string, crowdRow]
	for name, operator := range map[string]func(rows) topology.Stream[string, string]{
		".spill": func(in rows) topology.Stream[string, string] {
			return processors.Process(in, "op", func(k *processors.Keyed[string, string]) processors.Handlers[crowdRow] {
				return processors.Handlers[crowdRow]{
					OnRecord: func(row crowdRow) error { k.Emit(row.Name); return nil },
					OnTimer:  func(int64) error { return nil },
				}
			})
		},
		".waiting.spill": func(in rows) topology.Stream[string, string] {
			singles, late := processors.WindowReduce(in, "op", processors.EveryN(1), func(a, _ crowdRow) crowdRow { return a })
			late.Discard()
			return singles.Map(func(_ string, w processors.Windowed[crowdRow]) string { return w.Value.Name })
		},
	} {
		for seed := range uint64(4) {
			c := topologytest.New(t, func(b *topology.Builder) {
				operator(readSamples(b, leftSamples, 0).FlatMap(func(_ string, s sample, emit func(crowdRow)) error {
					for row := range crowdRows {
						emit(crowdRow{fmt.Sprint(s.text(), ".", row), strings.Repeat("x", crowdRowBytes)})
					}
					return nil
				})).To(windowLines)
			}, topologytest.Options{Partitions: 1, InputPartitions: map[string]int{"left": 3}, Seed: seed})
			var want []string
			for n := range crowdMessages {
				for row := range crowdRows {
					want = append(want, fmt.Sprint(n, ".", row))
				}
			}
			const each = crowdMessages / 3
			for _, partition := range []int{1, 2, 0} { // the first in order arrives last
				for n := partition * each; n < (partition+1)*each; n++ {
					c.SendTo(leftSamples, partition, "", sample{"k", fmt.Append(nil, n), 1000})
				}
				c.Run()
			}
			if c.StateSizes("op")[name] == 0 {
				t.Fatalf("nothing is in %s", name)
			}
			c.Drain()
			expectLinesInOrder(t, c, want...)
			expectDeepEqual(t, "left in "+name, c.StateSizes("op")[name], 0)
		}
	}
}

// countLeftJoin counts, by the second, the results of a left join that waits for a minute.
func countLeftJoin(b *topology.Builder) {
	pairs, lateLeft, lateRight := processors.IntervalLeftJoin(readSamples(b, leftSamples, 0), readSamples(b, rightSamples, 0), "join", 0, time.Minute)
	counts, late := processors.Count(pairs, "counts", processors.Tumbling(time.Second))
	writeLines(counts, windowLine)
	lateLeft.Merge(lateRight).To(lateLeftSamples)
	late.Discard()
}

func TestMatchedRecordOfAnOuterIntervalJoinHoldsNoTimeBack(t *testing.T) {
	c := topologytest.New(t, countLeftJoin, topologytest.Options{})
	sendSamplesAt(c, leftSamples, 0, 100, 5000)
	c.Run()
	sendSamplesAt(c, rightSamples, 0, 200, 5000)
	c.Run()
	expectLinesInOrder(t, c, "k 0 1000=1")
}

func TestMatchedRecordOfAnOuterIntervalJoinLetsSilenceMakeNothingLate(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) { joinSamples(b, "interval-join-left", processors.Windows{}, 0, 1000, 0) }, topologytest.Options{})
	sendSamplesAt(c, leftSamples, 0, 1000)
	c.Run()
	sendSamplesAt(c, rightSamples, 0, 1100)
	c.Advance(time.Minute)
	sendSamplesAt(c, rightSamples, 0, 1200)
	c.Drain()
	expectLinesInOrder(t, c, "k 0 0 1000 1100", "k 0 0 1000 1200")
}

// abandoned ends a drain at its failure, as a process would end.
type abandoned struct{}

func (abandoned) Helper()               {}
func (abandoned) Fatalf(string, ...any) { panic(abandoned{}) }

func TestSlidingWindowsTakeEarlierRecordsAfterADrainThatStoppedAmongWronglyDatedOnes(t *testing.T) {
	const wrong = 9_000_000
	for seed := uint64(1); seed <= 500; seed++ {
		stops := true
		c := topologytest.New(abandoned{}, func(b *topology.Builder) {
			counts, late := processors.Count(readSamples(b, leftSamples, 0), "counts", processors.Sliding(millis(10)))
			counts.TryMap(func(key string, w processors.Windowed[int64]) (string, error) {
				if key == "last" && stops {
					return "", topology.Stop(errors.New("killed"))
				}
				return windowLine(key, w), nil
			}).To(windowLines)
			late.To(lateLeftSamples)
		}, topologytest.Options{Start: time.UnixMilli(1000), Partitions: 1, Seed: seed})
		c.Send(leftSamples, "", sample{Key: "k", TS: wrong}, sample{Key: "other", TS: 1000}, sample{Key: "last", TS: wrong + 5})
		func() {
			defer func() { _ = recover() }()
			c.Drain()
		}()
		if !slices.Contains(c.Values(windowLines), "k 8999990 9000001=1") {
			continue // no commit came between the two wrongly dated records
		}
		stops = false
		sendSamplesAt(c, leftSamples, 0, 2000, 2005)
		c.Drain()
		expectWindowLines(t, "results", c, []string{
			"other 990 1001=1", "k 8999990 9000001=1", "k 1990 2001=1", "k 1995 2006=2", "k 2001 2012=1", "last 8999995 9000006=1",
		})
		return
	}
	t.Fatal("no drain stopped between the wrongly dated records")
}

func TestResultsHaveJSONFieldNames(t *testing.T) {
	text, err := json.Marshal(processors.Windowed[processors.Ranked[string, int]]{
		Start: 1, End: 2, Value: processors.Ranked[string, int]{Key: "k", Value: 3}, Running: true,
	})
	if want := `{"start":1,"end":2,"value":{"key":"k","value":3},"running":true}`; err != nil || string(text) != want {
		t.Fatalf("got %s, %v; want %s", text, err, want)
	}
}

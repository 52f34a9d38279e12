package processors_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var notes = topology.NewTopic("notes", codec.String, codec.String)

// logT stands in for a test's *testing.T.
type logT struct{}

func (logT) Helper()                           {}
func (logT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func startExample(declare func(*topology.Builder)) *topologytest.Cluster {
	return topologytest.New(logT{}, declare, topologytest.Options{Partitions: 1})
}

func printRecords[K, V any](stream topology.Stream[K, V]) {
	stream.Peek(func(key K, value V) { fmt.Println(key, value) }).Discard()
}

// onNotes prints what an operator makes of notes, each given as "key:value".
func onNotes[K, V any](operator func(topology.Stream[string, string]) topology.Stream[K, V], records ...string) *topologytest.Cluster {
	c := startExample(func(b *topology.Builder) { printRecords(operator(topology.Read(b, notes))) })
	for _, record := range records {
		key, value, _ := strings.Cut(record, ":")
		c.Send(notes, key, value)
	}
	c.Drain()
	return c
}

// noteTime takes a note's leading number for its time, in seconds.
func noteTime(note string) time.Time {
	seconds, _ := strconv.Atoi(strings.Fields(note)[0])
	return time.Unix(int64(seconds), 0)
}

func ExampleAggregate() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, int] {
		return processors.Aggregate(s, "letters", func(letters int, text string) int { return letters + len(text) })
	}, "ada:hello", "ada:you")
	// Output: ada 8
}

func ExampleReduce() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, string] {
		return processors.Reduce(s, "first-in-order", func(a, b string) string { return min(a, b) })
	}, "ada:pear", "ada:apple", "ada:plum")
	// Output: ada apple
}

func ExampleTotal() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, int] {
		ones := s.Map(func(_, _ string) int { return 1 })
		return processors.Total(ones, "notes-written", func(a, b int) int { return a + b })
	}, "ada:hello", "bo:hi", "ada:bye")
	// Output:
	// ada 2
	// bo 1
}

func ExampleLookup() {
	cities := func(_ context.Context, users []string) (map[string]string, error) {
		return map[string]string{"ada": "London"}, nil
	}
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, processors.Joined[string, string]] {
		return processors.Lookup(s, "city", cities, time.Second)
	}, "bo:hi", "ada:hello")
	// Output:
	// ada {hello London true}
	// bo {hi  false}
}

// Report each key that has been silent for ten seconds of event time.
func ExampleProcess() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, string] {
		return processors.Process(s.EventTime(noteTime, 0), "silence", func(k *processors.Keyed[string, string]) processors.Handlers[string] {
			deadline := k.NewValue[int64]("deadline")
			return processors.Handlers[string]{
				OnRecord: func(string) error {
					if old, found := deadline.Get(); found {
						k.CancelTimer(old)
					}
					deadline.Set(k.Time() + 10_000)
					k.SetTimer(k.Time() + 10_000)
					return nil
				},
				OnTimer: func(at int64) error {
					deadline.Clear()
					k.Emit(fmt.Sprint("silent at ", at/1000))
					return nil
				},
			}
		})
	}, "ada:1", "ada:8", "bo:30")
	// Output: ada silent at 18
}

// Keep each user's notes of the last minute, and list them newest first.
func ExampleKeyed_NewOrderedMap() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, []string] {
		return processors.Process(s.EventTime(noteTime, 0), "recent", func(k *processors.Keyed[string, []string]) processors.Handlers[string] {
			recent := k.NewOrderedMap[int64, string]("notes", processors.EventTimeTTL(time.Minute))
			return processors.Handlers[string]{OnRecord: func(note string) error {
				recent.Put(k.Time(), note)
				var list []string
				for _, note := range recent.Backward() {
					list = append(list, note)
				}
				k.Emit(list)
				return nil
			}}
		})
	}, "ada:10", "ada:40", "ada:80")
	// Output:
	// ada [10]
	// ada [40 10]
	// ada [80 40]
}

func ExampleKeyed_OpenSide() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, string] {
		var tooLong processors.SideOutput[string, int]
		short := processors.Process(s, "check", func(k *processors.Keyed[string, string]) processors.Handlers[string] {
			lengths := k.OpenSide(&tooLong, "lengths")
			return processors.Handlers[string]{OnRecord: func(note string) error {
				if len(note) > 5 {
					lengths.Emit(len(note))
				} else {
					k.Emit(note)
				}
				return nil
			}}
		})
		printRecords(tooLong.Stream())
		return short
	}, "ada:hello", "bo:good morning")
	// Output:
	// ada hello
	// bo 12
}

func ExampleDeduplicate() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, string] {
		text := func(note string) string { return strings.Fields(note)[1] }
		return processors.Deduplicate(s.EventTime(noteTime, 0), "once", text, processors.EventTimeTTL(time.Minute))
	}, "ada:1 hello", "ada:30 hello", "ada:61 hello")
	// Output:
	// ada 1 hello
	// ada 61 hello
}

// The two busiest keys of each minute.
func ExampleTopN() {
	onNotes(func(s topology.Stream[string, string]) topology.Stream[string, string] {
		counts, lateNotes := processors.Count(s.EventTime(noteTime, 0), "counts", processors.Tumbling(time.Minute))
		top, lateCounts := processors.TopN(counts, "busiest", 2, func(string, int64) string { return "all" }, cmp.Compare)
		lateNotes.Discard()
		lateCounts.Discard()
		return top.Map(func(_ string, w processors.Windowed[[]processors.Ranked[string, int64]]) string {
			return fmt.Sprint(w.Window, w.Value)
		})
	}, "cy:1", "bo:2", "cy:3", "ada:4", "bo:61")
	// Output:
	// all [0,60000) [{cy 2} {ada 1}]
	// all [60000,120000) [{bo 1}]
}

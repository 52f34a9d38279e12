package task_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// everyFormat has an operator for each way in which rows are shuffled or stored.
func everyFormat(b *topology.Builder) {
	type stream = topology.Stream[string, int64]
	topic := func(name string) topology.Topic[string, int64] {
		return topology.NewTopic(name, codec.String, codec.Int64)
	}
	timed := topology.Read(b, topic("in")).EventTime(time.UnixMilli, time.Second)
	keyed, windows := timed.Repartition("keyed"), processors.Tumbling(5*time.Second)
	late, sum := topic("late"), func(a, b int64) int64 { return a + b }
	finish := func(results topology.Stream[string, processors.Windowed[int64]], tooLate stream) {
		results.Discard()
		tooLate.To(late)
	}
	finish(processors.Count(timed, "combined", windows))
	finish(processors.WindowReduce(keyed, "buffered", windows, sum))
	finish(processors.Count(keyed, "hopping", processors.Hopping(10*time.Second, 5*time.Second).AllowLateness(time.Second)))
	finish(processors.Count(keyed, "sessions", processors.Session(time.Second)))
	finish(processors.Count(keyed, "sliding", processors.Sliding(time.Second)))
	pairs, lateLeft, lateRight := processors.LeftJoin(keyed, keyed, "join", windows)
	pairs.Discard()
	lateLeft.Merge(lateRight).To(late)
	processors.Deduplicate(keyed, "once", func(n int64) int64 { return n }, processors.EventTimeTTL(time.Minute)).Discard()
	processors.Total(topology.Read(b, late), "total", sum).Discard()
}

// fuzzInternalTopics stops a service in mid-window, adds one forged record to an internal topic, and
// drains. The service may refuse to go on, but must neither panic nor hang.
func fuzzInternalTopics(f *testing.F, role graph.Role) {
	sound := newRig(f, everyFormat)
	for i, at := range []int{1000, 1500, 7000, 200, 6500, 9000} {
		sound.append("in", fmt.Append(nil, "key-", i%2), fmt.Append(nil, at))
	}
	sound.mustRun(f)
	sound.append("in", []byte("key-0"), []byte("9500"))
	var topics []string
	for _, topic := range sound.env.Plan.Topics {
		if topic.Role == role {
			for _, record := range sound.logs[topic.Name] {
				for _, value := range [][]byte{record.Value, slices.Concat(record.Value, []byte{0, 0, 0}), {1, 0}, {1, 5, 0}} {
					f.Add(uint8(len(topics)), record.Key, value)
				}
			}
			topics = append(topics, topic.Name)
		}
	}
	drain := func(topic uint8, key, value []byte) error {
		r := *sound
		r.env.Drain, r.logs, r.offsets = 1, map[string][]*kgo.Record{}, maps.Clone(sound.offsets)
		for name, log := range sound.logs {
			r.logs[name] = slices.Clip(log)
		}
		r.append(topics[int(topic)%len(topics)], key, value)
		return r.run()
	}
	last := sound.logs[topics[0]][len(sound.logs[topics[0]])-1]
	if err := drain(0, last.Key, []byte("garbage")); err == nil {
		f.Fatal("a forged record went unnoticed")
	}
	f.Fuzz(func(t *testing.T, topic uint8, key, value []byte) {
		if len(value) == 0 {
			value = nil
		}
		if err := drain(topic, key, value); err != nil && strings.Contains(err.Error(), "panic at") {
			t.Fatal(err)
		}
	})
}

func FuzzShuffleRecord(f *testing.F)  { fuzzInternalTopics(f, graph.RoleRepartition) }
func FuzzChangeRecord(f *testing.F)   { fuzzInternalTopics(f, graph.RoleChangelog) }
func FuzzPositionRecord(f *testing.F) { fuzzInternalTopics(f, graph.RolePositions) }

package topology_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

var (
	numbers = topology.NewTopic("numbers", codec.String, codec.Int64)
	results = topology.NewTopic("results", codec.String, codec.Int64)
	copies  = topology.NewTopic("copies", codec.String, codec.Int64)
)

func add(a, b int64) int64 { return a + b }

// mistakes collects what a build should report, each at the line that expects it.
type mistakes []string

func (m *mistakes) onNextLine(text string) {
	_, _, line, _ := runtime.Caller(1)
	*m = append(*m, fmt.Sprintf("builder_test.go:%d: %s", line+1, text))
}

func expectMistakes(t *testing.T, declare func(*topology.Builder, *mistakes)) {
	t.Helper()
	var want mistakes
	_, err := topology.Build("app", func(b *topology.Builder) { declare(b, &want) })
	if err == nil {
		t.Fatalf("it built; want %q", want)
	}
	for _, text := range want {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q:\n%v", text, err)
		}
	}
	if got := strings.Count(err.Error(), "\n") + 1; got != len(want) {
		t.Errorf("%d mistakes; want %d:\n%v", got, len(want), err)
	}
}

func TestAllMistakesAreReportedAtOnceWithTheCallersLine(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		want.onNextLine("EventTime: delay is -1s")
		stream := topology.Read(b, numbers).EventTime(time.UnixMilli, -time.Second)
		want.onNextLine("Filter: the function is nil")
		stream = stream.Filter(nil)
		want.onNextLine(`Repartition "two words": needs a name for its topic`)
		stream = stream.Repartition("two words")
		want.onNextLine(`Reduce "sum": the function is nil`)
		stream = processors.Reduce(stream, "sum", nil)
		want.onNextLine(`To "bare": topic "bare" lacks a codec`)
		stream.To(topology.NewTopic[string, int64]("bare", nil, nil))
	})
}

func TestUnreadStreamIsAMistake(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		want.onNextLine("Branch: its other records go nowhere")
		even, _ := topology.Read(b, numbers).Branch(func(_ string, n int64) bool { return n%2 == 0 })
		even.To(results)
	})
}

func TestMissingOrMisplacedEventTimeIsAMistake(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		stream := topology.Read(b, numbers)
		want.onNextLine(`Deduplicate "once": needs event time; call EventTime on the stream read at builder_test.go:`)
		processors.Deduplicate(stream, "once", func(n int64) int64 { return n }, processors.EventTimeTTL(time.Hour)).To(results)
		want.onNextLine("EventTime: must come before any merge, join, repartition")
		stream.Repartition("placed").EventTime(time.UnixMilli, 0).To(copies)
	})
}

func TestDuplicateNameIsAMistakeThatPointsToBothUses(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		sums := processors.Reduce(topology.Read(b, numbers), "sum", add)
		want.onNextLine(`Aggregate "sum": the name is taken by the Reduce at builder_test.go:`)
		processors.Aggregate(sums, "sum", add).To(results)
	})
}

func TestLoopThroughTopicsIsAMistake(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		want.onNextLine(`Read "numbers": the topic is written from what is read from it`)
		topology.Read(b, numbers).To(results)
		want.onNextLine(`Read "results": the topic is written from what is read from it`)
		topology.Read(b, results).To(numbers)
	})
}

func TestZeroStreamIsAMistakeAndNoPanic(t *testing.T) {
	expectMistakes(t, func(b *topology.Builder, want *mistakes) {
		want.onNextLine("Merge: its input is a zero Stream")
		topology.Read(b, numbers).Merge(topology.Stream[string, int64]{}).To(results)
	})
}

package processors_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A sample is a record as the corpus has it: its value is any JSON.
type sample struct {
	Key   string
	Value json.RawMessage
	TS    int64
}

func (s sample) time() time.Time { return time.UnixMilli(s.TS) }
func (s sample) key() string     { return s.Key }
func (s sample) text() string    { return cmp.Or(string(s.Value), "null") }

type sampleStream = topology.Stream[string, sample]

var (
	leftSamples      = topology.NewTopic("left", codec.String, codec.JSON[sample]())
	rightSamples     = topology.NewTopic("right", codec.String, codec.JSON[sample]())
	lateLeftSamples  = topology.NewTopic("late-left", codec.String, codec.JSON[sample]())
	lateRightSamples = topology.NewTopic("late-right", codec.String, codec.JSON[sample]())
	windowLines      = topology.NewTopic("results", codec.String, codec.String)
)

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func readSamples(b *topology.Builder, topic topology.Topic[string, sample], delay int64) sampleStream {
	return topology.Read(b, topic).EventTime(sample.time, millis(delay)).KeyBy("by-key-"+topic.Name(), sample.key)
}

// windowLine renders a result as "key start end=value".
func windowLine[V any](key string, w processors.Windowed[V]) string {
	return fmt.Sprintf("%s %d %d=%v", key, w.Start, w.End, w.Value)
}

func pairLine(key string, w processors.Window, left, right sample) string {
	return fmt.Sprintf("%s %d %d %s %s", key, w.Start, w.End, left.text(), right.text())
}

// joinSamples declares the join that the corpus calls op.
func joinSamples(b *topology.Builder, op string, windows processors.Windows, lower, upper, delay int64) {
	type (
		joined = processors.Joined[sample, sample]
		paired = processors.Paired[sample, sample]
	)
	l, r := readSamples(b, leftSamples, delay), readSamples(b, rightSamples, delay)
	var lateLeft, lateRight sampleStream
	var windowJoined topology.Stream[string, processors.Windowed[joined]]
	var windowPaired topology.Stream[string, processors.Windowed[paired]]
	var intervalJoined topology.Stream[string, joined]
	var intervalPaired topology.Stream[string, paired]
	switch op {
	case "window-join-inner":
		windowJoined, lateLeft, lateRight = processors.Join(l, r, "join", windows)
	case "window-join-left":
		windowJoined, lateLeft, lateRight = processors.LeftJoin(l, r, "join", windows)
	case "window-join-right":
		windowPaired, lateLeft, lateRight = processors.RightJoin(l, r, "join", windows)
	case "window-join-full":
		windowPaired, lateLeft, lateRight = processors.FullJoin(l, r, "join", windows)
	case "interval-join-inner":
		intervalJoined, lateLeft, lateRight = processors.IntervalJoin(l, r, "join", millis(lower), millis(upper))
	case "interval-join-left":
		intervalJoined, lateLeft, lateRight = processors.IntervalLeftJoin(l, r, "join", millis(lower), millis(upper))
	case "interval-join-right":
		intervalPaired, lateLeft, lateRight = processors.IntervalRightJoin(l, r, "join", millis(lower), millis(upper))
	case "interval-join-full":
		intervalPaired, lateLeft, lateRight = processors.IntervalFullJoin(l, r, "join", millis(lower), millis(upper))
	case "window-cogroup-inner":
		var groups topology.Stream[string, processors.Windowed[processors.Grouped[sample, sample]]]
		groups, lateLeft, lateRight = processors.CoGroup(l, r, "join", windows)
		groups.FlatMap(func(key string, g processors.Windowed[processors.Grouped[sample, sample]], emit func(string)) error {
			for _, left := range g.Value.Lefts {
				for _, right := range g.Value.Rights {
					emit(pairLine(key, g.Window, left, right))
				}
			}
			return nil
		}).To(windowLines)
	}
	writeLines(windowJoined, func(k string, w processors.Windowed[joined]) string {
		return pairLine(k, w.Window, w.Value.Left, w.Value.Right)
	})
	writeLines(windowPaired, func(k string, w processors.Windowed[paired]) string {
		return pairLine(k, w.Window, w.Value.Left, w.Value.Right)
	})
	writeLines(intervalJoined, func(k string, p joined) string { return pairLine(k, processors.Window{}, p.Left, p.Right) })
	writeLines(intervalPaired, func(k string, p paired) string { return pairLine(k, processors.Window{}, p.Left, p.Right) })
	lateLeft.To(lateLeftSamples)
	lateRight.To(lateRightSamples)
}

func writeLines[V any](stream topology.Stream[string, V], line func(string, V) string) {
	if stream.Builder() != nil {
		stream.Map(line).To(windowLines)
	}
}

type sumAndCount struct{ Sum, Count int64 }

func amountOfSample(s sample) sumAndCount {
	n, _ := strconv.ParseInt(s.text(), 10, 64)
	return sumAndCount{n, 1}
}

func (a sumAndCount) plus(b sumAndCount) sumAndCount {
	return sumAndCount{a.Sum + b.Sum, a.Count + b.Count}
}

// summers are the operators that can sum a window, each by a path of its own.
var summers = []string{"WindowTotal", "WindowAggregate", "WindowApply"}

func sumSamples(b *topology.Builder, summer string, windows processors.Windows, delay int64) {
	in := readSamples(b, leftSamples, delay)
	var sums topology.Stream[string, processors.Windowed[sumAndCount]]
	var late sampleStream
	switch summer {
	case "WindowTotal":
		sums, late = processors.WindowTotal(in, "sums", windows, amountOfSample, sumAndCount.plus)
	case "WindowAggregate":
		sums, late = processors.WindowAggregate(in, "sums", windows, func(a sumAndCount, s sample) sumAndCount { return a.plus(amountOfSample(s)) })
	default:
		sums, late = processors.WindowApply(in, "sums", windows, func(k *processors.Keyed[string, processors.Windowed[sumAndCount]]) func(processors.Window, []sample) error {
			return func(w processors.Window, samples []sample) error {
				var sum sumAndCount
				for _, s := range samples {
					sum = sum.plus(amountOfSample(s))
				}
				k.Emit(processors.Windowed[sumAndCount]{Window: w, Value: sum})
				return nil
			}
		})
	}
	writeLines(sums.Filter(func(_ string, w processors.Windowed[sumAndCount]) bool { return !w.Running }), windowLine)
	late.To(lateLeftSamples)
}

// inWindowOrder sorts lines, but keeps one window's results in the order they came.
func inWindowOrder(lines []string) []string {
	slices.SortStableFunc(lines, func(a, b string) int {
		a, _, _ = strings.Cut(a, "=")
		b, _, _ = strings.Cut(b, "=")
		return cmp.Compare(a, b)
	})
	return lines
}

func sampleLines(samples []sample) (lines []string) {
	for _, s := range samples {
		lines = append(lines, fmt.Sprint(s.Key, " ", s.text(), " ", s.TS))
	}
	return lines
}

type conformanceCase struct {
	Op          string
	Params      map[string]int64
	Left, Right []sample
	Results     []struct {
		Key                    string
		Start, End, Sum, Count int64
		Left, Right            json.RawMessage
	}
	LateLeft  []sample `json:"late_left"`
	LateRight []sample `json:"late_right"`
}

func TestConformance(t *testing.T) {
	dir := cmp.Or(os.Getenv("MILLRACE_CONFORMANCE_DIR"), "testdata/conformance")
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(files) == 0 {
		t.Fatalf("%s holds no cases", dir)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			var tc conformanceCase
			data, err := os.ReadFile(file)
			if err = cmp.Or(err, json.Unmarshal(data, &tc)); err != nil {
				t.Fatal(err)
			}
			for seed := range uint64(4) {
				for _, summer := range summers {
					tc.check(t, summer, seed)
					if strings.Contains(tc.Op, "join") {
						break
					}
				}
			}
		})
	}
}

func (tc conformanceCase) check(t *testing.T, summer string, seed uint64) {
	p, isJoin := tc.Params, strings.Contains(tc.Op, "join")
	windows := processors.Hopping(millis(p["size_ms"]), millis(cmp.Or(p["slide_ms"], p["size_ms"]))).Offset(millis(p["offset_ms"]))
	if tc.Op == "session-sum" {
		windows = processors.Session(millis(p["gap_ms"]))
	}
	c := topologytest.New(t, func(b *topology.Builder) {
		if isJoin {
			joinSamples(b, tc.Op, windows, p["lower_ms"], p["upper_ms"], p["delay_ms"])
		} else {
			sumSamples(b, summer, windows.AllowLateness(millis(p["allowed_lateness_ms"])), p["delay_ms"])
		}
	}, topologytest.Options{Seed: seed, Start: time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)})
	c.Send(leftSamples, "", tc.Left...)
	c.Send(rightSamples, "", tc.Right...)
	if seed%2 == 1 {
		c.Run()
	}
	c.Drain()

	var want []string
	for _, r := range tc.Results {
		if w := (processors.Window{Start: r.Start, End: r.End}); isJoin {
			want = append(want, pairLine(r.Key, w, sample{Value: r.Left}, sample{Value: r.Right}))
		} else {
			want = append(want, windowLine(r.Key, processors.Windowed[sumAndCount]{Window: w, Value: sumAndCount{r.Sum, r.Count}}))
		}
	}
	run := fmt.Sprintf("with seed %d, ", seed)
	if isJoin {
		expectSameElements(t, run+"late right records", sampleLines(c.Values(lateRightSamples)), sampleLines(tc.LateRight))
	} else {
		run += summer + "'s "
	}
	expectSameElements(t, run+"late records", sampleLines(c.Values(lateLeftSamples)), sampleLines(tc.LateLeft))
	expectWindowLines(t, run+"results", c, want)
}

func expectWindowLines(t topologytest.TB, what string, c *topologytest.Cluster, want []string) {
	t.Helper()
	if got := inWindowOrder(c.Values(windowLines)); !slices.Equal(got, inWindowOrder(want)) {
		t.Fatalf("%s are\n%q; want\n%q", what, got, want)
	}
	if letters := c.DeadLetters(); len(letters) > 0 {
		t.Fatalf("dead letters: %v", letters)
	}
}

package task_test

import (
	"strings"
	"testing"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

func TestRecordJustOverALimitIsADeadLetterAndOneBelowPasses(t *testing.T) {
	type stream = topology.Stream[string, string]
	count := func(s stream) stream {
		counts := processors.Aggregate(s, "count", func(n int, _ string) int { return n + 1 })
		return counts.Map(func(string, int) string { return "" })
	}
	keep := func(s stream) stream { return processors.Reduce(s, "keep", func(_, v string) string { return v }) }
	shuffle := func(s stream) stream { return s.Repartition("shuffle") }
	forget := func(s stream) stream { return s.Map(func(_, _ string) string { return "" }) }
	for name, test := range map[string]struct {
		through func(stream) stream
		limit   int
		inKey   bool
		cause   string
	}{
		"input":     {forget, flow.MaxInputBytes, false, "the limit for input is 67108864"},
		"output":    {func(s stream) stream { return s }, flow.DefaultRecordLimit, false, "999000"},
		"shuffle":   {shuffle, flow.MaxRowBytes, false, "the limit for repartitioning is 998000"},
		"state":     {keep, changelog.MaxEntryBytes, false, "the limit is 990000"},
		"state key": {count, changelog.MaxKeyBytes, true, "the limit is 32000"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(b *topology.Builder) {
				test.through(topology.Read(b, topology.NewTopic("in", codec.String, codec.String))).To(topology.NewTopic("out", codec.String, codec.String))
			})
			const framing = 100
			for _, size := range []int{test.limit + 1, test.limit - framing} {
				if data := []byte(strings.Repeat("x", size)); test.inKey {
					r.append("in", data, []byte("v"))
				} else {
					r.append("in", []byte("k"), data)
				}
			}
			r.mustRun(t)
			dead := r.logs[r.env.Plan.DeadLetters()]
			if len(r.logs["out"]) != 1 || len(dead) != 1 {
				t.Fatalf("%d results and %d dead letters; want one of each", len(r.logs["out"]), len(dead))
			}
			if cause := flow.Header(dead[0], "cause"); !strings.Contains(cause, test.cause) || flow.RecordSize(dead[0]) > flow.DefaultRecordLimit {
				t.Errorf("the dead letter takes %d bytes, with the cause %q; want one that fits, with %q", flow.RecordSize(dead[0]), cause, test.cause)
			}
		})
	}
}

func TestJSONNestedTooDeeplyIsADeadLetter(t *testing.T) {
	r := newRig(t, func(b *topology.Builder) {
		empty := codec.JSON[struct{}]()
		topology.Read(b, topology.NewTopic("in", codec.String, empty)).To(topology.NewTopic("out", codec.String, empty))
	})
	for _, depth := range []int{10_000, 10_001} {
		r.append("in", nil, []byte(`{"a":`+strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1)+`}`))
	}
	r.mustRun(t)
	if dead := r.logs[r.env.Plan.DeadLetters()]; len(r.logs["out"]) != 1 || len(dead) != 1 || !strings.Contains(flow.Header(dead[0], "cause"), "depth") {
		t.Fatalf("%d results and %d dead letters; want one, and one that names the depth", len(r.logs["out"]), len(dead))
	}
}

package driver

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// counting counts each key's numbers in a stored S, after shuffling them as R.
func counting[R, S any](name string, filter bool, row func(int64) R, count func(*S) *int64) func(*topology.Builder) {
	return func(b *topology.Builder) {
		rows := topology.Read(b, numbers).Map(func(_ string, n int64) R { return row(n) }).Repartition("by-key")
		if filter {
			rows = rows.Filter(func(string, R) bool { return true })
		}
		states := processors.Aggregate(rows, name, func(s S, _ R) S { *count(&s)++; return s })
		states.Map(func(_ string, s S) int64 { return *count(&s) }).To(sums)
	}
}

type narrow struct{ Count int64 }

type wide struct {
	Note  string
	Count int64
}

func countingNarrow(name string) func(*topology.Builder) {
	return counting(name, false, func(n int64) narrow { return narrow{n} }, func(s *narrow) *int64 { return &s.Count })
}

var countingWide = counting("count", true, func(n int64) wide { return wide{"added", n} }, func(s *wide) *int64 { s.Note = "added"; return &s.Count })

func TestHarmlessChangesKeepStateThroughARollingDeployAndARollback(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 2)
		sendBoth := func(want string) {
			r.Helper()
			for partition := range int32(2) {
				r.send("numbers", partition, "a=1", "b=1", "c=1", "d=1")
			}
			r.awaitLatest("sums", map[string]string{"a": want, "b": want, "c": want, "d": want})
		}
		old := r.start(countingNarrow("count"))
		sendBoth("2")
		next := r.start(countingWide)
		r.eventually("both versions run", func() bool { return next.Status().Running == 2 })
		sendBoth("4")
		r.must(old.stop())
		sendBoth("6")
		r.must(next.stop())
		r.start(countingNarrow("count"))
		sendBoth("8")
	})
}

func keeping(state string) func(*topology.Builder) {
	return func(b *topology.Builder) {
		processors.Process(topology.Read(b, numbers), "keep", func(k *processors.Keyed[string, int64]) processors.Handlers[int64] {
			last := k.NewValue[int64](state)
			return processors.Handlers[int64]{OnRecord: func(n int64) error { last.Set(n); return nil }}
		}).To(echoes)
	}
}

func TestOneStateOfAnOperatorIsDiscardedByName(t *testing.T) {
	r := newFakeRig(t)
	r.newTally(1, 1).add(1)
	r.drain(keeping("old"))
	r.drain(keeping("new"), func(c *Config) { c.Discard = []string{"keep/old"} })
	r.drain(keeping("new"))
	r.expectRefusal(keeping("old"), `had its state "old" discarded`)
}

func TestChangesThatWouldCorruptStateAreRefusedByName(t *testing.T) {
	t.Parallel()
	type retyped struct {
		Count string
		Tally int64
	}
	pinned := func(value string) func(*topology.Builder) {
		return func(b *topology.Builder) { b.Pin("--paid-status", value); summing(b) }
	}
	reading := func(value codec.Codec[int64]) func(*topology.Builder) {
		return func(b *topology.Builder) {
			topology.Read(b, topology.NewTopic("numbers", codec.String, value)).To(echoes)
		}
	}
	look := func(string, int64) {}
	for want, change := range map[string][2]func(*topology.Builder){
		"size=2m0s":                   {countingBy(time.Minute, look), countingBy(2*time.Minute, look)},
		"--paid-status was 1 when":    {pinned("1"), pinned("1,2")},
		"the codecs of topic numbers": {reading(codec.Int64), reading(codec.JSON[int64]())},
		"pass --discard keep/old":     {keeping("old"), keeping("new")},
		"pass --discard count":        {countingNarrow("count"), countingNarrow("renamed")},
		"value.Count was int and is now string": {
			countingNarrow("count"), counting("count", false, func(n int64) narrow { return narrow{n} }, func(s *retyped) *int64 { return &s.Tally }),
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newFakeRig(t)
			r.newTally(1, 1).add(1)
			r.drain(change[0])
			r.expectRefusal(change[1], want)
			r.drain(change[0])
		})
	}
}

func TestStateIsDiscardedOnlyByName(t *testing.T) {
	r := newFakeRig(t)
	r.create("numbers", 1)
	r.send("numbers", 0, "a=1", "a=1")
	r.drain(countingNarrow("count"))
	r.send("numbers", 0, "a=1")
	r.drain(countingNarrow("renamed"), func(c *Config) { c.Discard = []string{"count"} })
	r.awaitLatest("sums", map[string]string{"a": "1"})
	r.expectRefusal(countingNarrow("count"), "was discarded", func(c *Config) { c.Discard = []string{"renamed"} })
}

func TestChangedTopicsAreRefused(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*rig){
		"app-sum-changelog has been deleted": func(r *rig) { r.must(r.fake.DeleteTopic(sumChangelog)) },
		"numbers has been deleted":           func(r *rig) { r.must(r.fake.DeleteTopic("numbers")); r.create("numbers", 1) },
		"input numbers was numbers":          func(r *rig) { r.create("other", 1); r.config.Inputs = map[string]string{"numbers": "other"} },
		"--partitions is 5":                  func(r *rig) { r.config.Partitions = 5 },
	} {
		t.Run(want, func(t *testing.T) {
			r := newFakeRig(t)
			r.newTally(1, 1).add(1)
			r.drain(summing)
			change(r)
			r.expectRefusal(summing, want)
		})
	}
}

func TestInternalTopicThatCanLoseRecordsIsRefused(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.newTally(1, 1)
		r.create(sumChangelog, 2, "cleanup.policy=compact,delete")
		r.expectRefusal(summing, "cleanup.policy=compact,delete, which can lose records; set it to compact")
	})
}

func TestClusterDefaultsCannotMakeInternalTopicsLoseRecords(t *testing.T) {
	r := newFakeRig(t, kfake.BrokerConfigs(map[string]string{"log.cleanup.policy": "compact,delete", "log.retention.ms": "1"}))
	r.create("numbers", 1, "cleanup.policy=delete", "retention.ms=-1")
	r.create("echoes", 1, "cleanup.policy=delete", "retention.ms=-1")
	input := &tally{rig: r, partitions: 1, keys: 3, sums: map[string]int64{}}
	for range 2 {
		input.add(30)
		r.drain(summing)
		r.fake.ApplyRetention()
	}
	input.expectExactlyOnce()
}

func TestResetStartsOverWithoutRereadingOwnOutput(t *testing.T) {
	onBoth(t, func(r *rig) {
		// The sum is of the echoes, which the topology reads back.
		viaEchoes := func(b *topology.Builder) {
			topology.Read(b, numbers).To(echoes)
			processors.Aggregate(topology.Read(b, echoes), "sum", func(sum, n int64) int64 { return sum + n }).To(sums)
		}
		input, dir := r.newTally(2, 5), r.TempDir()
		input.add(50)
		service := r.start(viaEchoes, inDir(dir))
		input.awaitSums()
		resetter, _ := r.newDriver(viaEchoes, inDir(dir))
		if _, err := resetter.Reset(r.Context(), true); err == nil || !strings.Contains(err.Error(), "stop it first") {
			r.Fatalf("a reset beside a running instance ended with %v", err)
		}
		r.must(service.stop())

		report, err := resetter.Reset(r.Context(), false)
		r.must(err)
		if !slices.Contains(report.Deleted, r.topic(sumChangelog)) || !slices.Contains(report.Repeated, r.topic("echoes")) || report.Tombstoned[r.topic("sums")] != 5 {
			r.Errorf("the report is %+v", report)
		}
		input.awaitSums()

		_, err = resetter.Reset(r.Context(), true)
		r.must(err)
		r.awaitLatest("sums", map[string]string{})
		r.drain(viaEchoes, inDir(dir), func(c *Config) { c.Partitions = 3 })
		input.awaitSums()
	})
}

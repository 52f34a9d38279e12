package processors_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func countSamples(windows processors.Windows) func(*topology.Builder) {
	return func(b *topology.Builder) {
		counts, late := processors.Count(readSamples(b, leftSamples, 0), "counts", windows)
		writeLines(counts, windowLine)
		writeLines(late, func(key string, s sample) string { return fmt.Sprint("late ", s.TS) })
	}
}

func sendSamplesAt(c *topologytest.Cluster, topic topology.Topic[string, sample], partition int, times ...int64) {
	for _, at := range times {
		c.SendTo(topic, partition, "", sample{"k", fmt.Append(nil, at), at})
	}
}

func expectLinesInOrder(t *testing.T, c *topologytest.Cluster, want ...string) {
	t.Helper()
	if got := c.Values(windowLines); !slices.Equal(got, want) {
		t.Fatalf("the output is %q; want %q", got, want)
	}
}

func TestReplayOfADayThroughARekeyMakesNothingLateWhenOnePartitionIsTenTimesFaster(t *testing.T) {
	const hour = 3600_000
	c := topologytest.New(t, countSamples(processors.Tumbling(time.Hour)), topologytest.Options{Seed: 1, InputPartitions: map[string]int{"left": 2}})
	var want []string
	for i := range int64(2400) {
		sendSamplesAt(c, leftSamples, 0, i*hour/100)
		if i < 240 {
			sendSamplesAt(c, leftSamples, 1, i*hour/10)
		}
		if i%100 == 0 {
			want = append(want, fmt.Sprintf("k %d %d=110", i/100*hour, (i/100+1)*hour))
			c.Run()
		}
	}
	c.Drain()
	expectLinesInOrder(t, c, want...)
}

func TestHourlyTotalOfMinuteTotalsHasTheSixtiethMinuteAndComesOnce(t *testing.T) {
	for seed := range uint64(8) {
		minutes := processors.Tumbling(time.Minute).AllowLateness(millis(int64(seed / 4)))
		c := topologytest.New(t, func(b *topology.Builder) {
			counts, late := processors.Count(readSamples(b, leftSamples, 0), "minutes", minutes)
			all := counts.KeyBy("all", func(processors.Windowed[int64]) string { return "all" })
			hours, lateMinutes := processors.WindowTotal(all, "hours", processors.Tumbling(time.Hour), func(w processors.Windowed[int64]) int64 { return w.Value }, addInts)
			writeLines(hours, windowLine)
			writeLines(lateMinutes, windowLine)
			late.Discard()
		}, topologytest.Options{Seed: seed % 4}) // crashes restart the idle timeout, so only seed 0 waits for it
		for minute := range int64(60) {
			sendSamplesAt(c, leftSamples, 0, minute*60_000, minute*60_000+59_000)
		}
		if seed%4 == 0 {
			c.Advance(14 * time.Second)
		} else {
			c.Drain()
		}
		expectLinesInOrder(t, c, "all 0 3600000=120")
	}
}

func TestIntervalLeftJoinNeverEmitsUnmatchedAndThenTheMatch(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) { joinSamples(b, "interval-join-left", processors.Windows{}, 0, 1000, 0) }, topologytest.Options{})
	sendSamplesAt(c, leftSamples, 0, 1000, 5000)
	c.Run()
	expectLinesInOrder(t, c)
	sendSamplesAt(c, rightSamples, 0, 2000)
	c.Advance(time.Minute)
	c.Restart()
	sendSamplesAt(c, rightSamples, 0, 5500) // idleness has given up on 5000
	c.Drain()
	expectLinesInOrder(t, c, "k 0 0 1000 2000", "k 0 0 5000 null")
	expectSameElements(t, "late records", sampleLines(c.Values(lateRightSamples)), []string{"k 5500 5500"})
}

func TestLateRecordFollowsItsWindowsResult(t *testing.T) {
	second := processors.Tumbling(time.Second)
	for _, windows := range []processors.Windows{second, second.AllowLateness(time.Millisecond)} {
		c := topologytest.New(t, countSamples(windows), topologytest.Options{InputPartitions: map[string]int{"left": 2}})
		sendSamplesAt(c, leftSamples, 0, 100, 1500, 200)
		sendSamplesAt(c, leftSamples, 1, 300)
		c.Run()
		expectLinesInOrder(t, c)
		c.Drain()
		expectLinesInOrder(t, c, "k 0 1000=2", "late 200", "k 1000 2000=1")
	}
}

func TestOneKeyBuffersFiftyThousandRowsAcrossARestart(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) { sumSamples(b, "WindowApply", processors.Tumbling(time.Minute), 0) }, topologytest.Options{})
	for at := range int64(50_000) {
		sendSamplesAt(c, leftSamples, 0, at)
	}
	c.Run()
	c.Drain()
	expectLinesInOrder(t, c, "k 0 60000={1249975000 50000}")
}

func TestCommitsAndCrashesComeBetweenTheResultsOfOneBurst(t *testing.T) {
	const keys = 200
	for _, windows := range []processors.Windows{processors.Tumbling(time.Second), processors.Session(time.Second)} {
		var c *topologytest.Cluster
		interrupted, emitted := false, 0
		for seed := uint64(1); !interrupted; seed++ {
			if seed > 200 {
				t.Fatal("no commit came in the middle of the burst")
			}
			c = topologytest.New(t, func(b *topology.Builder) {
				counts, late := processors.Count(readSamples(b, leftSamples, 0), "counts", windows)
				writeLines(counts.Peek(func(string, processors.Windowed[int64]) {
					if emitted++; emitted%50 == 0 {
						interrupted = interrupted || len(c.Values(windowLines)) > 0
					}
				}), windowLine)
				late.Discard()
			}, topologytest.Options{Partitions: 1, Seed: seed})
			var want []string
			for key := range keys {
				c.Send(leftSamples, "", sample{Key: fmt.Sprint(key)})
				want = append(want, fmt.Sprint(key, " 0 1000=1"))
			}
			c.Run()
			c.Drain()
			expectWindowLines(t, "results", c, want)
		}
	}
}

func TestRecordThatFailsInAWindowIsOneDeadLetterAndTakesNoOther(t *testing.T) {
	amount := func(s sample) int64 {
		if s.TS == 2 {
			panic("bad record")
		}
		return 1
	}
	for _, windows := range []processors.Windows{
		processors.Tumbling(time.Second), processors.Hopping(2*time.Second, time.Second), processors.Session(time.Second), processors.Sliding(time.Second), processors.EveryN(2),
	} {
		for _, exact := range []bool{true, false} {
			c := topologytest.New(t, func(b *topology.Builder) {
				var sums topology.Stream[string, processors.Windowed[int64]]
				var late sampleStream
				if in := readSamples(b, leftSamples, 0); exact {
					sums, late = processors.WindowTotal(in, "sums", windows, amount, addInts)
				} else {
					sums, late = processors.WindowAggregate(in, "sums", windows, func(sum int64, s sample) int64 { return sum + amount(s) })
				}
				writeLines(sums, windowLine)
				late.Discard()
			}, topologytest.Options{})
			sendSamplesAt(c, leftSamples, 0, 1, 2, 3)
			c.Drain()
			lines, letters := strings.Join(c.Values(windowLines), ";"), c.DeadLetters()
			if len(letters) != 1 || letters[0].Headers["origin"] != "left:0:1" || !strings.Contains(lines, "=2") || strings.Contains(lines, "=3") {
				t.Errorf("%+v, exact %v: results are %s, and dead letters %v", windows, exact, lines, letters)
			}
		}
	}
}

func TestClosedWindowsLeaveNoState(t *testing.T) {
	for _, kind := range windowKinds {
		for _, summer := range summers {
			c := topologytest.New(t, func(b *topology.Builder) {
				sumSamples(b, summer, windowModel{kind: kind, size: 5, slide: 2}.windows(), 0)
			}, topologytest.Options{Partitions: 1})
			for at := range int64(50) {
				sendSamplesAt(c, leftSamples, 0, at*3)
			}
			c.Run()
			c.Drain()
			for table, size := range c.StateSizes("sums") {
				if !slices.Contains([]string{"closed", ".now", ".arrival"}, table) {
					t.Errorf("%s on %s windows left %d entries in %s", summer, kind, size, table)
				}
			}
		}
	}
}

func TestRecordWithinLatenessJoinsTwoSessionsThatHadGivenResults(t *testing.T) {
	c := topologytest.New(t, countSamples(processors.Session(time.Second).AllowLateness(5*time.Second)), topologytest.Options{})
	sendSamplesAt(c, leftSamples, 0, 0, 1800, 4000, 900, 20_000, 950)
	c.Drain()
	expectLinesInOrder(t, c, "k 0 1000=1", "k 1800 2800=1", "k 0 2800=3", "k 4000 5000=1", "late 950", "k 20000 21000=1")
}

func TestTopNIgnoresARunningResultThatLaterFalls(t *testing.T) {
	c := startExample(func(b *topology.Builder) {
		timed := topology.Read(b, notes).EventTime(noteTime, 0)
		lasts, late := processors.WindowReduce(timed, "lasts", processors.Tumbling(time.Minute).Updates(), func(_, last string) string { return last })
		top, lateTop := processors.TopN(lasts, "top", 1, func(_, _ string) string { return "" }, func(a, b string) int { return len(a) - len(b) })
		writeLines(top, windowLine)
		late.Discard()
		lateTop.Discard()
	})
	c.Send(notes, "falls", "1 very long")
	c.Send(notes, "steady", "1 long")
	c.Run()
	c.Send(notes, "falls", "2")
	c.Drain()
	expectLinesInOrder(t, c, " 0 60000=[{steady 1 long}]")
}

// applyOpening declares a WindowApply whose setup calls open.
func applyOpening(open func(*processors.Keyed[string, string])) func(*topology.Builder) {
	return func(b *topology.Builder) {
		results, late := processors.WindowApply(readSamples(b, leftSamples, 0), "apply", processors.Tumbling(time.Second),
			func(k *processors.Keyed[string, string]) func(processors.Window, []sample) error {
				open(k)
				return func(processors.Window, []sample) error { return nil }
			})
		results.Discard()
		late.Discard()
	}
}

func TestMistakesInWindowsAreReportedAtBuild(t *testing.T) {
	for want, declare := range map[string]func(*topology.Builder){
		"size is 5ns; want at least 1ms": countSamples(processors.Tumbling(5)),
		"slide is 0s":                    countSamples(processors.Hopping(time.Hour, 0)),
		"in over 3600 windows":           countSamples(processors.Hopping(24*time.Hour, time.Second)),
		"take an Offset":                 countSamples(processors.Session(time.Second).Offset(time.Second)),
		"n is 0":                         countSamples(processors.EveryN(0)),
		"lateness is -1s":                countSamples(processors.Sliding(time.Second).AllowLateness(-time.Second)),
		"cannot give Updates":            func(b *topology.Builder) { sumSamples(b, "WindowApply", processors.EveryN(2).Updates(), 0) },
		"use IntervalJoin": func(b *topology.Builder) {
			joinSamples(b, "window-join-full", processors.Session(time.Second), 0, 0, 0)
		},
		"takes no TTL": applyOpening(func(k *processors.Keyed[string, string]) {
			k.NewValue[int]("v", processors.WallClockTTL(time.Hour))
		}),
		"or side output": applyOpening(func(k *processors.Keyed[string, string]) {
			k.OpenSide(new(processors.SideOutput[string, int]), "numbers")
		}),
		"above upper": func(b *topology.Builder) { joinSamples(b, "interval-join-full", processors.Windows{}, 2, 1, 0) },
	} {
		if _, err := topology.Build("test", declare); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v; want %q", err, want)
		}
	}
}

package processors_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A sentSample has the watermark that its partition had before it.
type sentSample struct {
	sample
	watermark int64
}

func drawSampleOptions(t *rapid.T, inputs ...string) topologytest.Options {
	options := topologytest.Options{Partitions: rapid.IntRange(1, 3).Draw(t, "partitions"), InputPartitions: map[string]int{}, Seed: rapid.Uint64Min(1).Draw(t, "seed")}
	for _, name := range inputs {
		options.InputPartitions[name] = rapid.IntRange(1, 3).Draw(t, name)
	}
	return options
}

// sendSamples returns what it sent by partition and offset. Partitions run at different speeds.
func sendSamples(t *rapid.T, c *topologytest.Cluster, topic topology.Topic[string, sample], options topologytest.Options, delay int64) (sent []sentSample) {
	for partition := range options.InputPartitions[topic.Name()] {
		watermark, speed := int64(-1000), rapid.Int64Range(0, 6).Draw(t, "speed")
		for i, jitter := range rapid.SliceOfN(rapid.Int64Range(-15, 15), 8, 25).Draw(t, "jitter") {
			s := sample{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), fmt.Append(nil, 1+len(sent)), int64(i)*speed + jitter}
			c.SendTo(topic, partition, "", s)
			sent, watermark = append(sent, sentSample{s, watermark}), max(watermark, s.TS-delay)
		}
	}
	return sent
}

type keyWindow struct {
	key string
	processors.Window
}

// A windowModel is a plain calculation of windows.
type windowModel struct {
	kind                          string
	size, slide, offset, lateness int64
}

func drawWindowModel(t *rapid.T, kind string) windowModel {
	m := windowModel{kind: kind, size: rapid.Int64Range(1, 12).Draw(t, "size")}
	if m.slide = m.size; kind == "hopping" {
		m.slide, m.offset = rapid.Int64Range(1, 14).Draw(t, "slide"), rapid.Int64Range(-20, 20).Draw(t, "offset")
	}
	return m
}

func (m windowModel) windows() processors.Windows {
	return map[string]processors.Windows{
		"tumbling": processors.Tumbling(millis(m.size)), "hopping": processors.Hopping(millis(m.size), millis(m.slide)).Offset(millis(m.offset)),
		"session": processors.Session(millis(m.size)), "sliding": processors.Sliding(millis(m.size)), "count": processors.EveryN(int(m.size)),
	}[m.kind].AllowLateness(millis(m.lateness))
}

// batch returns what each window holds in the end, in event-time order, and the late records.
func (m windowModel) batch(sent []sentSample) (held map[keyWindow][]sample, late []sample) {
	held = map[keyWindow][]sample{}
	order := slices.Clone(sent)
	slices.SortStableFunc(order, func(a, b sentSample) int { return cmp.Compare(m.turn(a), m.turn(b)) })
	open := map[string][]sample{}
	for _, s := range order {
		taken := s.TS+m.lateness >= s.watermark
		switch m.kind {
		case "session":
			taken = m.addToSession(held, s)
		case "sliding":
			if taken {
				open[s.Key] = append(open[s.Key], s.sample)
			}
		case "count":
			if taken {
				open[s.Key] = append(open[s.Key], s.sample)
			}
			if full := open[s.Key]; len(full) == int(m.size) {
				w := processors.Window{Start: slices.MinFunc(full, bySampleTime).TS, End: slices.MaxFunc(full, bySampleTime).TS + 1}
				held[keyWindow{fmt.Sprint(s.Key, "#", len(held)), w}], open[s.Key] = full, nil
			}
		default:
			var inAny, inOpen bool
			for start := s.TS - m.size + 1; start <= s.TS; start++ {
				if w := (keyWindow{s.Key, processors.Window{Start: start, End: start + m.size}}); (start-m.offset)%m.slide == 0 {
					if inAny = true; w.End+m.lateness > s.watermark {
						held[w], inOpen = append(held[w], s.sample), true
					}
				}
			}
			taken = inOpen || !inAny && taken
		}
		if !taken {
			late = append(late, s.sample)
		}
	}
	for key, samples := range open {
		for _, s := range samples {
			for _, start := range []int64{s.TS - m.size, s.TS + 1} {
				within := slices.DeleteFunc(slices.Clone(samples), func(o sample) bool { return o.TS < start || o.TS > start+m.size })
				if m.kind == "sliding" && len(within) > 0 {
					held[keyWindow{key, processors.Window{Start: start, End: start + m.size + 1}}] = within
				}
			}
		}
	}
	for _, samples := range held {
		slices.SortFunc(samples, bySampleTime)
	}
	return held, late
}

func bySampleTime(a, b sample) int {
	return cmp.Or(cmp.Compare(a.TS, b.TS), cmp.Compare(amountOfSample(a).Sum, amountOfSample(b).Sum))
}

func (m windowModel) turn(s sentSample) int64 {
	if m.kind == "count" {
		return max(s.TS, s.watermark)
	}
	return s.watermark
}

func (m windowModel) addToSession(held map[keyWindow][]sample, s sentSample) bool {
	merged, samples := keyWindow{s.Key, processors.Window{Start: s.TS, End: s.TS + m.size}}, []sample{s.sample}
	for w, others := range held {
		if w.key == s.Key && w.End+m.lateness > s.watermark && w.End >= s.TS && w.Start <= s.TS+m.size {
			merged.Start, merged.End, samples = min(merged.Start, w.Start), max(merged.End, w.End), append(samples, others...)
			delete(held, w)
		}
	}
	if merged.End+m.lateness > s.watermark {
		held[merged] = samples
	}
	return merged.End+m.lateness > s.watermark
}

// mergedAway reports whether a result is of a session that has since become part of a longer one.
func mergedAway(t *rapid.T, line string, held map[keyWindow][]sample) bool {
	var part keyWindow
	if _, err := fmt.Sscanf(line, "%s %d %d=", &part.key, &part.Start, &part.End); err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	for w := range held {
		if w.key == part.key && w.Start <= part.Start && part.End <= w.End && held[part] == nil {
			return true
		}
	}
	return false
}

var windowKinds = []string{"tumbling", "hopping", "session", "sliding", "count"}

func TestWindowsEqualABatchCalculation(t *testing.T) {
	for _, kind := range windowKinds {
		t.Run(kind, rapid.MakeCheck(func(t *rapid.T) {
			m, delay, options := drawWindowModel(t, kind), rapid.Int64Range(0, 20).Draw(t, "delay"), drawSampleOptions(t, "left")
			operator := rapid.SampledFrom(append([]string{"WindowReduce"}, summers...)).Draw(t, "operator")
			if operator != "WindowReduce" && rapid.Bool().Draw(t, "allow lateness") {
				m.lateness = rapid.Int64Range(1, 15).Draw(t, "lateness")
			}
			windows := m.windows()
			if operator != "WindowApply" && rapid.Bool().Draw(t, "updates") {
				windows = windows.Updates()
			}
			c := topologytest.New(t, func(b *topology.Builder) {
				if operator != "WindowReduce" {
					sumSamples(b, operator, windows, delay)
					return
				}
				lists, late := processors.WindowReduce(readSamples(b, leftSamples, delay), "lists", windows, func(a, b sample) sample {
					return sample{Value: []byte(a.text() + "," + b.text())}
				})
				writeLines(lists.Filter(func(_ string, w processors.Windowed[sample]) bool { return !w.Running }), func(key string, w processors.Windowed[sample]) string {
					return windowLine(key, processors.Windowed[string]{Window: w.Window, Value: w.Value.text()})
				})
				late.To(lateLeftSamples)
			}, options)
			held, late := m.batch(sendSamples(t, c, leftSamples, options, delay))
			c.Run()
			c.Drain()

			var want []string
			for w, samples := range held {
				var sum sumAndCount
				var list []string
				for _, s := range samples {
					sum, list = sum.plus(amountOfSample(s)), append(list, s.text())
				}
				value := fmt.Sprint(sum)
				if operator == "WindowReduce" {
					value = strings.Join(list, ",")
				}
				want = append(want, windowLine(w.key[:1], processors.Windowed[string]{Window: w.Window, Value: value}))
			}
			got := c.Values(windowLines)
			if m.lateness > 0 && kind != "count" {
				slices.Reverse(got) // the last result of each window counts
				got = slices.CompactFunc(inWindowOrder(got), func(a, b string) bool { return strings.Split(a, "=")[0] == strings.Split(b, "=")[0] })
			}
			if m.lateness > 0 && kind == "session" {
				got = slices.DeleteFunc(got, func(line string) bool { return mergedAway(t, line, held) })
			}
			expectSameElements(t, "results", got, want)
			expectSameElements(t, "late records", sampleLines(c.Values(lateLeftSamples)), sampleLines(late))
		}))
	}
}

func TestStreamJoinsEqualABatchCalculation(t *testing.T) {
	for _, by := range []string{"window-join-", "interval-join-", "window-cogroup-"} {
		t.Run(by, rapid.MakeCheck(func(t *rapid.T) {
			side := "inner"
			if by != "window-cogroup-" {
				side = rapid.SampledFrom([]string{"inner", "left", "right", "full"}).Draw(t, "side")
			}
			m, delay, options := drawWindowModel(t, "hopping"), rapid.Int64Range(0, 20).Draw(t, "delay"), drawSampleOptions(t, "left", "right")
			lower, upper := m.offset/2, m.offset/2+m.size-1
			c := topologytest.New(t, func(b *topology.Builder) { joinSamples(b, by+side, m.windows(), lower, upper, delay) }, options)
			group := func(topic topology.Topic[string, sample]) (held map[keyWindow][]sample, late []sample) {
				sent := sendSamples(t, c, topic, options, delay)
				if by != "interval-join-" {
					return m.batch(sent)
				}
				held = map[keyWindow][]sample{}
				for _, s := range sent {
					if all := (keyWindow{key: s.Key}); s.TS < s.watermark {
						late = append(late, s.sample)
					} else {
						held[all] = append(held[all], s.sample)
					}
				}
				return held, late
			}
			meet := func(l, r sample) bool { return by != "interval-join-" || r.TS >= l.TS+lower && r.TS <= l.TS+upper }
			lefts, lateLeft := group(leftSamples)
			rights, lateRight := group(rightSamples)
			c.Run()
			c.Drain()

			var want []string
			for w, samples := range lefts {
				for _, l := range samples {
					before := len(want)
					for _, r := range rights[w] {
						if meet(l, r) {
							want = append(want, pairLine(w.key, w.Window, l, r))
						}
					}
					if len(want) == before && (side == "left" || side == "full") {
						want = append(want, pairLine(w.key, w.Window, l, sample{}))
					}
				}
			}
			for w, samples := range rights {
				for _, r := range samples {
					if (side == "right" || side == "full") && !slices.ContainsFunc(lefts[w], func(l sample) bool { return meet(l, r) }) {
						want = append(want, pairLine(w.key, w.Window, sample{}, r))
					}
				}
			}
			expectWindowLines(t, "results", c, want)
			expectSameElements(t, "late left records", sampleLines(c.Values(lateLeftSamples)), sampleLines(lateLeft))
			expectSameElements(t, "late right records", sampleLines(c.Values(lateRightSamples)), sampleLines(lateRight))
		}))
	}
}

func TestCombinedRecordsAreCountedOnceOrLateAsThemselvesThroughIdlenessAndDrains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := drawSampleOptions(t, "left")
		options.IdleTimeout = 100 * time.Millisecond
		c := topologytest.New(t, func(b *topology.Builder) { sumSamples(b, "WindowTotal", processors.Tumbling(millis(10)), 30) }, options)
		var sent []string
		sums := map[string]sumAndCount{}
		count := func(s sample, sign int64) {
			w := fmt.Sprint(s.Key, " ", s.TS/10*10, " ", s.TS/10*10+10)
			sums[w] = sums[w].plus(sumAndCount{sign * amountOfSample(s).Sum, sign})
		}
		for round := range int64(4) {
			for _, at := range rapid.SliceOfN(rapid.Int64Range(0, 40), 5, 20).Draw(t, "times") {
				s := sample{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), fmt.Append(nil, len(sent)), round*20 + at}
				c.SendTo(leftSamples, rapid.IntRange(0, options.InputPartitions["left"]-1).Draw(t, "partition"), "", s)
				sent = append(sent, sampleLines([]sample{s})...)
				count(s, 1)
			}
			if round == 3 || rapid.Bool().Draw(t, "drain") {
				c.Drain()
			} else {
				c.Advance(300 * time.Millisecond)
			}
		}
		for _, s := range c.Values(lateLeftSamples) {
			if count(s, -1); !slices.Contains(sent, sampleLines([]sample{s})[0]) {
				t.Fatalf("late record %v was never sent", s)
			}
		}
		var want []string
		for w, sum := range sums {
			if sum != (sumAndCount{}) {
				want = append(want, fmt.Sprint(w, "=", sum))
			}
		}
		expectWindowLines(t, "results", c, want)
	})
}

package processors_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

type (
	intHandlers = processors.Handlers[int64]
	textKeyed   = processors.Keyed[int64, string]
)

// A timedInt is a record whose value is its event time, with its partition's watermark.
type timedInt struct {
	key, at, watermark int64
	partition          int
}

func (r timedInt) turn() int64 { return max(r.at, r.watermark) }

// sendTimed sends records that are up to disorder milliseconds out of order, and returns
// them in the order of their turns.
func sendTimed(t *rapid.T, c *topologytest.Cluster, topic intTopic, options topologytest.Options, delay, disorder int64) []timedInt {
	var records []timedInt
	now, watermarks := int64(1000), slices.Repeat([]int64{topology.NoTime}, options.InputPartitions[topic.Name()])
	pace := rapid.SampledFrom([]int64{150, 20, 1}).Draw(t, "pace") // the least gives many ties
	for range rapid.IntRange(0, 80).Draw(t, "records") {
		now += rapid.Int64Range(0, pace).Draw(t, "step")
		r := timedInt{key: rapid.Int64Range(0, 3).Draw(t, "key"), at: now - rapid.Int64Range(0, disorder).Draw(t, "behind")}
		r.partition = rapid.IntRange(0, len(watermarks)-1).Draw(t, "partition")
		r.watermark = watermarks[r.partition]
		watermarks[r.partition] = max(r.watermark, r.at-delay)
		c.SendTo(topic, r.partition, r.key, r.at)
		records = append(records, r)
	}
	slices.SortStableFunc(records, func(a, b timedInt) int { return cmp.Or(cmp.Compare(a.turn(), b.turn()), a.partition-b.partition) })
	return records
}

func readTimedInts(b *topology.Builder, delay int64) intStream {
	return topology.Read(b, intsA).EventTime(time.UnixMilli, time.Duration(delay)*time.Millisecond)
}

func processInts(t topologytest.TB, options topologytest.Options, setup func(*textKeyed) intHandlers) *topologytest.Cluster {
	return topologytest.New(t, func(b *topology.Builder) { processors.Process(readTimedInts(b, 50), "op", setup).To(textOut) }, options)
}

func endOfSecond(at int64) int64 { return at - at%1000 + 1000 }

func TestAppendAddsToAListWithOrWithoutATTL(t *testing.T) {
	for name, ttl := range map[string][]processors.TTL{"plain": nil, "expiring": {processors.WallClockTTL(time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			out := topology.NewTopic("out", codec.Int64, codec.String)
			c := topologytest.New(t, func(b *topology.Builder) {
				processors.Process(topology.Read(b, intsA), "lists", func(k *processors.Keyed[int64, string]) processors.Handlers[int64] {
					lists := k.NewMap[bool, []int64]("by-parity", ttl...)
					return processors.Handlers[int64]{OnRecord: func(n int64) error {
						before := processors.Append(lists, n%2 == 0, n)
						list, _ := lists.Get(n%2 == 0)
						k.Emit(fmt.Sprint(before, list))
						return nil
					}}
				}).To(out)
			}, topologytest.Options{})
			c.Send(intsA, 1, 1, 2, 3, 5)
			c.Run()
			if got := fmt.Sprint(c.Values(out)); got != "[0 [1] 0 [2] 3 [1 3] 4 [1 3 5]]" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestProcessWithTimersEqualsABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options, gap := drawUnruly(t, "a"), rapid.Int64Range(1, 500).Draw(t, "gap")
		// Each record moves its key's one timer. A record whose time divides by 11 fails.
		c := processInts(t, options, func(k *textKeyed) intHandlers {
			timer := k.NewValue[int64]("timer")
			return intHandlers{
				DrainUntil: endOfSecond,
				OnRecord: func(at int64) error {
					if old, found := timer.Get(); found {
						k.CancelTimer(old)
					}
					timer.Set(at + gap)
					k.SetTimer(at + gap)
					k.Emit(fmt.Sprint("record ", at, k.SourceWatermark(), k.Watermark()))
					if at%11 == 0 {
						return errors.New("refused")
					}
					return nil
				},
				OnTimer: func(at int64) error {
					timer.Clear()
					k.Emit(fmt.Sprint("timer ", at))
					return nil
				},
			}
		})
		records := sendTimed(t, c, intsA, options, 50, 300)
		if rapid.Bool().Draw(t, "runs first") {
			c.Run()
		}
		c.Drain()

		want, timers, greatest, failures := map[int64][]string{}, intRows{}, int64(0), 0
		fire := func(until int64) {
			for key, at := range timers {
				if at <= until {
					want[key] = append(want[key], fmt.Sprint("timer ", at))
					delete(timers, key)
				}
			}
		}
		for _, r := range records {
			fire(r.turn())
			if greatest = max(greatest, r.at); r.at%11 == 0 {
				failures++
				continue
			}
			want[r.key], timers[r.key] = append(want[r.key], fmt.Sprint("record ", r.at, r.watermark, r.turn())), r.at+gap
		}
		fire(endOfSecond(greatest))
		expectDeepEqual(t, "calls", valuesByKey(c, textOut), want)
		expectDeepEqual(t, "state", c.State[int64, int64]("op", "timer"), timers)
		sizes := c.StateSizes("op")
		expectDeepEqual(t, "dead letters, timers and queue", []int{len(c.DeadLetters()), sizes[".timers"], sizes[".queue"] + sizes[".cursor"]}, []int{failures, len(timers), 0})
	})
}

func TestEventTimeTTLAndDeduplicateEqualABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options, span := drawUnruly(t, "a"), rapid.Int64Range(1, 900).Draw(t, "ttl")
		ttl := processors.EventTimeTTL(time.Duration(span) * time.Millisecond)
		c := topologytest.New(t, func(b *topology.Builder) {
			stream := readTimedInts(b, 50).Repartition("shared")
			processors.Deduplicate(stream, "firsts", func(at int64) int64 { return at % 2 }, ttl).To(intsOut)
			processors.Process(stream, "runs", func(k *textKeyed) intHandlers {
				run := k.NewValue[int]("run", ttl)
				return intHandlers{OnRecord: func(int64) error {
					length, _ := run.Get()
					run.Set(length + 1)
					k.Emit(fmt.Sprint(length + 1))
					return nil
				}}
			}).To(textOut)
		}, options)
		records := sendTimed(t, c, intsA, options, 50, 300)
		const lastKey, lastTime = 9, 1_000_000
		c.SendTo(intsA, 0, lastKey, lastTime)
		c.Drain()

		firsts, runs, seen, renewed, lengths := map[int64][]int64{}, map[int64][]string{}, map[[2]int64]int64{}, intRows{}, intRows{}
		for _, r := range append(records, timedInt{key: lastKey, at: lastTime}) {
			if id := [2]int64{r.key, r.at % 2}; seen[id] <= r.turn() {
				firsts[r.key], seen[id] = append(firsts[r.key], r.at), r.turn()+span
			}
			if renewed[r.key] <= r.turn() {
				lengths[r.key] = 0
			}
			lengths[r.key]++
			runs[r.key], renewed[r.key] = append(runs[r.key], fmt.Sprint(lengths[r.key])), r.turn()+span
		}
		expectDeepEqual(t, "first records", valuesByKey(c, intsOut), firsts)
		expectDeepEqual(t, "runs", valuesByKey(c, textOut), runs)
		for operator, table := range map[string]string{"firsts": "seen", "runs": "run"} {
			sizes := c.StateSizes(operator)
			delete(sizes, ".clock")
			expectDeepEqual(t, "state", sizes, map[string]int{table + ".ttl": 1, table + ".expiry": 1})
		}
	})
}

func TestWallClockTTLDeletesStateOfKeysThatNeverComeAgain(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		processors.Deduplicate(topology.Read(b, intsA), "op", func(v int64) int64 { return v }, processors.WallClockTTL(time.Minute)).To(intsOut)
	}, topologytest.Options{})
	c.Send(intsA, 1, 7, 7, 8)
	c.Advance(59 * time.Second)
	c.Restart()
	c.Send(intsA, 1, 7)
	c.Advance(time.Second)
	expectDeepEqual(t, "state", c.StateSizes("op"), map[string]int{})
	c.Send(intsA, 1, 7)
	c.Run()
	expectDeepEqual(t, "values", c.Values(intsOut), []int64{7, 8, 7})
}

func TestWallTimersFireOnceAcrossARestartUnlessCancelled(t *testing.T) {
	c := processInts(t, topologytest.Options{Start: time.UnixMilli(1000)}, func(k *textKeyed) intHandlers {
		return intHandlers{
			OnRecord: func(int64) error {
				k.SetWallTimer(k.Now() + 1000)
				k.SetWallTimer(k.Now() + 2000)
				k.CancelWallTimer(k.Now() + 1000)
				return nil
			},
			OnWallTimer: func(at int64) error { k.Emit(fmt.Sprint(at, k.Now(), k.Time())); return nil },
		}
	})
	c.Send(intsA, 1, 500)
	c.Advance(1900 * time.Millisecond)
	c.Restart()
	c.Advance(5 * time.Second)
	expectDeepEqual(t, "calls", c.Values(textOut), []string{"3000 3000 500"})
	expectDeepEqual(t, "state", c.StateSizes("op"), map[string]int{})
}

func TestOrderedMapEqualsASortedMap(t *testing.T) {
	// Keys whose encodings end in 0xFF, and their neighbours, test the bounds of a range.
	keys := rapid.SampledFrom([]int64{-1, 0, 255, 256, 1<<63 - 1})
	rapid.Check(t, func(t *rapid.T) {
		ttl := rapid.SliceOfN(rapid.Just(processors.WallClockTTL(time.Hour)), 0, 1).Draw(t, "ttl")
		c := topologytest.New(t, func(b *topology.Builder) {
			processors.Process(topology.Read(b, intsA), "op", func(k *textKeyed) intHandlers {
				m := k.NewOrderedMap[int64, int64]("m", ttl...)
				list := func(entries func(func(int64, int64) bool)) (listed []int64) {
					for entry := range entries {
						listed = append(listed, entry)
					}
					return listed
				}
				return intHandlers{OnRecord: func(v int64) error {
					if v == 0 {
						m.Clear()
					} else if _, found := m.Get(v); found {
						m.Delete(v)
					} else {
						m.Put(v, v)
					}
					k.Emit(fmt.Sprint(list(m.All()), list(m.Backward()), list(m.From(v)), list(m.DownFrom(v))))
					return nil
				}}
			}).To(textOut)
		}, drawUnruly(t, "a"))
		sets, want := map[int64]map[int64]bool{}, map[int64][]string{}
		for _, v := range rapid.SliceOfN(rapid.Int64Range(-5, 5), 0, 60).Draw(t, "values") {
			key := keys.Draw(t, "key")
			c.Send(intsA, key, v)
			if v == 0 || sets[key] == nil {
				sets[key] = map[int64]bool{}
			}
			if sets[key][v] = !sets[key][v]; v == 0 || !sets[key][v] {
				delete(sets[key], v)
			}
			up := slices.Sorted(maps.Keys(sets[key]))
			down := slices.Clone(up)
			slices.Reverse(down)
			from := slices.DeleteFunc(slices.Clone(up), func(e int64) bool { return e < v })
			downFrom := slices.DeleteFunc(slices.Clone(down), func(e int64) bool { return e > v })
			want[key] = append(want[key], fmt.Sprint(up, down, from, downFrom))
		}
		c.Run()
		expectDeepEqual(t, "reads", valuesByKey(c, textOut), want)
	})
}

func TestCommitsComeBetweenTheTimersOfOneBurstAndEachFiresOnce(t *testing.T) {
	const timers = 20_000
	interrupted := false
	for seed := uint64(1); seed <= 20 && !interrupted; seed++ {
		var c *topologytest.Cluster
		c = processInts(t, topologytest.Options{Partitions: 1, Seed: seed}, func(k *textKeyed) intHandlers {
			return intHandlers{
				OnRecord: func(at int64) error {
					for i := int64(1); at == 1000 && i <= timers; i++ {
						k.SetTimer(at + i)
					}
					return nil
				},
				OnTimer: func(at int64) error {
					if at == 1000+timers && len(c.Read(textOut)) > 0 {
						interrupted = true // earlier timers have committed
					}
					k.Emit(fmt.Sprint(at))
					return nil
				},
			}
		})
		c.Send(intsA, 1, 1000, 1_000_000)
		c.Run()
		fired := c.Values(textOut)
		expectDeepEqual(t, "timers fired", len(fired), timers)
		for i, at := range fired {
			expectDeepEqual(t, "timer", at, fmt.Sprint(1001+i))
		}
	}
	expectDeepEqual(t, "a commit came between timers", interrupted, true)
}

func TestWronglyDatedRecordInADrainHoldsUpNoLaterRecord(t *testing.T) {
	c := processInts(t, topologytest.Options{Start: time.UnixMilli(1000), Partitions: 1}, func(k *textKeyed) intHandlers {
		return intHandlers{
			OnRecord: func(at int64) error { k.Emit(fmt.Sprint(at, k.Watermark())); return nil },
			OnTimer:  func(int64) error { return nil },
		}
	})
	c.Send(intsA, 1, 1000, 9_000_000)
	c.Drain()
	c.Send(intsA, 1, 2010, 2000, 3000)
	c.Run()
	expectDeepEqual(t, "calls", c.Values(textOut), []string{"1000 1000", "9000000 1000", "2000 2000", "2010 2010"})
}

func TestSideOutputsCarryHeadersAndFailWithTheRecord(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		var side processors.SideOutput[int64, int64]
		processors.Process(topology.Read(b, intsA), "op", func(k *textKeyed) intHandlers {
			aside := k.OpenSide(&side, "copies")
			return intHandlers{OnRecord: func(v int64) error {
				trace, _ := k.Header("trace")
				k.SetHeader("trace", []byte(string(trace)+"+op"))
				aside.Emit(v)
				k.Emit(fmt.Sprint(10 / v))
				return nil
			}}
		}).To(textOut)
		side.Stream().To(intsOut)
	}, topologytest.Options{})
	for _, value := range []string{"0", "5"} {
		c.SendBytes("a", 0, []byte("1"), []byte(value), topology.Header{Key: "trace", Value: []byte("t")})
	}
	c.Run()
	expectDeepEqual(t, "side values", c.Values(intsOut), []int64{5})
	expectDeepEqual(t, "headers", c.Read(intsOut)[0].Headers, map[string]string{"trace": "t+op"})
}

func TestMistakesInKeyedProcessorsAndTablesAreReportedAtBuild(t *testing.T) {
	_, err := topology.Build("test", func(b *topology.Builder) {
		values, table := topology.Read(b, intsA), processors.ReadTable(b, intsB)
		var side processors.SideOutput[int64, int64]
		processors.Process(values, "p", func(k *textKeyed) intHandlers {
			k.NewValue[func()]("code")
			k.NewValue[int]("count", processors.WallClockTTL(0))
			k.OpenSide(&side, "refunds")
			return intHandlers{DrainUntil: endOfSecond}
		}).Discard()
		processors.Deduplicate[int64, int64, int64](values, "d", nil, processors.EventTimeTTL(time.Hour)).Discard()
		processors.JoinTableAsOf(values, table, "j", -time.Second)
		processors.Regroup[int64, int64, int64, int64](table, "r", nil, nil, nil).To(intsOut)
	})
	for _, want := range []string{
		`"p": setup must return an OnRecord`, `"p": DrainUntil has no effect`, `"p": state "code"`, `TTL of state "count" is 0s`, `its refunds go nowhere`,
		`"d": the function is nil`, `"d": needs event time`, `"j": history is -1s`, `"j": its late records go nowhere`, `"r": add or subtract is nil`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
}

func TestOpeningStateInAHandlerStopsTheService(t *testing.T) {
	for kind, open := range map[string]func(*textKeyed){
		"value":       func(k *textKeyed) { k.NewValue[int]("late") },
		"ordered map": func(k *textKeyed) { k.NewOrderedMap[int, int]("late") },
		"side output": func(k *textKeyed) { k.OpenSide(new(processors.SideOutput[int64, int]), "late") },
	} {
		c := processInts(t, topologytest.Options{}, func(k *textKeyed) intHandlers {
			return intHandlers{OnRecord: func(int64) error { open(k); return nil }}
		})
		c.Send(intsA, 1, 1000)
		if err := c.Stopped(); err == nil || !strings.Contains(err.Error(), `"late" was opened in a handler`) {
			t.Errorf("%s: it stopped with %v", kind, err)
		}
	}
}

// countBySecond counts each key's on-time records in windows of a second, on Process.
func countBySecond(stream intStream) topology.Stream[int64, processors.Windowed[int64]] {
	return processors.Process(stream, "counts", func(k *processors.Keyed[int64, processors.Windowed[int64]]) intHandlers {
		counts := k.NewMap[int64, int64]("counts")
		return intHandlers{
			DrainUntil: endOfSecond,
			OnRecord: func(int64) error {
				if end := endOfSecond(k.Time()); end > k.SourceWatermark() {
					count, _ := counts.Get(end)
					counts.Put(end, count+1)
					k.SetTimer(end)
				}
				return nil
			},
			OnTimer: func(end int64) error {
				count, _ := counts.Get(end)
				counts.Delete(end)
				k.EmitAt(end-1, processors.Windowed[int64]{Start: end - 1000, End: end, Value: count})
				return nil
			},
		}
	})
}

func TestTopNEqualsABatchCalculation(t *testing.T) {
	type ranking = []processors.Ranked[int64, int64]
	rankings := topology.NewTopic("rankings", codec.Int64, codec.JSON[processors.Windowed[ranking]]())
	rapid.Check(t, func(t *rapid.T) {
		options, n, groups := drawUnruly(t, "a"), rapid.IntRange(1, 3).Draw(t, "n"), rapid.Int64Range(1, 2).Draw(t, "groups")
		c := topologytest.New(t, func(b *topology.Builder) {
			top, late := processors.TopN(countBySecond(readTimedInts(b, 50)), "top", n, func(key, _ int64) int64 { return key % groups }, cmp.Compare)
			top.To(rankings)
			late.Discard()
		}, options)
		counts := map[int64]intRows{}
		for _, r := range sendTimed(t, c, intsA, options, 50, 300) {
			if end := endOfSecond(r.at); end > r.watermark {
				if counts[end] == nil {
					counts[end] = intRows{}
				}
				counts[end][r.key]++
			}
		}
		c.Drain()

		want := map[int64][]processors.Windowed[ranking]{}
		for _, end := range slices.Sorted(maps.Keys(counts)) {
			byGroup := map[int64]ranking{}
			for key, count := range counts[end] {
				byGroup[key%groups] = append(byGroup[key%groups], processors.Ranked[int64, int64]{Key: key, Value: count})
			}
			for group, all := range byGroup {
				slices.SortFunc(all, func(a, b processors.Ranked[int64, int64]) int { return int(cmp.Or(b.Value-a.Value, a.Key-b.Key)) })
				want[group] = append(want[group], processors.Windowed[ranking]{Start: end - 1000, End: end, Value: all[:min(n, len(all))]})
			}
		}
		expectDeepEqual(t, "rankings", valuesByKey(c, rankings), want)
		expectDeepEqual(t, "rankings kept", c.StateSizes("top")["rankings"], 0)
	})
}

package processors_test

import (
	"fmt"
	"reflect"
	"strconv"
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
	intTopic  = topology.Topic[int64, int64]
	intTable  = processors.Table[int64, int64]
	intStream = topology.Stream[int64, int64]
	intJoined = processors.Joined[int64, int64]
)

var (
	intsA   = topology.NewTopic("a", codec.Int64, codec.Int64)
	intsB   = topology.NewTopic("b", codec.Int64, codec.Int64)
	intsOut = topology.NewTopic("out", codec.Int64, codec.Int64)
	textOut = topology.NewTopic("text", codec.Int64, codec.String)
)

func addInts(a, b int64) int64      { return a + b }
func subtractInts(a, b int64) int64 { return a - b }

// drawUnruly draws partition counts, and a seed for fetch order, commits and crashes.
func drawUnruly(t *rapid.T, inputs ...string) topologytest.Options {
	options := topologytest.Options{
		Partitions: rapid.IntRange(1, 4).Draw(t, "partitions"), Seed: rapid.Uint64().Draw(t, "seed"), InputPartitions: map[string]int{},
	}
	for _, name := range inputs {
		options.InputPartitions[name] = rapid.IntRange(1, 3).Draw(t, name+" partitions")
	}
	return options
}

func expectDeepEqual[T any](t topologytest.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func joinedText(_ int64, j intJoined) string { return fmt.Sprint(j.Left, j.Right, j.Matched) }

// lastDigit is a foreign key, and 9 refers to nothing.
func lastDigit(value int64) (int64, bool) { return value % 10, value%10 != 9 }

type intRows = map[int64]int64

// A tableCase is an operator on two tables, and its row for a key by plain calculation.
type tableCase struct {
	build func(a, b intTable) processors.Table[int64, string]
	row   func(a, b intRows, key int64) (string, bool)
	// stateful lists the operators that must keep nothing once the tables are empty.
	stateful []string
}

func joinCase(join func(a, b intTable) processors.Table[int64, intJoined], outer, foreign bool, stateful ...string) tableCase {
	return tableCase{
		func(a, b intTable) processors.Table[int64, string] {
			return join(a, b).Map(joinedText)
		},
		func(a, b intRows, key int64) (string, bool) {
			left, hasLeft := a[key]
			if foreign {
				key = left % 10
			}
			right, matched := b[key]
			return joinedText(0, intJoined{Left: left, Right: right, Matched: matched}), hasLeft && (matched || outer)
		},
		stateful,
	}
}

var tableCases = map[string]tableCase{
	"JoinTables": joinCase(func(a, b intTable) processors.Table[int64, intJoined] {
		return processors.JoinTables(a, b, "op")
	}, false, false, "op"),
	"LeftJoinTables": joinCase(func(a, b intTable) processors.Table[int64, intJoined] {
		return processors.LeftJoinTables(a, b, "op")
	}, true, false, "op"),
	"JoinForeignKey": joinCase(func(a, b intTable) processors.Table[int64, intJoined] {
		return processors.JoinForeignKey(a, b, "op", lastDigit)
	}, false, true, "op", "op-keys", "op-referrers"),
	"LeftJoinForeignKey": joinCase(func(a, b intTable) processors.Table[int64, intJoined] {
		return processors.LeftJoinForeignKey(a, b, "op", lastDigit)
	}, true, true, "op", "op-keys", "op-referrers"),
	"FullJoinTables": {
		func(a, b intTable) processors.Table[int64, string] {
			return processors.FullJoinTables(a, b, "op").Map(func(_ int64, p processors.Paired[int64, int64]) string {
				return fmt.Sprint(p.Left, p.HasLeft, p.Right, p.HasRight)
			})
		},
		func(a, b intRows, key int64) (string, bool) {
			left, hasLeft := a[key]
			right, hasRight := b[key]
			return fmt.Sprint(left, hasLeft, right, hasRight), hasLeft || hasRight
		},
		[]string{"op"},
	},
	"Filter then Regroup": {
		func(a, b intTable) processors.Table[int64, string] {
			b.Changes().Discard()
			large := a.Filter(func(_, value int64) bool { return value >= 20 })
			sums := processors.Regroup(large, "op", func(_, value int64) int64 { return value % 3 }, addInts, subtractInts)
			return sums.Map(func(_, sum int64) string { return fmt.Sprint(sum) })
		},
		func(a, _ intRows, key int64) (string, bool) {
			var sum int64
			for _, value := range a {
				if value >= 20 && value%3 == key {
					sum += value
				}
			}
			return fmt.Sprint(sum), sum > 0
		},
		[]string{"op", "op-groups"},
	},
	"a table's foreign key into itself": {
		func(a, b intTable) processors.Table[int64, string] {
			b.Changes().Discard()
			a = a.Repartition("shared")
			return processors.JoinForeignKey(a, a, "op", lastDigit).Map(joinedText)
		},
		func(a, _ intRows, key int64) (string, bool) {
			left, hasLeft := a[key]
			right, matched := a[left%10]
			return fmt.Sprint(left, right, true), hasLeft && matched
		},
		[]string{"op", "op-keys", "op-referrers"},
	},
}

func (tc tableCase) declare(b *topology.Builder) {
	tc.build(processors.ReadTable(b, intsA), processors.ReadTable(b, intsB)).To(textOut)
}

func TestTableOperatorsEqualABatchCalculationAndFreeTheirState(t *testing.T) {
	const keys = 6
	for name, tc := range tableCases {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			options := drawUnruly(t, "a", "b")
			c, rows := topologytest.New(t, tc.declare, options), [2]intRows{{}, {}}
			change := func(side int, key int64, value *int64) {
				topic := []intTopic{intsA, intsB}[side]
				partition := (int(key) + side) % options.InputPartitions[topic.Name()] // each producer has its own hash
				c.SendTo(topology.WithTombstones(topic), partition, key, value)
				if delete(rows[side], key); value != nil {
					rows[side][key] = *value
				}
			}
			expect := func() {
				want := map[int64]string{}
				for key := range int64(keys) {
					if row, exists := tc.row(rows[0], rows[1], key); exists {
						want[key] = row
					}
				}
				expectDeepEqual(t, "rows", c.Latest(textOut), want)
			}
			for range 2 {
				for range rapid.IntRange(0, 60).Draw(t, "changes") {
					value := new(rapid.Int64Range(0, 99).Draw(t, "value"))
					if rapid.IntRange(0, 4).Draw(t, "deletes") == 4 {
						value = nil
					}
					change(rapid.IntRange(0, 1).Draw(t, "side"), rapid.Int64Range(0, keys-1).Draw(t, "key"), value)
				}
				if rapid.Bool().Draw(t, "drain") {
					c.Drain()
				} else {
					c.Run()
				}
				expect()
			}
			for key := range int64(keys) {
				change(0, key, nil)
				change(1, key, nil)
			}
			c.Run()
			expect()
			for _, operator := range tc.stateful {
				sizes := c.StateSizes(operator)
				delete(sizes, "version") // one counter for each task
				expectDeepEqual(t, "state of "+operator, sizes, map[string]int{})
			}
		}))
	}
}

func TestJoinIsRightWhenEqualPartitionCountsHaveDifferentHashes(t *testing.T) {
	c := topologytest.New(t, tableCases["JoinTables"].declare, topologytest.Options{InputPartitions: map[string]int{"a": 3, "b": 3}})
	want := map[int64]string{}
	for key := range 9 {
		c.SendTo(intsA, key%3, int64(key), 1)
		c.SendTo(intsB, (key+1)%3, int64(key), 2)
		want[int64(key)] = "1 2 true"
	}
	c.Run()
	expectDeepEqual(t, "rows", c.Latest(textOut), want)
}

func TestForeignKeyThatMovesToAnAbsentRowDeletesTheResult(t *testing.T) {
	c := topologytest.New(t, tableCases["JoinForeignKey"].declare, topologytest.Options{})
	c.Send(intsB, 1, 500)
	c.Run()
	for _, value := range []int64{11, 12, 13} {
		c.Send(intsA, 7, value)
		c.Run()
	}
	expectDeepEqual(t, "changes", c.Values(topology.WithTombstones(textOut)), []*string{new("11 500 true"), nil})
}

func TestForeignRowWithManyReferrersIsAnsweredOnceEachAcrossCommits(t *testing.T) {
	const referrers = 5000
	c := topologytest.New(t, tableCases["JoinForeignKey"].declare, topologytest.Options{Seed: 3})
	for key := range int64(referrers) {
		c.Send(intsA, key, 1)
	}
	c.Run()
	c.Send(intsB, 1, 500)
	c.Run()
	expectDeepEqual(t, "results and keys", [2]int{len(c.Read(textOut)), len(c.Latest(textOut))}, [2]int{referrers, referrers})
}

func TestRegroupNeverSubtractsARowThatFailedToAdd(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		add := func(sum, value int64) int64 { return sum + value + 0*(1/(value-13)) }
		processors.Regroup(processors.ReadTable(b, intsA), "op", func(_, _ int64) int64 { return 0 }, add, subtractInts).To(intsOut)
	}, topologytest.Options{})
	c.Send(intsA, 1, 5)
	c.Send(intsA, 2, 13)
	c.SendTombstone(intsA, 2)
	c.Run()
	expectDeepEqual(t, "sums", c.Latest(intsOut), intRows{0: 5})
	expectDeepEqual(t, "dead letters", len(c.DeadLetters()), 1)
}

func TestTableRecordWithoutAKeyIsADeadLetter(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) { processors.ReadTable(b, intsA).To(intsOut) }, topologytest.Options{})
	c.SendBytes("a", 0, nil, []byte("1"))
	c.Run()
	if letters := c.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Headers["cause"], "key is null") {
		t.Errorf("dead letters are %v; want one for the null key", letters)
	}
}

func TestStreamMeetsTheLatestRowOfATable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		outer, join := rapid.Bool().Draw(t, "left join"), processors.JoinTable[int64, int64, int64]
		if outer {
			join = processors.LeftJoinTable[int64, int64, int64]
		}
		c := topologytest.New(t, func(b *topology.Builder) {
			join(topology.Read(b, intsA), processors.ReadTable(b, intsB), "op").Map(joinedText).To(textOut)
		}, drawUnruly(t, "a", "b"))
		rows, want := intRows{}, map[int64][]string{}
		for round := range int64(3) {
			for _, change := range rapid.SliceOf(rapid.Int64Range(0, 59)).Draw(t, "changes") {
				if key := change % 5; change < 20 {
					c.SendTombstone(intsB, key)
					delete(rows, key)
				} else {
					c.Send(intsB, key, change)
					rows[key] = change
				}
			}
			c.Run()
			for key := range int64(5) {
				c.Send(intsA, key, round)
				if row, found := rows[key]; found || outer {
					want[key] = append(want[key], fmt.Sprint(round, row, found))
				}
			}
			c.Run()
		}
		expectDeepEqual(t, "results", valuesByKey(c, textOut), want)
	})
}

func valuesByKey[K comparable, V any](c *topologytest.Cluster, topic topology.Topic[K, V]) map[K][]V {
	values := map[K][]V{}
	for _, r := range c.Read(topic) {
		values[r.Key] = append(values[r.Key], r.Value)
	}
	return values
}

// asOfJoin joins values that are their own event times. A row whose time divides by 5 is a delete.
func asOfJoin(delay, history time.Duration) func(*topology.Builder) {
	return func(b *topology.Builder) {
		table := processors.ReadTable(b, intsB).EventTime(time.UnixMilli, delay).Filter(func(_, at int64) bool { return at%5 != 0 })
		joined, late := processors.LeftJoinTableAsOf(topology.Read(b, intsA).EventTime(time.UnixMilli, delay), table, "op", history)
		joined.Map(joinedText).To(textOut)
		late.To(intsOut)
	}
}

func TestAsOfJoinEqualsABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options, history := drawUnruly(t, "a", "b"), rapid.Int64Range(0, 400).Draw(t, "history")
		c := topologytest.New(t, asOfJoin(100*time.Millisecond, time.Duration(history)*time.Millisecond), options)
		records := sendTimed(t, c, intsA, options, 100, 600)
		versions := sendTimed(t, c, intsB, options, 100, 100) // never behind their watermark
		c.Drain()

		want, wantLate := map[int64][]string{}, map[int64][]int64{}
		for _, r := range records {
			if r.at+history < r.watermark {
				wantLate[r.key] = append(wantLate[r.key], r.at)
				continue
			}
			joined := intJoined{Left: r.at}
			for _, v := range versions {
				if v.key == r.key && v.at <= r.at {
					if joined.Right, joined.Matched = v.at, v.at%5 != 0; !joined.Matched {
						joined.Right = 0
					}
				}
			}
			want[r.key] = append(want[r.key], joinedText(0, joined))
		}
		expectDeepEqual(t, "results", valuesByKey(c, textOut), want)
		expectDeepEqual(t, "late records", valuesByKey(c, intsOut), wantLate)
	})
}

func TestAsOfJoinKeepsOnlyTheRowsInForceOnceHistoryHasPassed(t *testing.T) {
	c := topologytest.New(t, asOfJoin(0, time.Second), topologytest.Options{Start: time.UnixMilli(1004)})
	c.Send(intsB, 1, 1001, 1002, 1003)
	c.Send(intsB, 2, 1003)
	c.SendTombstone(intsB, 2) // dated 1004 by its Kafka timestamp
	c.Send(intsA, 2, 1003, 1004, 9000)
	c.Drain()
	expectDeepEqual(t, "results", c.Values(textOut), []string{"1003 1003 true", "1004 0 false", "9000 0 false"})
	expectDeepEqual(t, "versions", c.StateSizes("op")["versions"], 1)
}

func TestRunningAggregatesEqualABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		maxima, options := topology.NewTopic("maxima", codec.Int64, codec.Int64), drawUnruly(t, "a")
		c := topologytest.New(t, func(b *topology.Builder) {
			values := topology.Read(b, intsA)
			processors.Total(values.KeyBy("by-rest", func(v int64) int64 { return v % 4 }), "total", addInts).To(intsOut)
			processors.Reduce(values, "max", func(a, b int64) int64 { return max(a, b) }).To(maxima)
			processors.ToTable(processors.Aggregate(values, "list", func(list string, v int64) string { return list + strconv.Itoa(int(v)) })).To(textOut)
		}, options)
		totals, greatest, lists := intRows{}, intRows{}, map[int64]string{}
		for range rapid.IntRange(0, 100).Draw(t, "records") {
			key, value := rapid.Int64Range(0, 5).Draw(t, "key"), rapid.Int64Range(-50, 50).Draw(t, "value")
			c.Send(intsA, key, value)
			if old, found := greatest[key]; !found || value > old {
				greatest[key] = value
			}
			totals[value%4] += value
			lists[key] += fmt.Sprint(value)
		}
		c.Run()
		expectDeepEqual(t, "totals", c.Latest(intsOut), totals)
		expectDeepEqual(t, "maxima", c.Latest(maxima), greatest)
		expectDeepEqual(t, "lists", c.Latest(textOut), lists)
	})
}

func TestAggregateThatOutgrowsAnEntryFailsByNameAndKeepsItsLastValue(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		grown := processors.Aggregate(topology.Read(b, intsA), "basket", func(s string, n int64) string { return s + strings.Repeat("x", int(n)) })
		grown.Map(func(_ int64, s string) int64 { return int64(len(s)) }).To(intsOut)
	}, topologytest.Options{})
	c.Send(intsA, 1, 900_000, 1_200_000, 1)
	c.Run()
	expectDeepEqual(t, "sizes", c.Values(intsOut), []int64{900_001})
	if l := c.DeadLetters(); len(l) != 1 || l[0].Headers["operator"] != "basket" || !strings.Contains(l[0].Headers["cause"], "the limit is 990000") {
		t.Errorf("dead letters are %v; want one that names the operator and the limit", l)
	}
}

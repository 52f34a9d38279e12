package processors_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func ExampleJoinGlobal() {
	c := startExample(func(b *topology.Builder) {
		table := topology.ReadGlobalTable(b, countries)
		printRecords(processors.JoinGlobal(topology.Read(b, homes), table, func(city string) string { return city }))
	})
	setRow(c, countries, "London", "England")
	setRow(c, homes, "ada", "London")
	setRow(c, homes, "plato", "Atlantis")
	// Output: ada {London England true}
}

func ExampleLeftJoinGlobal() {
	c := startExample(func(b *topology.Builder) {
		table := topology.ReadGlobalTable(b, countries)
		printRecords(processors.LeftJoinGlobal(topology.Read(b, homes), table, func(city string) string { return city }))
	})
	setRow(c, homes, "plato", "Atlantis")
	// Output: plato {Atlantis  false}
}

// globalJoins looks each value of a up in b, with both joins.
func globalJoins(b *topology.Builder) {
	stream, table := topology.Read(b, intsA), topology.ReadGlobalTable(b, intsB)
	processors.JoinGlobal(stream, table, sameInt).Map(joinedText).To(innerGlobal)
	processors.LeftJoinGlobal(stream, table, sameInt).Map(joinedText).To(leftGlobal)
}

var innerGlobal, leftGlobal = topology.NewTopic("inner", codec.Int64, codec.String), topology.NewTopic("left", codec.Int64, codec.String)

// A seed loads the table a few rows at a time, and again after each crash.
func TestNoRecordMeetsAGlobalTableThatIsStillLoading(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := drawUnruly(t, "a", "b")
		c, rows := topologytest.New(t, globalJoins, options), intRows{}
		for range rapid.IntRange(0, 200).Draw(t, "changes") {
			key, value := rapid.Int64Range(0, 30).Draw(t, "key"), new(rapid.Int64Range(0, 5).Draw(t, "value"))
			if rows[key] = *value; *value == 0 {
				value = nil
				delete(rows, key)
			}
			c.SendTo(topology.WithTombstones(intsB), int(key)%options.InputPartitions["b"], key, value)
		}
		c.Restart()
		var inner, left []string
		for key := range int64(31) {
			c.Send(intsA, key, key)
			value, found := rows[key]
			if left = append(left, fmt.Sprint(key, value, found)); found {
				inner = append(inner, fmt.Sprint(key, value, true))
			}
		}
		c.Run()
		expectSameElements(t, "inner join", c.Values(innerGlobal), inner)
		expectSameElements(t, "left join", c.Values(leftGlobal), left)
	})
}

func TestGlobalTableThatLastChangedAMonthAgoHoldsNoWindowOpen(t *testing.T) {
	for seed := range uint64(5) {
		c := topologytest.New(t, func(b *topology.Builder) {
			joined := processors.JoinGlobal(readTimedInts(b, 0), topology.ReadGlobalTable(b, intsB), func(int64) int64 { return 7 })
			counts, late := processors.Count(joined, "op", processors.Tumbling(time.Second))
			counts.Map(func(_ int64, w processors.Windowed[int64]) string { return fmt.Sprint(w.Value) }).To(innerGlobal)
			late.Discard()
		}, topologytest.Options{Seed: seed})
		c.Send(intsB, 7, 70)
		c.Restart()
		inAMonth := c.Now().AddDate(0, 1, 0)
		c.Advance(inAMonth.Sub(c.Now()))
		now := inAMonth.UnixMilli()
		c.Send(intsA, 1, now-1000, now-1, now)
		c.Run()
		expectDeepEqual(t, "counts", c.Values(innerGlobal), []string{"2"})
	}
}

func TestGlobalRowsChangeAndAnUndecodableOneFailsOnlyItsOwnLookups(t *testing.T) {
	c := topologytest.New(t, globalJoins, topologytest.Options{Partitions: 1})
	c.SendBytes("b", 0, []byte("no number"), []byte("1"))
	c.Send(intsB, 2, 20)
	for _, value := range [][]byte{[]byte("10"), []byte("ten"), []byte("11"), nil} {
		c.SendBytes("b", 0, []byte("1"), value)
		c.Run()
		c.Send(intsA, 0, 1, 2)
		c.Run()
	}
	expectDeepEqual(t, "results", c.Values(leftGlobal),
		[]string{"1 10 true", "2 20 true", "2 20 true", "1 11 true", "2 20 true", "1 0 false", "2 20 true"})
	if dead := c.DeadLetters(); len(dead) != 1 || dead[0].Value != "1" || !strings.Contains(dead[0].Headers["cause"], "its row at b:0:3") {
		t.Errorf("the dead letters are %v", dead)
	}
}

func TestLaterGlobalRowWinsWhenAKeyMovesToAnotherPartition(t *testing.T) {
	for newer := range 2 {
		c := topologytest.New(t, globalJoins, topologytest.Options{InputPartitions: map[string]int{"b": 2}})
		c.SendTo(intsB, 1-newer, 1, 10)
		c.Advance(time.Second)
		c.SendTo(intsB, newer, 1, 11)
		c.Restart()
		c.Send(intsA, 0, 1)
		c.Run()
		expectDeepEqual(t, "results", c.Values(leftGlobal), []string{"1 11 true"})
	}
}

// Half of the records change the table, and half look a key up.
func BenchmarkJoinGlobal(b *testing.B) {
	load := operatorLoad{paired: true, declare: func(b *topology.Builder, keys int64) {
		processors.JoinGlobal(topology.Read(b, intsA), topology.ReadGlobalTable(b, intsB), func(v int64) int64 { return v % keys }).Discard()
	}}
	for _, size := range [][2]int64{{1, 200_000}, {101, 200_000}, {10_000, 20_000}, {100_000, 200_000}} {
		b.Run(fmt.Sprintf("keys=%d/%d", size[0], size[1]), func(b *testing.B) { load.measure(b, size[0], size[1]) })
	}
}

func TestGlobalRowStaysDeletedWhenAnOlderOneLoadsLaterFromAnotherPartition(t *testing.T) {
	names := topology.NewTopic("names", codec.String, codec.String)
	c := topologytest.New(t, func(b *topology.Builder) {
		named := processors.LeftJoinGlobal(topology.Read(b, leftEvents), topology.ReadGlobalTable(b, names), event.key)
		named.Map(func(_ string, j processors.Joined[event, string]) string { return j.Left.ID + "+" + j.Right }).To(pairLines)
	}, topologytest.Options{InputPartitions: map[string]int{"names": 2}})
	c.SendTo(names, 1, "k", "old")
	c.Advance(time.Second)
	c.SendBytes("names", 0, []byte("k"), nil)
	c.Restart()
	sendAt(c, leftEvents, 0, 1)
	c.Run()
	expectSameElements(t, "results", c.Values(pairLines), []string{"1+"})
}

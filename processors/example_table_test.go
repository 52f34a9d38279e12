package processors_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var (
	homes     = topology.NewTopic("homes", codec.String, codec.String)     // a user's city
	jobs      = topology.NewTopic("jobs", codec.String, codec.String)      // a user's job
	countries = topology.NewTopic("countries", codec.String, codec.String) // a city's country
)

func printChanges[V any](table processors.Table[string, V]) {
	printRecords(table.Changes().Map(func(_ string, change processors.Change[V]) string {
		if change.Deleted {
			return "deleted"
		}
		return fmt.Sprint(change.Value)
	}))
}

// setRow changes a row, or deletes it if the value is empty, and lets that take effect.
func setRow(c *topologytest.Cluster, topic topology.Topic[string, string], key, value string) {
	if value == "" {
		c.Send(topology.WithTombstones(topic), key, nil)
	} else {
		c.Send(topic, key, value)
	}
	c.Run()
}

func ExampleReadTable() {
	c := startExample(func(b *topology.Builder) { printChanges(processors.ReadTable(b, homes)) })
	setRow(c, homes, "ada", "London")
	setRow(c, homes, "ada", "")
	// Output:
	// ada London
	// ada deleted
}

func ExampleToTable() {
	c := startExample(func(b *topology.Builder) {
		counts := processors.Aggregate(topology.Read(b, notes), "count", func(n int, _ string) int { return n + 1 })
		printChanges(processors.ToTable(counts))
	})
	c.Send(notes, "ada", "hello", "bye")
	c.Run()
	// Output: ada 2
}

func ExampleTable_Filter() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.ReadTable(b, homes).Filter(func(_, city string) bool { return city == "London" }))
	})
	setRow(c, homes, "ada", "London")
	setRow(c, homes, "ada", "Oslo")
	// Output:
	// ada London
	// ada deleted
}

func ExampleTable_Map() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.ReadTable(b, homes).Map(func(_, city string) string { return strings.ToUpper(city) }))
	})
	setRow(c, homes, "ada", "London")
	// Output: ada LONDON
}

func ExampleRegroup() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.Regroup(processors.ReadTable(b, homes), "residents",
			func(_, city string) string { return city },
			func(n int, _ string) int { return n + 1 },
			func(n int, _ string) int { return n - 1 }))
	})
	setRow(c, homes, "ada", "London")
	setRow(c, homes, "bo", "Oslo")
	setRow(c, homes, "ada", "Oslo")
	// Output:
	// London 1
	// Oslo 1
	// London deleted
	// Oslo 2
}

func ExampleJoinTable() {
	c := startExample(func(b *topology.Builder) {
		printRecords(processors.JoinTable(topology.Read(b, notes), processors.ReadTable(b, homes), "from"))
	})
	setRow(c, homes, "ada", "London")
	c.Send(notes, "ada", "hello")
	c.Send(notes, "bo", "hi")
	c.Run()
	// Output: ada {hello London true}
}

func ExampleLeftJoinTable() {
	c := startExample(func(b *topology.Builder) {
		printRecords(processors.LeftJoinTable(topology.Read(b, notes), processors.ReadTable(b, homes), "from"))
	})
	c.Send(notes, "bo", "hi")
	c.Run()
	// Output: bo {hi  false}
}

func ExampleJoinTableAsOf() {
	c := startExample(func(b *topology.Builder) {
		moves := processors.ReadTable(b, homes).EventTime(noteTime, 0)
		joined, late := processors.JoinTableAsOf(topology.Read(b, notes).EventTime(noteTime, 0), moves, "from", time.Hour)
		printRecords(joined)
		late.Discard()
	})
	c.Send(homes, "ada", "10 London", "20 Oslo")
	c.Send(notes, "ada", "5 early", "15 hello", "20 hei")
	c.Drain()
	// Output:
	// ada {15 hello 10 London true}
	// ada {20 hei 20 Oslo true}
}

func ExampleLeftJoinTableAsOf() {
	c := startExample(func(b *topology.Builder) {
		moves := processors.ReadTable(b, homes).EventTime(noteTime, 0)
		joined, late := processors.LeftJoinTableAsOf(topology.Read(b, notes).EventTime(noteTime, 0), moves, "from", time.Hour)
		printRecords(joined)
		late.Discard()
	})
	c.Send(homes, "ada", "10 London")
	c.Send(notes, "ada", "5 early")
	c.Drain()
	// Output: ada {5 early  false}
}

func ExampleJoinTables() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.JoinTables(processors.ReadTable(b, homes), processors.ReadTable(b, jobs), "profiles"))
	})
	setRow(c, homes, "ada", "London")
	setRow(c, jobs, "ada", "analyst")
	setRow(c, jobs, "ada", "")
	// Output:
	// ada {London analyst true}
	// ada deleted
}

func ExampleLeftJoinTables() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.LeftJoinTables(processors.ReadTable(b, homes), processors.ReadTable(b, jobs), "profiles"))
	})
	setRow(c, homes, "ada", "London")
	setRow(c, jobs, "ada", "analyst")
	// Output:
	// ada {London  false}
	// ada {London analyst true}
}

func ExampleFullJoinTables() {
	c := startExample(func(b *topology.Builder) {
		printChanges(processors.FullJoinTables(processors.ReadTable(b, homes), processors.ReadTable(b, jobs), "profiles"))
	})
	setRow(c, jobs, "ada", "analyst")
	setRow(c, homes, "ada", "London")
	// Output:
	// ada { analyst false true}
	// ada {London analyst true true}
}

func ExampleJoinForeignKey() {
	c := startExample(func(b *topology.Builder) {
		city := func(home string) (string, bool) { return home, true }
		printChanges(processors.JoinForeignKey(processors.ReadTable(b, homes), processors.ReadTable(b, countries), "country", city))
	})
	setRow(c, homes, "ada", "Oslo")
	setRow(c, countries, "Oslo", "Norway")
	setRow(c, homes, "ada", "Atlantis")
	// Output:
	// ada {Oslo Norway true}
	// ada deleted
}

func ExampleLeftJoinForeignKey() {
	c := startExample(func(b *topology.Builder) {
		city := func(home string) (string, bool) { return home, true }
		printChanges(processors.LeftJoinForeignKey(processors.ReadTable(b, homes), processors.ReadTable(b, countries), "country", city))
	})
	setRow(c, homes, "ada", "Oslo")
	setRow(c, countries, "Oslo", "Norway")
	// Output:
	// ada {Oslo  false}
	// ada {Oslo Norway true}
}

// Command count is Millrace's side of the latency benchmark: a re-keyed running count.
package main

import (
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var totals = topology.NewTopic("count.totals", codec.String, codec.Text[int64]())

func build(b *topology.Builder) {
	words := topology.ReadBytes(b, "events").KeyBy("by-word", func(word []byte) string { return string(word) })
	processors.Aggregate(words, "count", func(count int64, _ []byte) int64 { return count + 1 }).To(totals)
}

func main() { service.Main("count", build) }

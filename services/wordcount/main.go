// Command wordcount counts words in tumbling windows of event time, and keeps totals that
// include the late ones.
package main

import (
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var wordcount = service.Service[service.WindowFlags]{
	Name:  "wordcount",
	About: "Counts words in tumbling windows of event time, and keeps totals that include the late ones.",
	Build: build,
	Demo:  demo,
}

func main() { wordcount.Main() }

var (
	wordsTopic   = topology.NewTopic("words", codec.Bytes, codec.New("timestamp_ms,word", appendLine, parseLine))
	windowsTopic = topology.NewTopic("wordcount.windows", codec.String, codec.JSON[windowCount]())
	lateTopic    = topology.NewTopic("wordcount.late", codec.String, codec.JSON[line]())
	totalsTopic  = topology.NewTopic("wordcount.totals", codec.String, codec.JSON[total]()).Compacted()
)

func build(b *topology.Builder, f *service.WindowFlags, _ *service.Env) error {
	lines := topology.Read(b, wordsTopic).EventTime(line.time, f.Delay)
	// The key and the event time say it all, so no value need cross the shuffle.
	words := lines.Rekey(line.word).Map(func(string, line) struct{} { return struct{}{} })

	counts, late := processors.Count(words, "windows", processors.Tumbling(f.Window))
	counts.Map(newWindowCount).To(windowsTopic)
	late.MapRecord(lateLine).To(lateTopic)

	amounts := counts.Map(func(_ string, w processors.Windowed[int64]) int64 { return w.Value }).
		Merge(late.Map(func(string, struct{}) int64 { return 1 }))
	totals := processors.Total(amounts, "totals", func(a, b int64) int64 { return a + b })
	totals.Map(func(word string, count int64) total { return total{word, count} }).To(totalsTopic)
	return nil
}

type windowCount struct {
	Word  string `json:"word"`
	Start int64  `json:"window_start"`
	End   int64  `json:"window_end"`
	Count int64  `json:"count"`
}

func newWindowCount(word string, w processors.Windowed[int64]) windowCount {
	return windowCount{word, w.Start, w.End, w.Value}
}

func lateLine(r topology.Record[string, struct{}]) (line, error) { return line{r.Time, r.Key}, nil }

type total struct {
	Word  string `json:"word"`
	Count int64  `json:"count"`
}

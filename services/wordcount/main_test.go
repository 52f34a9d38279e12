package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/servicetest"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var (
	command = servicetest.Command(wordcount.Run)

	//go:embed testdata/input.txt
	sample string
	//go:embed testdata/expected.json
	flinksResult []byte
)

// expectFlinksResult compares rows as JSON objects, so that their field names count too.
func expectFlinksResult(t *testing.T, records []servicetest.Record) {
	t.Helper()
	type row = map[string]any
	var want struct {
		Windows, Late []row
		Totals        row
	}
	if err := json.Unmarshal(flinksResult, &want); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, "windows", sortedTexts(servicetest.Values[row](t, records, "wordcount.windows")), sortedTexts(want.Windows))
	expectEqual(t, "late", sortedTexts(servicetest.Values[row](t, records, "wordcount.late")), sortedTexts(want.Late))
	totals := row{}
	for _, r := range servicetest.Values[row](t, records, "wordcount.totals") {
		totals[fmt.Sprint(r["word"])] = r["count"]
	}
	expectEqual(t, "totals", totals, want.Totals)
	for _, r := range records {
		if !strings.Contains(string(r.Value), `"word":"`+r.Key+`"`) {
			t.Errorf("%s has %s under the key %q", r.Topic, r.Value, r.Key)
		}
	}
}

func sortedTexts[T any](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	slices.Sort(texts)
	return texts
}

func expectEqual[T any](t topologytest.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func TestLocalEqualsFlinkHoweverTheFileWasSaved(t *testing.T) {
	for name, content := range map[string]string{
		"clean":   sample,
		"Windows": "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n\r\n"),
		"spaces":  strings.NewReplacer(",", "\u00A0 ,\u3000", "\n", "\u200B\t\n\uFEFF ").Replace(strings.TrimSpace(sample)),
	} {
		t.Run(name, func(t *testing.T) { expectFlinksResult(t, command.Local(t, "words", content)) })
	}
}

func TestDrainOnKafkaEqualsFlinkAndRefusesAnotherWindow(t *testing.T) {
	site := servicetest.NewSite(t, "words")
	site.Send(sample)
	command.Succeed(t, site.Drain()...)
	expectFlinksResult(t, site.Read("wordcount.windows", "wordcount.late", "wordcount.totals", "wordcount.dlq"))
	if r := command.Execute(t, site.Drain("--window=7s")...); r.Code != 1 || !strings.Contains(r.Stderr, "7s") {
		t.Errorf("another window gives the exit code %d: %s", r.Code, r.Stderr)
	}
}

func start(t topologytest.TB, f service.WindowFlags, options topologytest.Options) *topologytest.Cluster {
	return topologytest.New(t, func(b *topology.Builder) { _ = build(b, &f, nil) }, options)
}

func TestBadLinesAreDeadLettersThatNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"1000, \u3000": "word is empty", "1000;a": "no comma", "1000，a": "no comma", "": "no comma",
		",a": "timestamp", "time,word": "timestamp", "1000.5,a": "timestamp", "1.7E+12,a": "timestamp", "１０００,a": "timestamp",
		"99999999999999999999,a": "timestamp", "1767268801192000,a": "check its unit",
		"1000,caf\xe9": "UTF-8", "1000,a,": "second comma", `1000,"a"`: "quotes", "1000,a\r1001 b": "control character",
		"1000," + strings.Repeat("a", maxWordBytes+1): "limit",
	} {
		c := start(t, service.WindowFlags{Window: time.Second}, topologytest.Options{})
		for _, value := range [][]byte{[]byte(`1000,It's "so"`), []byte(text), nil, []byte(`1001,it's "so"`)} {
			c.SendBytes("words", 0, nil, value)
		}
		c.Drain()
		if dead := c.DeadLetters(); len(dead) != 1 || dead[0].Value != text || !strings.Contains(dead[0].Headers["cause"], cause) {
			t.Errorf("%.40q gives %.200v; want a dead letter about %q", text, dead, cause)
		}
		expectEqual(t, "totals", sortedTexts(c.Values(totalsTopic)), []string{`{It's "so" 1}`, `{it's "so" 1}`})
	}
}

func TestResultsEqualABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, delay := rapid.Int64Range(1, 50).Draw(t, "window"), rapid.Int64Range(0, 40).Draw(t, "delay")
		greatest := slices.Repeat([]int64{-1e6}, rapid.IntRange(1, 4).Draw(t, "input partitions"))
		c := start(t, service.WindowFlags{Window: time.Duration(window) * time.Millisecond, Delay: time.Duration(delay) * time.Millisecond}, topologytest.Options{
			Partitions: rapid.IntRange(1, 4).Draw(t, "partitions"), InputPartitions: map[string]int{"words": len(greatest)}, Seed: rapid.Uint64().Draw(t, "seed"),
		})
		counts, totals := map[windowCount]int64{}, map[string]total{}
		var late []line
		for i := range rapid.Int64Range(1, 150).Draw(t, "lines") {
			partition := rapid.IntRange(0, len(greatest)-1).Draw(t, "partition")
			l := line{3*i - rapid.Int64Range(0, 100).Draw(t, "lag"), rapid.SampledFrom([]string{"a", "A", "b c", "北京"}).Draw(t, "word")}
			c.SendTo(wordsTopic, partition, nil, l)
			if begin := (l.Millis+100*window)/window*window - 100*window; begin+window <= greatest[partition]-delay {
				late = append(late, l)
			} else {
				counts[windowCount{Word: l.Word, Start: begin, End: begin + window}]++
			}
			greatest[partition], totals[l.Word] = max(greatest[partition], l.Millis), total{l.Word, totals[l.Word].Count + 1}
		}
		var windows []windowCount
		for w, count := range counts {
			w.Count = count
			windows = append(windows, w)
		}
		c.Drain()
		expectEqual(t, "windows", sortedTexts(c.Values(windowsTopic)), sortedTexts(windows))
		expectEqual(t, "late", sortedTexts(c.Values(lateTopic)), sortedTexts(late))
		expectEqual(t, "totals", c.Latest(totalsTopic), totals)
	})
}

func TestDemoShowsWindowsLateWordsAndTotals(t *testing.T) {
	shown := command.Succeed(t, "demo", "--for=4s", "--window=200ms", "--delay=0s")
	for _, kind := range []string{"window", "late", "totals"} {
		if !strings.Contains(shown, "\n"+kind+" ") {
			t.Errorf("no line starts with %q in %s", kind, shown)
		}
	}
}

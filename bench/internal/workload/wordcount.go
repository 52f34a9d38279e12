package workload

import (
	"cmp"
	"errors"
	"iter"
	"math/rand/v2"
	"strconv"
)

const (
	windowsTopic, lateWordsTopic, totalsTopic = "wordcount.windows", "wordcount.late", "wordcount.totals"

	vocabulary, wordsPerSecond = 10_000, 50_000
)

var wordcount = Workload{
	Name: "wordcount", Rows: 8_000_000,
	Inputs:  []string{"words"},
	Outputs: []Topic{{Name: windowsTopic}, {Name: lateWordsTopic}, {Name: totalsTopic, Compacted: true}},
	Generate: func(seed uint64, rows int) Dataset {
		random := rand.New(rand.NewPCG(seed, 1))
		t := &text{words: make([]string, vocabulary)}
		for i := range t.words {
			word := make([]byte, 2+random.IntN(8))
			for j := range word {
				word[j] = 'a' + byte(random.IntN(26))
			}
			t.words[i] = string(word)
		}
		t.events = newEvents(random, rows, wordsPerSecond, rand.NewZipf(random, 1.1, 1, vocabulary-1))
		sortBySending(t.events)
		return t
	},
}

type text struct {
	words  []string
	events []event
}

func (t *text) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for i, e := range t.events {
			value := append(append(strconv.AppendInt(make([]byte, 0, 24), e.time, 10), ','), t.words[e.key]...)
			if !yield(Record{Topic: "words", Partition: roundRobin(i), Value: value}) {
				return
			}
		}
	}
}

// A wordResult is a record of any of the three outputs.
type wordResult struct {
	Word        string `json:"word"`
	WindowStart int64  `json:"window_start"`
	WindowEnd   int64  `json:"window_end"`
	Time        int64  `json:"ts"`
	Count       int64  `json:"count"`
}

type wordAt struct {
	word string
	time int64
}

// Check wants each word counted in its window or, if it was delayed, perhaps on the late topic.
func (t *text) Check(outputs iter.Seq[Record]) error {
	wantCounts, wantTotals, delayed := map[wordAt]int64{}, map[string]int64{}, map[wordAt]int{}
	for _, e := range t.events {
		word := t.words[e.key]
		wantCounts[wordAt{word, windowEnd(e.time)}]++
		wantTotals[word]++
		if e.delayed() {
			delayed[wordAt{word, e.time}]++
		}
	}
	counts, totals, closed := map[wordAt]int64{}, map[string]int64{}, map[wordAt]bool{}
	err := checkEach(outputs, map[string]func(Record) error{
		windowsTopic: decoded(func(key string, r wordResult) error {
			at := wordAt{r.Word, r.WindowEnd}
			if closed[at] || r.WindowStart != r.WindowEnd-window {
				return errors.New("want one result for a word and a whole window")
			}
			closed[at] = true
			counts[at] += r.Count
			return wantKey(key, r.Word)
		}),
		lateWordsTopic: decoded(func(key string, r wordResult) error {
			if delayed[wordAt{r.Word, r.Time}]--; delayed[wordAt{r.Word, r.Time}] < 0 {
				return errors.New("it was not delayed, or is late twice")
			}
			counts[wordAt{r.Word, windowEnd(r.Time)}]++
			return wantKey(key, r.Word)
		}),
		totalsTopic: decoded(func(key string, r wordResult) error {
			totals[r.Word] = r.Count
			return wantKey(key, r.Word)
		}),
	})
	return cmp.Or(err, sameTotals("count", counts, wantCounts), sameTotals("total", totals, wantTotals))
}

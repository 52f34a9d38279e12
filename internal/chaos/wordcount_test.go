package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/shoptest"
)

// eventTime moves on by 5ms with each event, out of order, and one time in twenty far behind.
func eventTime(random *rand.Rand, i int) int64 {
	behind := random.Int64N(delay)
	if random.IntN(20) == 0 {
		behind = random.Int64N(10 * window)
	}
	return shoptest.Start.UnixMilli() + 5*int64(i) - behind
}

// A wordResult has the fields of all of wordcount's outputs.
type wordResult struct {
	Word  string
	Start int64 `json:"window_start"`
	TS    int64
	Count int64
}

func wordcount(r *run) (w workload) {
	// Long words make the totals outgrow the smallest --memory at a low rate of records.
	padding := strings.Repeat("-", 1000)
	random, clocks := r.random(2000), [inputPartitions]clock{}
	windows, late, totals := map[wordResult]int64{}, map[wordResult]int64{}, map[string]int64{}
	for i := range size(30_000) {
		word, at, partition := fmt.Sprint(random.IntN(20_000), padding), eventTime(random, i), random.Int32N(inputPartitions)
		if random.IntN(4) == 0 {
			word = fmt.Sprint("hot-", random.IntN(20))
		}
		w.records = append(w.records, &kgo.Record{Topic: "words", Partition: partition, Value: fmt.Appendf(nil, "%d,%s", at, word)})
		if totals[word]++; clocks[partition].late(at) {
			late[wordResult{Word: word, TS: at}]++
		} else {
			windows[wordResult{Word: word, Start: at - at%window}]++
		}
	}
	w.check = func(s *service) {
		gotWindows, gotLate, gotTotals, wantWindows := map[wordResult]int64{}, map[wordResult]int64{}, map[string]int64{}, map[wordResult]int64{}
		for result, count := range windows {
			result.Count = count
			wantWindows[result] = 1
		}
		for _, record := range s.committed("wordcount.windows") {
			gotWindows[parse[wordResult](s, record)]++
		}
		for _, record := range s.committed("wordcount.late") {
			gotLate[parse[wordResult](s, record)]++
		}
		for _, record := range s.committed("wordcount.totals") {
			gotTotals[string(record.Key)] = parse[wordResult](s, record).Count
		}
		expect(s, "wordcount.windows", gotWindows, wantWindows)
		expect(s, "wordcount.late", gotLate, late)
		expect(s, "wordcount.totals", gotTotals, totals)
	}
	return w
}

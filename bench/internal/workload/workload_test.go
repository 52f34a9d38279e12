package workload

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/goccy/go-json"

	"github.com/millrace-go/millrace/internal/shoptest"
)

func record(topic string, key, value any) Record {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return Record{Topic: topic, Key: fmt.Append(nil, key), Value: text}
}

// rightOutputs plays an engine that calls every delayed record late.
func rightOutputs(data Dataset) (out []Record) {
	switch d := data.(type) {
	case *shop:
		for _, c := range d.Changes {
			if c.Table != shoptest.LineTable {
				continue
			}
			r := lineResult{"insert", "window", false, newLineRow(c.Line), newOrderRow(d.orders[c.Line.OrderID.V].Order)}
			if c.Time.Sub(c.Line.CreateTime) > 10*time.Second {
				r.Source, r.Late = "lookup", true
				out = append(out, record(lateLinesTopic, r.Detail.OrderID, map[string]any{"op": r.Op, "detail": r.Detail}))
			}
			out = append(out, record(joinedTopic, r.Detail.OrderID, r))
		}
		for category, sum := range d.Revenue(shoptest.Paid) {
			id, _ := strconv.ParseInt(category, 10, 64)
			out = append(out, record(revenueTopic, id, revenueRow{id, sum}))
		}
	case *text:
		counts, totals := map[wordAt]int{}, map[string]int{}
		for _, e := range d.events {
			word := d.words[e.key]
			if totals[word]++; e.delayed() {
				out = append(out, record(lateWordsTopic, word, map[string]any{"word": word, "ts": e.time}))
			} else {
				counts[wordAt{word, e.time / 5000 * 5000}]++
			}
		}
		for at, n := range counts {
			out = append(out, record(windowsTopic, at.word, map[string]any{"word": at.word, "window_start": at.time, "window_end": at.time + 5000, "count": n}))
		}
		for word, n := range totals {
			out = append(out, record(totalsTopic, word, map[string]any{"word": word, "count": n}))
		}
	case *callCentre:
		counts, durations := d.expected()
		for p, r := range counts {
			r.Added = r.Count
			out = append(out, record(countsTopic, p.MainType+"|"+p.ExtType, r))
		}
		for s, millis := range durations {
			out = append(out, record(durationsTopic, s.subject, durationRow{d.subjects[s.subject], s.windowEnd - window, s.windowEnd, agentStates[s.state], millis}))
		}
	case *sea:
		for i, e := range d.events {
			if position := d.position(i); listed(e.key) {
				out = append(out, Record{Topic: matchedTopic, Key: position[len(`{"mmsi":"`):][:9], Value: position})
			}
		}
	}
	return out
}

func TestCheckersCatchLostDuplicatedAndWrongRecords(t *testing.T) {
	// A running total that is repeated is still right.
	repeatable := map[string]bool{revenueTopic: true, totalsTopic: true}
	numbers := regexp.MustCompile(`\d+`)
	for _, w := range All {
		data := w.Generate(7, 400)
		right := rightOutputs(data)
		if err := data.Check(slices.Values(right)); err != nil {
			t.Fatalf("%s refuses the right outputs: %v", w.Name, err)
		}
		for _, topic := range w.Outputs {
			refuses := func(fault string, outputs []Record) {
				if data.Check(slices.Values(outputs)) == nil {
					t.Errorf("%s accepts %s", topic.Name, fault)
				}
			}
			i := slices.IndexFunc(right, func(r Record) bool { return r.Topic == topic.Name })
			if i < 0 {
				refuses("any record", append(slices.Clone(right), Record{Topic: topic.Name, Value: []byte("{}")}))
				continue
			}
			r := right[i]
			instead := func(records ...Record) []Record { return slices.Concat(right[:i], records, right[i+1:]) }
			refuses("a lost record", instead())
			if !repeatable[topic.Name] {
				refuses("a duplicate", instead(r, r))
			}
			if topic.Name != durationsTopic { // its key need only be the same for a subject
				refuses("a wrong key", instead(Record{Topic: r.Topic, Key: []byte("other"), Value: r.Value}))
			}
			for _, number := range numbers.FindAllIndex(r.Value, -1) {
				wrong := r
				wrong.Value = bytes.Clone(r.Value)
				wrong.Value[number[1]-1] ^= 1
				refuses(fmt.Sprintf("%s for %s", wrong.Value, r.Value), instead(wrong))
			}
		}
	}
}

func TestARecordThatWasOnTimeMayNotBeCalledLate(t *testing.T) {
	words := &text{words: []string{"a"}, events: []event{{time: 1000, sent: 1000}}}
	outputs := slices.Values([]Record{
		record(lateWordsTopic, "a", wordResult{Word: "a", Time: 1000}), record(totalsTopic, "a", wordResult{Word: "a", Count: 1}),
	})
	if words.Check(outputs) == nil {
		t.Error("a word that was on time is accepted as late")
	}
	if words.events[0].sent += minLag; words.Check(outputs) != nil {
		t.Error("a word that was delayed is refused as late")
	}
}

func TestDurationsSpanEmptyWindowsAndIgnoreArrivalOrder(t *testing.T) {
	const ready, talking, offline = 0, 2, 4
	c := &callCentre{subjects: make([]subject, 2), events: []event{
		{time: 1000, kind: ready}, {time: 11_000, kind: offline}, {time: 14_000, key: 1, kind: ready}, {time: 3000, kind: talking},
	}}
	want := map[stay]int64{
		{5000, 0, ready}: 2000, {5000, 0, talking}: 2000, {10_000, 0, talking}: 5000, {15_000, 0, talking}: 1000, {15_000, 1, ready}: 1000,
	}
	if _, got := c.expected(); !maps.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestTheSeedDecidesTheInput(t *testing.T) {
	for _, w := range All {
		input := func(seed uint64) []Record { return slices.Collect(w.Generate(seed, 200).Records()) }
		if !reflect.DeepEqual(input(1), input(1)) || reflect.DeepEqual(input(1), input(2)) {
			t.Errorf("%s: want the same input for the same seed, and only then", w.Name)
		}
	}
}

func TestCopyMustKeepEveryRecordInOrder(t *testing.T) {
	a, b, c := Record{Value: []byte("a")}, Record{Value: []byte("b")}, Record{Partition: 1, Value: []byte("c")}
	input := slices.Values([]Record{a, b, c})
	if err := CheckCopy(input, slices.Values([]Record{c, a, b})); err != nil {
		t.Error(err)
	}
	for fault, copied := range map[string][]Record{"lost": {a, b}, "duplicated": {a, a, b, c}, "reordered": {b, a, c}, "wrong": {a, a, c}} {
		if CheckCopy(input, slices.Values(copied)) == nil {
			t.Errorf("a %s record is accepted", fault)
		}
	}
}

func TestOneCountAnswersEveryEarlierRecordOfItsWord(t *testing.T) {
	s := NewSchedule(1, 100, time.Second, time.Second)
	counts := map[string]int{}
	for _, r := range s.Records() {
		counts[string(r.Value)]++
	}
	observe := func(word string, count int, now time.Duration) error {
		return s.Observe([]byte(word), []byte(strconv.Itoa(count)), now)
	}
	for word, count := range counts {
		if s.Done() || observe(word, count+1, 3*time.Second) == nil || observe(word, count, -1) == nil {
			t.Fatal("a count that is missing, too high or too early is accepted")
		}
		if err := observe(word, count, 3*time.Second); err != nil {
			t.Fatal(err)
		}
		if observe(word, count, 3*time.Second) == nil {
			t.Fatal("a duplicate is accepted")
		}
	}
	// The measured records were due from 1s to 1.99s.
	if least, most := s.Quantile(0), s.Quantile(1); !s.Done() || least != 1010*time.Millisecond || most != 2*time.Second {
		t.Errorf("done is %t, and latencies run from %v to %v; want 1.01s to 2s", s.Done(), least, most)
	}
}

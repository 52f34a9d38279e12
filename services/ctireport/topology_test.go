package main

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var defaults = rules{window: 5000, maxState: 12 * 3600_000, corrections: 3600_000, endStates: []string{"offline"}}

// A centre is the service on a test cluster, with a record of what it was sent.
type centre struct {
	*topologytest.Cluster
	rules
	t        topologytest.TB
	delay    int64
	greatest map[int]int64 // by partition
	sent     []sentEvent
}

type sentEvent struct {
	agent, state, text string
	at                 int64
	partition          int
	tooLate            bool
}

func newCentre(t topologytest.TB, r rules, delay int64, options topologytest.Options) *centre {
	c := topologytest.New(t, func(b *topology.Builder) { declare(b, r, time.Duration(delay)*time.Millisecond) }, options)
	return &centre{Cluster: c, rules: r, t: t, delay: delay, greatest: map[int]int64{}}
}

func (c *centre) startOf(at int64) int64 { return (at+1e6*c.window)/c.window*c.window - 1e6*c.window }

func (c *centre) send(partition int, agent, state string, at int64) {
	e := sentEvent{agent: agent, state: state, at: at, partition: partition}
	e.text = fmt.Sprintf(`{"state":%q, "mainType":1,"extType":"%d","vccId":"acme","modeParm":%q,"timestamp":%d,"n":%d}`, state, len(agent), agent, at, len(c.sent))
	if len(c.sent)%2 == 0 {
		e.text = fmt.Sprintf(`{"mainType":"1","extType":%d,"vccId":"acme","modeParm":%q,"state":%q,"timestamp":%d}`, len(agent), agent, state, at)
	}
	greatest, heard := c.greatest[partition]
	if e.tooLate = heard && greatest-c.delay-(c.startOf(at)+c.window) >= c.corrections; !heard || at > greatest {
		c.greatest[partition] = at
	}
	c.sent = append(c.sent, e)
	c.SendBytes("cti", partition, nil, []byte(e.text))
}

type stay struct {
	agent, state string
	start        int64
}

func sumRows(rows []durationRow) map[stay]int64 {
	sums := map[stay]int64{}
	for _, r := range rows {
		sums[stay{r.ModeParm, r.State, r.Start}] += r.Millis
	}
	maps.DeleteFunc(sums, func(_ stay, millis int64) bool { return millis == 0 })
	return sums
}

// expectDurations compares with the contract's definition, up to the end of the newest event's window.
func (c *centre) expectDurations() {
	c.t.Helper()
	events := slices.Clone(c.sent)
	slices.SortStableFunc(events, func(a, b sentEvent) int { return cmp.Or(cmp.Compare(a.at, b.at), a.partition-b.partition) })
	end := c.startOf(events[len(events)-1].at) + c.window
	want, next := map[stay]int64{}, map[string]int64{}
	var wantLate []string
	for _, e := range slices.Backward(events) {
		if e.tooLate {
			wantLate = append(wantLate, e.text)
			continue
		}
		until := min(end, e.at+c.maxState)
		if at, found := next[e.agent]; found {
			until = min(until, at)
		}
		for at := e.at; at < until && !slices.Contains(c.endStates, e.state); at = c.startOf(at) + c.window {
			want[stay{e.agent, e.state, c.startOf(at)}] += min(until, c.startOf(at)+c.window) - at
		}
		next[e.agent] = e.at
	}
	expectEqual(c.t, "durations", sumRows(c.Values(durationsTopic)), want)
	late := slices.Values(c.Values(lateTopic))
	expectEqual(c.t, "late events", slices.Sorted(late), slices.Sorted(slices.Values(wantLate)))
	expectEqual(c.t, "dead letters", len(c.DeadLetters()), 0)
}

func (c *centre) expectCounts() {
	c.t.Helper()
	want, got := map[string]countRow{}, map[string]countRow{}
	for _, e := range c.sent {
		extType := fmt.Sprint(len(e.agent))
		row, found := want["1|"+extType]
		if !found || e.at > row.Timestamp {
			row.Timestamp = e.at
		}
		want["1|"+extType] = countRow{"1", extType, row.Timestamp, row.Count + 1, row.Count + 1}
	}
	for _, r := range c.Read(countsTopic) {
		r.Value.Added += got[r.Key].Added
		got[r.Key] = r.Value
		expectEqual(c.t, "the sum of added", r.Value.Added, r.Value.Count)
	}
	expectEqual(c.t, "counts", got, want)
}

func expectEqual[T any](t topologytest.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Times are multiples of a unit, which makes ties and boundaries common. With the larger unit,
// state is also freed and made again many times.
func TestSumsEqualABatchCalculationWhateverTheFetchOrderAndCrashes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int64{1, 20_000}).Draw(t, "unit")
		span := func(name string, least, most int64) int64 { return unit * rapid.Int64Range(least, most).Draw(t, name) }
		inputs := rapid.IntRange(1, 3).Draw(t, "input partitions")
		c := newCentre(t, rules{span("window", 1, 6), span("max state", 1, 60), span("corrections", 0, 30), []string{"offline"}}, span("delay", 0, 3), topologytest.Options{
			Partitions: rapid.IntRange(1, 3).Draw(t, "partitions"), InputPartitions: map[string]int{"cti": inputs}, Seed: rapid.Uint64().Draw(t, "seed"),
		})
		for partition := range inputs {
			c.send(partition, "a", "offline", -60*unit) // an empty partition may count as idle
		}
		now := -10 * unit
		for range rapid.IntRange(1, 120).Draw(t, "events") {
			now += unit * rapid.SampledFrom([]int64{0, 1, 1, 2, 3, 40}).Draw(t, "pause")
			c.send(rapid.IntRange(0, inputs-1).Draw(t, "partition"), rapid.SampledFrom([]string{"a", "b|", `c\`}).Draw(t, "agent"),
				rapid.SampledFrom([]string{"ready", "talking", "offline"}).Draw(t, "state"), now-span("lag", 0, 40))
			switch action := rapid.IntRange(0, 30).Draw(t, "action"); {
			case action < 10:
				c.Run()
			case action == 10 && inputs == 1:
				c.Drain()
			}
		}
		c.Drain()
		c.expectDurations()
		c.expectCounts()
	})
}

func TestBusySubjectWithManyStatesIsCorrectedExactly(t *testing.T) {
	c := newCentre(t, defaults, 0, topologytest.Options{})
	for i := range int64(3000) {
		if c.send(0, "a", fmt.Sprint("state-", i%37), i*7919%14_000); i == 2000 {
			c.Drain()
		}
	}
	c.Drain()
	c.expectDurations()
}

func TestLateEventTakesTimeBackInEveryWindowThatItChanges(t *testing.T) {
	c := newCentre(t, defaults, 2000, topologytest.Options{})
	c.send(0, "a", "ready", 1000)
	c.send(0, "b", "offline", 12_000)
	c.Run()
	c.send(0, "a", "talking", 4000)
	c.Run()
	var rows []string
	for _, r := range c.Read(durationsTopic) {
		rows = append(rows, fmt.Sprintf("%s %d-%d %s %d", r.Key, r.Value.Start, r.Value.End, r.Value.State, r.Value.Millis))
	}
	expectEqual(t, "rows", rows, []string{
		"1|1|acme|a 0-5000 ready 4000", "1|1|acme|a 5000-10000 ready 5000",
		"1|1|acme|a 0-5000 ready -1000", "1|1|acme|a 0-5000 talking 1000",
		"1|1|acme|a 5000-10000 ready -5000", "1|1|acme|a 5000-10000 talking 5000",
	})
}

func TestEventIsTooLateOnceItsWindowEndedExactlyCorrectionsAgo(t *testing.T) {
	c := newCentre(t, defaults, 2000, topologytest.Options{})
	c.send(0, "b", "offline", 5000+3600_000+2000-1)
	c.Drain()
	c.send(0, "a", "ready", 1000)
	c.send(0, "b", "offline", 5000+3600_000+2000)
	const tooLate = ` {"mainType":1, "extType":1,"vccId":"acme","modeParm":"a","state":"talking","timestamp":"4999"}`
	c.SendBytes("cti", 0, []byte("its key"), []byte(tooLate))
	c.Drain()
	expectEqual(t, "the first window", sumRows(c.Values(durationsTopic)[:1]), map[stay]int64{{"a", "ready", 0}: 4000})
	late := c.Read(lateTopic)
	expectEqual(t, "late events", len(late), 1)
	expectEqual(t, "the record", string(late[0].Key)+late[0].Value, "its key"+tooLate)
	expectEqual(t, "headers", late[0].Headers, map[string]string{"origin": "cti:0:3", "window": "[0,5000)", "watermark": "3605000", "reason": "late"})
}

func TestSilenceReportsTheLastWindowAndLeavesLaterOnesToTheBacklog(t *testing.T) {
	c := newCentre(t, defaults, 2000, topologytest.Options{})
	c.send(0, "a", "ready", 1000)
	c.send(0, "b", "ready", 6000)
	c.Run()
	c.expectCounts()
	c.Advance(time.Minute)
	c.expectDurations()
	c.Restart()
	c.Advance(3 * time.Hour)
	c.expectDurations()

	c.send(0, "a", "talking", 11_000)
	c.send(0, "b", "offline", 22_000)
	c.Advance(time.Minute)
	c.expectDurations()
	for _, r := range c.Values(durationsTopic) {
		if r.Millis <= 0 {
			t.Errorf("the backlog needed the correction %v", r)
		}
	}
}

func TestPartitionThatWakesBeyondTheHistoryGivesLateEventsAndNoWrongSums(t *testing.T) {
	c := newCentre(t, defaults, 2000, topologytest.Options{InputPartitions: map[string]int{"cti": 2}})
	c.send(1, "a", "ready", 1000)
	c.send(0, "a", "offline", 9000)
	c.send(0, "b", "offline", 3*3600_000)
	c.Advance(time.Minute)
	c.send(1, "a", "talking", 2000)
	c.sent[3].tooLate = true
	c.Drain()
	c.expectDurations()
}

func TestStateIsFreedOnceNothingCanCountOrBeCorrected(t *testing.T) {
	c := newCentre(t, rules{60_000, 3 * 3600_000, 3600_000, []string{"offline"}}, 0, topologytest.Options{})
	c.send(0, "left", "offline", 0)
	c.send(0, "forgot", "ready", 0)
	for minute := range int64(600) {
		c.send(0, "working", "ready", minute*60_000)
		if c.Run(); minute == 120 {
			expectEqual(t, "subjects", c.StateSizes("durations")["cursor"], 2)
		}
	}
	if sizes := c.StateSizes("durations"); sizes["cursor"] != 1 || sizes["history"] > 85 || sizes[".timers"] > 3 {
		t.Errorf("one subject with an event a minute keeps %v", sizes)
	}
	c.Drain()
	c.expectDurations()
}

package workload

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
)

const (
	countsTopic, durationsTopic = "ctireport.counts", "ctireport.durations"

	agents, callEventsPerSecond = 5000, 10_000
	maxState                    = 12 * 3600_000
)

var agentStates = []string{"ready", "ringing", "talking", "wrap-up", "offline"}

var ctireport = Workload{
	Name: "ctireport", Rows: 3_000_000,
	Inputs:  []string{"cti"},
	Outputs: []Topic{{Name: countsTopic}, {Name: durationsTopic}, {Name: "ctireport.late"}},
	Generate: func(seed uint64, rows int) Dataset {
		random := rand.New(rand.NewPCG(seed, 2))
		c := &callCentre{subjects: make([]subject, agents)}
		for i := range c.subjects {
			c.subjects[i] = subject{
				pair{fmt.Sprint(1 + random.IntN(4)), fmt.Sprint(1 + random.IntN(8))},
				fmt.Sprint("vcc-", random.IntN(40)), fmt.Sprint("agent-", i),
			}
		}
		// A subject has one event a millisecond at most: engines break ties between partitions differently.
		events := newEvents(random, rows, callEventsPerSecond, rand.NewZipf(random, 1.1, 50, agents-1))
		last := make([]int64, agents)
		for i := range events {
			e := &events[i]
			for last[e.key] == e.time {
				e.key = (e.key + 1) % agents
			}
			last[e.key], e.kind = e.time, int32(random.IntN(len(agentStates)))
		}
		sortBySending(events)
		c.events = events
		return c
	},
}

type pair struct {
	MainType string `json:"mainType"`
	ExtType  string `json:"extType"`
}

type subject struct {
	pair
	VccID    string `json:"vccId"`
	ModeParm string `json:"modeParm"`
}

type callCentre struct {
	subjects []subject
	events   []event
}

func (c *callCentre) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for i, e := range c.events {
			s := c.subjects[e.key]
			value := fmt.Appendf(nil, `{"mainType":%s,"extType":%s,"vccId":"%s","modeParm":"%s","state":"%s","timestamp":%d}`,
				s.MainType, s.ExtType, s.VccID, s.ModeParm, agentStates[e.kind], e.time)
			if !yield(Record{Topic: "cti", Partition: roundRobin(i), Value: value}) {
				return
			}
		}
	}
}

type countRow struct {
	pair
	Timestamp int64 `json:"timestamp"`
	Added     int64 `json:"added"`
	Count     int64 `json:"count"`
}

type durationRow struct {
	subject
	WindowStart int64  `json:"window_start"`
	WindowEnd   int64  `json:"window_end"`
	State       string `json:"state"`
	Millis      int64  `json:"duration_ms"`
}

// A stay is a subject's time in one state and window.
type stay struct {
	windowEnd      int64
	subject, state int32
}

// expected gives the last record of each pair, without its growth, and the durations.
func (c *callCentre) expected() (map[pair]countRow, map[stay]int64) {
	counts, durations := map[pair]countRow{}, map[stay]int64{}
	timelines := make([][]event, len(c.subjects))
	var end int64
	for _, e := range c.events {
		p := c.subjects[e.key].pair
		counts[p] = countRow{pair: p, Timestamp: max(counts[p].Timestamp, e.time), Count: counts[p].Count + 1}
		timelines[e.key] = append(timelines[e.key], e)
		end = max(end, windowEnd(e.time))
	}
	for _, timeline := range timelines {
		slices.SortFunc(timeline, func(a, b event) int { return cmp.Compare(a.time, b.time) })
		for i, e := range timeline {
			until := min(end, e.time+maxState)
			if i+1 < len(timeline) {
				until = min(until, timeline[i+1].time)
			}
			for t := e.time; t < until && agentStates[e.kind] != "offline"; t = windowEnd(t) {
				durations[stay{windowEnd(t), e.key, e.kind}] += min(until, windowEnd(t)) - t
			}
		}
	}
	return counts, durations
}

// Check wants the durations, corrections included, to add up as if nothing had been delayed.
func (c *callCentre) Check(outputs iter.Seq[Record]) error {
	ids := map[subject]int32{}
	for i, s := range c.subjects {
		ids[s] = int32(i)
	}
	counts, durations, keys := map[pair]countRow{}, map[stay]int64{}, map[int32]string{}
	err := checkEach(outputs, map[string]func(Record) error{
		countsTopic: decoded(func(key string, r countRow) error {
			if before := counts[r.pair].Count; r.Count != before+r.Added {
				return fmt.Errorf("the count before it was %d", before)
			}
			r.Added = 0
			counts[r.pair] = r
			return wantKey(key, r.MainType+"|"+r.ExtType)
		}),
		durationsTopic: decoded(func(key string, r durationRow) error {
			id, known := ids[r.subject]
			if !known || r.WindowStart != r.WindowEnd-window {
				return errors.New("want a subject that was sent, and a whole window")
			}
			durations[stay{r.WindowEnd, id, int32(slices.Index(agentStates, r.State))}] += r.Millis
			keys[id] = cmp.Or(keys[id], key)
			return wantKey(key, keys[id])
		}),
	})
	wantCounts, wantDurations := c.expected()
	return cmp.Or(err, sameTotals("count", counts, wantCounts), sameTotals("duration", durations, wantDurations))
}

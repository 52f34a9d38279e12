package console

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A history keeps two minutes of readings, so that the charts are full as the page opens.
type history struct {
	mu       sync.Mutex
	readings []reading
}

const maxReadings = 120

// A reading is one second. Rates are by the second.
type reading struct {
	Read    float64 `json:"read"`
	Written float64 `json:"written"`
	Late    float64 `json:"late"`
	Dead    float64 `json:"dead"`
	Commits float64 `json:"commits"`
	Lag     int64   `json:"lag"`
	Delay   float64 `json:"delay"`
	Memory  int     `json:"memory"`

	// rates has the records that each of the plan's nodes has read, received or written.
	rates []float64
}

func (s *Server) recordHistory(ctx context.Context) {
	var watched *driver.Driver
	var before driver.Status
	for ticks, last := time.Tick(time.Second), time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		instance := s.instance.Load()
		if instance == nil {
			continue
		}
		if instance != watched {
			watched, before = instance, driver.Status{}
		}
		status, now := instance.Status(), time.Now()
		s.history.add(readingOf(instance.Plan(), before, status, now, now.Sub(last)))
		before, last = status, now
	}
}

func readingOf(plan *graph.Plan, before, after driver.Status, now time.Time, elapsed time.Duration) reading {
	rate := func(from, to int64) float64 { return float64(to-from) / elapsed.Seconds() }
	was, is := before.Total(), after.Total()
	r := reading{
		Read: rate(was[flow.Read], is[flow.Read]), Written: rate(was[flow.Written], is[flow.Written]),
		Late: rate(was[flow.Late], is[flow.Late]), Dead: rate(was[flow.DeadLettered], is[flow.DeadLettered]),
		Commits: rate(before.Commits, after.Commits), Lag: after.Lag, Memory: after.MemoryBytes,
	}
	for _, node := range plan.Nodes {
		r.rates = append(r.rates, rate(passed(before.Counts[node]), passed(after.Counts[node])))
		if op, running := after.Operators[node]; running {
			r.Delay = max(r.Delay, watermarkDelay(op, now))
		}
	}
	return r
}

func passed(c flow.Counts) int64 { return c[flow.Read] + c[flow.Received] + c[flow.Written] }

func (h *history) add(r reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readings = append(h.readings[max(len(h.readings)+1-maxReadings, 0):], r)
}

// all returns the readings, oldest first. Later ones do not change them.
func (h *history) all() []reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.readings
}

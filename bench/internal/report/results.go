// Package report holds the benchmark's results, and shows them as JSON, tables and a chart.
package report

import (
	"encoding/json"
	"os"
	"slices"
)

// Results is the content of results.json.
type Results struct {
	Commit string `json:"commit"`
	Seed   uint64 `json:"seed"`
	CPU    string `json:"cpu"`
	Cores  int    `json:"cores"`
	// Runs has the medians, one for each workload and engine.
	Runs    []Run     `json:"runs"`
	Latency []Latency `json:"latency,omitempty"`
}

// Cost is what a run took.
type Cost struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	// BrokerCPUSeconds is zero if the broker's process was out of sight.
	BrokerCPUSeconds float64 `json:"broker_cpu_seconds"`
	WallSeconds      float64 `json:"wall_seconds"`
	PeakRSSBytes     int64   `json:"peak_rss_bytes"`
}

// A Run is one engine on one workload. Each part of its cost is the median of the samples.
type Run struct {
	Workload string `json:"workload"`
	Engine   string `json:"engine"`
	Rows     int    `json:"rows"`
	Cost
	// Correct means that every sample ran, and that its outputs passed the checker.
	Correct bool   `json:"correct"`
	Fault   string `json:"fault,omitempty"`
	Samples []Cost `json:"samples"`
}

// Finish sets the medians and the verdict.
func (r *Run) Finish(fault error) {
	if r.Correct = fault == nil; fault != nil {
		r.Fault = fault.Error()
	}
	if len(r.Samples) > 0 {
		r.Cost = Cost{
			median(r.Samples, func(c Cost) float64 { return c.CPUSeconds }),
			median(r.Samples, func(c Cost) float64 { return c.BrokerCPUSeconds }),
			median(r.Samples, func(c Cost) float64 { return c.WallSeconds }),
			median(r.Samples, func(c Cost) int64 { return c.PeakRSSBytes }),
		}
	}
}

func median[T int64 | float64](samples []Cost, of func(Cost) T) T {
	values := make([]T, len(samples))
	for i, sample := range samples {
		values[i] = of(sample)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Latency is the time from produce to committed read, for a re-keyed running count.
type Latency struct {
	Engine             string  `json:"engine"`
	Setting            string  `json:"setting"`
	RowsPerSecond      int     `json:"rows_per_second"`
	P50Millis          float64 `json:"p50_ms"`
	P99Millis          float64 `json:"p99_ms"`
	FirstResultSeconds float64 `json:"first_result_seconds"`
	// Correct means that every count reached its true value, and none went back or beyond it.
	Correct bool   `json:"correct"`
	Fault   string `json:"fault,omitempty"`
}

// Correct reports whether everything that was measured was right.
func (r *Results) Correct() bool {
	return !slices.ContainsFunc(r.Runs, func(run Run) bool { return !run.Correct }) &&
		!slices.ContainsFunc(r.Latency, func(l Latency) bool { return !l.Correct })
}

// Save writes the results as JSON.
func (r *Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

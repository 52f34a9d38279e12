package report

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

const millrace, floor = "millrace", "copy"

func (r Run) microsPerRow(seconds float64) float64 { return seconds * 1e6 / float64(r.Rows) }

// A measure is a cost by which engines are compared.
type measure func(Run) float64

func cpu(r Run) float64           { return r.CPUSeconds }
func cpuWithBroker(r Run) float64 { return r.CPUSeconds + r.BrokerCPUSeconds }
func wall(r Run) float64          { return r.WallSeconds }
func memory(r Run) float64        { return float64(r.PeakRSSBytes) }

func isPeer(engine string) bool  { return engine != millrace && engine != floor }
func isFloor(engine string) bool { return engine == floor }

// least returns the lowest cost among the correct runs of some engines, or zero.
func (r *Results) least(workload string, among func(engine string) bool, cost measure) float64 {
	var costs []float64
	for _, run := range r.Runs {
		if run.Workload == workload && run.Correct && among(run.Engine) {
			costs = append(costs, cost(run))
		}
	}
	if len(costs) == 0 {
		return 0
	}
	return slices.Min(costs)
}

func ratio(a, b float64) string {
	if a == 0 || b == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", a/b)
}

// Print writes the tables. Each ratio is against whichever peer did better by that measure, and
// a run that was not correct takes part in none.
func (r *Results) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(r.Runs) > 0 {
		r.printRuns(w)
		r.printRatios(w)
	}
	if len(r.Latency) > 0 {
		fmt.Fprintln(w, "\nlatency\tsetting\trows/s\tp50 ms\tp99 ms\tfirst result s\tcorrect")
	}
	for _, l := range r.Latency {
		fmt.Fprintf(w, "%s\t%s\t%d\t%.1f\t%.1f\t%.2f\t%t\n", l.Engine, l.Setting, l.RowsPerSecond, l.P50Millis, l.P99Millis, l.FirstResultSeconds, l.Correct)
	}
	return w.Flush()
}

func (r *Results) printRuns(w io.Writer) {
	fmt.Fprintln(w, "\nworkload\tengine\trows\tCPU µs/row\tbroker µs/row\trows/s\tpeak MiB\tcorrect")
	for _, run := range r.Runs {
		if len(run.Samples) == 0 {
			fmt.Fprintf(w, "%s\t%s\t%d\t-\t-\t-\t-\tfalse\n", run.Workload, run.Engine, run.Rows)
			continue
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%.2f\t%.2f\t%.0f\t%d\t%t\n", run.Workload, run.Engine, run.Rows,
			run.microsPerRow(run.CPUSeconds), run.microsPerRow(run.BrokerCPUSeconds),
			float64(run.Rows)/run.WallSeconds, run.PeakRSSBytes>>20, run.Correct)
	}
}

func (r *Results) printRatios(w io.Writer) {
	fmt.Fprintln(w, "\nMillrace\tCPU against the copy\tagainst the better peer: rows/CPU-s\twith the broker\trows/s\tpeak memory")
	for _, run := range r.Runs {
		if run.Engine != millrace || !run.Correct {
			continue
		}
		lead := func(cost measure) string { return ratio(r.least(run.Workload, isPeer, cost), cost(run)) }
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", run.Workload, ratio(cpu(run), r.least(run.Workload, isFloor, cpu)),
			lead(cpu), lead(cpuWithBroker), lead(wall), ratio(memory(run), r.least(run.Workload, isPeer, memory)))
	}
}

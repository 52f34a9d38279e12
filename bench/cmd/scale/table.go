package main

import (
	"fmt"
	"io"
	"log"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
)

type table []row

type row struct {
	scenario, what, figure, target, verdict string
	load                                    float64
}

func (t *table) add(scenario, what, figure, target string, met bool) {
	r := row{scenario: scenario, what: what, figure: figure, target: target, verdict: "MISSED"}
	if met {
		r.verdict = "met"
	}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if load, err := proc.LoadAvg(); err == nil {
			r.load = load.Load1
		}
	}
	log.Printf("%s: %s", what, figure)
	*t = append(*t, r)
}

func (t *table) addTime(scenario, what string, took, limit time.Duration) {
	t.add(scenario, what, fmt.Sprintf("%.2f s", took.Seconds()), fmt.Sprintf("<= %g s", limit.Seconds()), took <= limit)
}

func (t *table) addShare(scenario, what string, share, limit float64) {
	t.add(scenario, what, fmt.Sprintf("%.2f%%", 100*share), fmt.Sprintf("< %g%%", 100*limit), share < limit)
}

// void marks figures whose experiment did not end with correct results.
func (t table) void() {
	for i := range t {
		t[i].verdict = "FAILED"
	}
}

func (t table) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nscenario\tmeasure\tfigure\ttarget\tverdict\tload average")
	for _, r := range t {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%.1f\n", r.scenario, r.what, r.figure, r.target, r.verdict, r.load)
	}
	return w.Flush()
}

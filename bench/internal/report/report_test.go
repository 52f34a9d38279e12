package report

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"
)

func results() *Results {
	r := &Results{}
	add := func(engine string, fault error, samples ...Cost) {
		run := Run{Workload: "w", Engine: engine, Rows: 1e6, Samples: samples}
		run.Finish(fault)
		r.Runs = append(r.Runs, run)
	}
	add("copy", nil, Cost{1, 1, 1, 10})
	add("millrace", nil, Cost{9, 1, 2, 100}, Cost{2, 7, 1, 100}, Cost{1, 1, 5, 900})
	add("flink", nil, Cost{8, 7, 10, 400})
	add("kafka-streams", nil, Cost{12, 0, 6, 800})
	add("broken", errors.New("lost a record"), Cost{1, 1, 1, 1})
	return r
}

func TestRatiosAreOfMediansAgainstTheBetterCorrectPeer(t *testing.T) {
	var out strings.Builder
	if err := results().Print(&out); err != nil {
		t.Fatal(err)
	}
	if want := "w 2.00x 4.00x 4.00x 3.00x 0.25x"; !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("want the last row %q in:\n%s", want, &out)
	}
	if results().Correct() {
		t.Error("results with a broken run count as correct")
	}
}

func TestChartHasBarsForCorrectRunsOnly(t *testing.T) {
	var svg struct {
		Rects []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal(results().Chart(), &svg); err != nil {
		t.Fatal(err)
	}
	if want := 1 + 3*3; len(svg.Rects) != want {
		t.Errorf("%d rectangles; want the background and three for each of three engines", len(svg.Rects))
	}
}

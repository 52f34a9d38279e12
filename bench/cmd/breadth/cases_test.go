package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func TestEachCaseWithoutAServerGivesItsExpectedTotal(t *testing.T) {
	schemas := srfake.New()
	defer schemas.Close()
	at := &site{Input: input{Seed: 7, Rows: 2000, Keys: 30, NoteBytes: 4, Rate: 500}, Registry: schemas.URL()}
	b := bench{histories: at.Input.histories()}
	for _, c := range slices.Concat(operatorCases, codecCases) {
		run := trial{benchCase: c, site: at, last: map[string]int64{}}
		if err := run.inMemory(t.Context()); err != nil || run.Total != b.expect(c) || run.Total == 0 {
			t.Errorf("%s gave %d, %v; want %d", c.name, run.Total, err, b.expect(c))
		}
	}
}

func TestTableHasTheWorstLinesAndThenTheFloors(t *testing.T) {
	var table strings.Builder
	err := ranking{
		{Case: floor.name, Variant: "base", Interface: "run", Cost: 1, Distance: 1},
		{Case: "Near", Variant: "base", Interface: "run", Cost: 2, Distance: 2},
		{Case: "Far", Variant: "base", Interface: "run", Cost: 1.5, Distance: 1.5},
		{Case: "Far", Variant: "base", Interface: "topologytest", Cost: 4, Distance: 8},
	}.print(&table, 1)
	want := "| Far | base | 1.50 (1.5×) |  | 4.00 (8.0×) |\n| PassThrough | base | 1.00 (1.0×) |  |  |\n"
	if _, got, _ := strings.Cut(table.String(), "--:|\n"); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

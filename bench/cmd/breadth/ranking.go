package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-json"
)

var interfaceNames = []string{"run", "local", "topologytest"}

// A measurement is of a trial whose results were right.
type measurement struct {
	Case      string  `json:"case"`
	Variant   string  `json:"variant"`
	Interface string  `json:"interface"`
	Rows      int     `json:"rows"`
	Keys      int     `json:"keys"`
	CPU       float64 `json:"cpu_seconds"`
	Wall      float64 `json:"wall_seconds"`
	// Startup is the CPU of the floor on no input. Cost leaves it out.
	Startup  float64 `json:"startup_cpu_seconds"`
	Cost     float64 `json:"cpu_microseconds_per_row"`
	Distance float64 `json:"times_the_floor"`
}

type ranking []measurement

func (r ranking) worstFirst() ranking {
	return slices.SortedStableFunc(slices.Values(r), func(a, b measurement) int { return cmp.Compare(b.Distance, a.Distance) })
}

// print writes a Markdown table with a line for each case and variant, ranked by its worst
// interface. It has the worst few, and then the floors.
func (r ranking) print(to io.Writer, few int) error {
	type line struct{ name, variant string }
	var lines []line
	cells := map[line][]string{}
	for _, m := range r.worstFirst() {
		l := line{m.Case, m.Variant}
		if cells[l] == nil {
			if cells[l] = make([]string, len(interfaceNames)); l.name != floor.name && len(lines) < few {
				lines = append(lines, l)
			}
		}
		cells[l][slices.Index(interfaceNames, m.Interface)] = fmt.Sprintf("%.2f (%.1f×)", m.Cost, m.Distance)
	}
	for _, v := range variants {
		if l := (line{floor.name, v.name}); cells[l] != nil {
			lines = append(lines, l)
		}
	}
	var text strings.Builder
	text.WriteString("| Case | Variant | `" + strings.Join(interfaceNames, "` | `") + "` |\n|---|---|--:|--:|--:|\n")
	for _, l := range lines {
		text.WriteString("| " + l.name + " | " + l.variant + " | " + strings.Join(cells[l], " | ") + " |\n")
	}
	_, err := io.WriteString(to, text.String())
	return err
}

func (r ranking) save(path string, seed uint64) error {
	data, err := json.MarshalIndent(struct {
		Seed uint64  `json:"seed"`
		Runs ranking `json:"runs"`
	}{seed, r.worstFirst()}, "", "  ")
	return cmp.Or(err, os.WriteFile(path, append(data, '\n'), 0o644))
}

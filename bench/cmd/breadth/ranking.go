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

// print writes a Markdown table with a line for each case and variant, ranked by its worst interface.
func (r ranking) print(to io.Writer) error {
	var lines []string
	cells := map[string][]string{}
	for _, m := range r.worstFirst() {
		line := m.Case + " | " + m.Variant
		if cells[line] == nil {
			lines, cells[line] = append(lines, line), make([]string, len(interfaceNames))
		}
		cells[line][slices.Index(interfaceNames, m.Interface)] = fmt.Sprintf("%.2f (%.1f×)", m.Cost, m.Distance)
	}
	text := "| Case | Variant | `" + strings.Join(interfaceNames, "` | `") + "` |\n|---|---|--:|--:|--:|\n"
	for _, line := range lines {
		text += "| " + line + " | " + strings.Join(cells[line], " | ") + " |\n"
	}
	_, err := io.WriteString(to, text)
	return err
}

func (r ranking) save(path string, seed uint64) error {
	data, err := json.MarshalIndent(struct {
		Seed uint64  `json:"seed"`
		Runs ranking `json:"runs"`
	}{seed, r.worstFirst()}, "", "  ")
	return cmp.Or(err, os.WriteFile(path, append(data, '\n'), 0o644))
}

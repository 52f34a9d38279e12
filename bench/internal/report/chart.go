package report

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// Chart draws the correct runs as SVG: a row for each workload, and a column for each measure.
// Each group of bars has its own scale, which starts at zero.
func (r *Results) Chart() []byte {
	const left, columnWidth, barWidth, lineHeight = 110, 260, 190, 22
	columns := []struct {
		title, format string
		value         measure
	}{
		{"Thousand rows per CPU-second", "%.0f", func(run Run) float64 { return float64(run.Rows) / run.CPUSeconds / 1000 }},
		{"Thousand rows a second", "%.0f", func(run Run) float64 { return float64(run.Rows) / run.WallSeconds / 1000 }},
		{"Peak memory (less is better)", "%.0f MiB", func(run Run) float64 { return memory(run) / (1 << 20) }},
	}
	var body bytes.Buffer
	label := func(x, y int, weight, text string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" font-weight=%q>%s</text>\n", x, y, weight, html.EscapeString(text))
	}
	y := lineHeight
	for i, column := range columns {
		label(left+i*columnWidth, y, "bold", column.title)
	}
	runs := slices.DeleteFunc(slices.Clone(r.Runs), func(run Run) bool { return !run.Correct || isFloor(run.Engine) })
	for n, run := range runs {
		if n == 0 || runs[n-1].Workload != run.Workload {
			y += lineHeight + 6
			label(10, y, "bold", run.Workload)
		}
		y += lineHeight
		label(10, y, "normal", run.Engine)
		colour := "#9aa5b1"
		if run.Engine == millrace {
			colour = "#0b7285"
		}
		for i, column := range columns {
			var most float64
			for _, other := range runs {
				if other.Workload == run.Workload {
					most = max(most, column.value(other))
				}
			}
			x, width := left+i*columnWidth, int(barWidth*column.value(run)/most)
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"16\" fill=%q/>\n", x, y-13, width, colour)
			label(x+width+5, y, "normal", fmt.Sprintf(column.format, column.value(run)))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, left+len(columns)*columnWidth, y+lineHeight, &body)
}

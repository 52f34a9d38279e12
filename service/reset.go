package service

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/topology"
)

type resetCommand struct {
	Instance instanceFlags `embed:""`
	Yes      bool          `help:"Do it."`
}

func (c *resetCommand) run(built *topology.Topology, env *Env) error {
	config, err := c.Instance.config(env)
	if err != nil {
		return err
	}
	instance, err := driver.New(built.Graph(), config)
	if err != nil {
		return err
	}
	report, err := instance.Reset(env.Context, c.Yes)
	if err != nil {
		return err
	}
	var text strings.Builder
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&text, "%s\n  %s\n", heading, strings.Join(lines, "\n  "))
		}
	}
	section("A reset deletes these internal topics, and with them all state and positions:", report.Deleted)
	section("It tombstones these running totals, which the next run builds again:", counted(report.Tombstoned, "keys"))
	section("These outputs keep their records, and the next run repeats them, in sinks too:", report.Repeated)
	section("These inputs have lost their beginning, which the next run cannot replay:", counted(report.Lost, "offsets gone"))
	if len(report.Lost) == 0 {
		text.WriteString("The inputs still have their beginning.\n")
	}
	if c.Yes {
		fmt.Fprintf(&text, "%s has been reset.\n", instance.Plan().App)
	} else {
		text.WriteString("Nothing was changed. Add --yes to reset.\n")
	}
	_, err = io.WriteString(env.stdout, text.String())
	return err
}

func counted[N int | int64](counts map[string]N, unit string) []string {
	var lines []string
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("%s (%d %s)", topic, counts[topic], unit))
	}
	return lines
}

package service

import (
	"io"

	"github.com/millrace-go/millrace/topology"
)

type describeCommand struct {
	Mermaid bool `help:"Print a Mermaid flowchart."`
}

func (c *describeCommand) run(built *topology.Topology, env *Env) error {
	plan, err := env.plan(built)
	if err != nil {
		return err
	}
	text := plan.Text()
	if c.Mermaid {
		text = plan.Mermaid()
	}
	_, err = io.WriteString(env.stdout, text)
	return err
}

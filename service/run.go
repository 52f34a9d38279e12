package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

type runCommand struct {
	Brokers        []string      `required:"" placeholder:"HOST:PORT" help:"Kafka brokers to start from."`
	Drain          bool          `help:"Read each input to its end at start, close the open windows, and exit."`
	StateDir       string        `placeholder:"DIR" help:"This instance's own directory (default: in the user's cache directory)."`
	SessionTimeout time.Duration `default:"10s" help:"How long a dead instance keeps its tasks."`
	Standbys       int           `placeholder:"N" help:"Keep N warm copies of each task's state on other instances."`
}

// Validate refuses the zero that the driver would take for its default.
func (c *runCommand) Validate() error {
	if c.SessionTimeout == 0 {
		return errors.New("--session-timeout is 0s; want at least 1s")
	}
	return nil
}

func (c *runCommand) run(built *topology.Topology, env *Env) error {
	config := env.config()
	config.Brokers, config.Drain, config.StateDir = c.Brokers, c.Drain, c.StateDir
	config.SessionTimeout, config.Standbys = c.SessionTimeout, c.Standbys
	instance, err := driver.New(built.Graph(), config)
	if err != nil {
		return err
	}
	stopShowing := func() {}
	if c.Drain && isTerminal(env.stderr) {
		stopShowing = showProgress(env.stderr, instance)
	}
	err = instance.Run(env.Context)
	stopShowing()
	if err == nil {
		env.Log.Info("stopped", zap.Bool("drained", c.Drain && env.Context.Err() == nil), zap.String("summary", summary(instance.Status().Total())))
	}
	return err
}

func showProgress(terminal io.Writer, instance *driver.Driver) (stop func()) {
	const clearLine = "\r\x1b[K"
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
				status := instance.Status()
				total := status.Total()
				_, _ = fmt.Fprintf(terminal, clearLine+"draining: %d read, %d to go, %d written\r", total[flow.Read], status.Lag, total[flow.Written])
			case <-ctx.Done():
				_, _ = io.WriteString(terminal, clearLine)
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func summary(total flow.Counts) string {
	return fmt.Sprintf("%d read, %d written, %d late, %d filtered, %d skipped, %d dead letters",
		total[flow.Read], total[flow.Written], total[flow.Late], total[flow.Filtered], total[flow.Skipped], total[flow.DeadLettered])
}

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

func (e *Env) plan(built *topology.Topology) (*graph.Plan, error) {
	return built.Graph().Plan(graph.Naming{Namespace: e.common.Namespace, Inputs: e.common.Input})
}

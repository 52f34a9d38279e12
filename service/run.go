package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/cli"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/kafkaflags"
	"github.com/millrace-go/millrace/topology"
)

// instanceFlags are those of run. The reset command takes them too, so that one command line and
// one environment serve both.
type instanceFlags struct {
	Kafka  kafkaflags.Flags `embed:""`
	Listen httpFlags        `embed:""`

	StateDir       string        `placeholder:"DIR" help:"This instance's own directory (default: in the user's cache directory)."`
	Memory         byteSize      `placeholder:"SIZE" help:"Memory to stay within, such as 512MB; more state goes to disk (default: 60% of the container's limit, or 1GiB)."`
	SessionTimeout time.Duration `default:"10s" help:"How long a dead instance keeps its tasks."`
	Standbys       int           `placeholder:"N" help:"Keep N warm copies of each task's state on other instances."`
	Replicas       int           `name:"replication-factor" placeholder:"N" help:"Replicas of the topics that the service creates (default: 3, or all brokers if there are fewer)."`
	Discard        []string      `placeholder:"NAME" help:"Give up the state of an operator that this version no longer has."`
	SkipMissing    bool          `help:"Go on if retention has deleted input that was not read yet."`
}

type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if *s = byteSize(size); err != nil || *s <= 0 {
		return fmt.Errorf("%q is not a size; want one such as 512MB or 2GiB", text)
	}
	return nil
}

func (f *instanceFlags) config(env *Env) (driver.Config, error) {
	config := env.config()
	config.Brokers, config.StateDir, config.Memory = f.Kafka.Brokers, f.StateDir, cmp.Or(int64(f.Memory), driver.DefaultMemory())
	config.SessionTimeout, config.Standbys, config.Discard, config.SkipMissing = f.SessionTimeout, f.Standbys, f.Discard, f.SkipMissing
	if f.SessionTimeout == 0 { // which the driver would take for its default
		return config, errors.New("--session-timeout is 0s; want at least 1s")
	}
	config.ReplicationFactor = f.Replicas
	var err error
	config.KafkaOptions, err = f.Kafka.Options()
	return config, err
}

type runCommand struct {
	Instance instanceFlags `embed:""`
	Drain    bool          `help:"Read each input to its end at start, close the open windows, and exit."`
}

func (c *runCommand) run(built *topology.Topology, env *Env) error {
	config, err := c.Instance.config(env)
	if err != nil {
		return err
	}
	config.Drain = c.Drain
	server, err := c.Instance.Listen.serve(env)
	if err != nil {
		return err
	}
	instance, err := driver.New(built.Graph(), config)
	if err != nil {
		return err
	}
	server.Watch(instance)
	if env.ownsProcess {
		tuneCollector(config.Memory)
	}
	stopShowing := func() {}
	if c.Drain && cli.IsTerminal(env.stderr) {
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

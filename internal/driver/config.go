// Package driver runs the task core on Kafka: it is the only package that talks to the
// cluster.
//
// One goroutine, the loop, owns every task. Others feed it through channels: the group
// member with assignments, fetchers with batches, and calls with their replies. What the
// tasks produce stays in memory until a commit, which is one short transaction that runs
// beside the loop. So slow user code cannot time a transaction out.
package driver

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kzap"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/flow"
)

// Config has the fields of millrace.Config, which documents them.
type Config struct {
	Brokers           []string
	KafkaOptions      []kgo.Opt
	Namespace         string
	Inputs            map[string]string
	StateDir          string
	Memory            int64
	Partitions        int
	ReplicationFactor int
	Standbys          int
	IdleTimeout       time.Duration
	SessionTimeout    time.Duration
	MaxDeadLetters    int
	Drain             bool
	Discard           []string
	SkipMissing       bool
	Logger            *zap.Logger
}

const defaultPartitions = 8

func (c *Config) complete() error {
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 10*time.Second)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 10*time.Second)
	c.MaxDeadLetters = cmp.Or(c.MaxDeadLetters, 1000)
	c.Memory = cmp.Or(c.Memory, DefaultMemory())
	c.Logger = cmp.Or(c.Logger, zap.NewNop())

	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(len(c.Brokers) > 0, "no broker is given; pass --brokers HOST:PORT")
	for _, broker := range c.Brokers {
		_, port, err := net.SplitHostPort(broker)
		require(err == nil && port != "" && port[0] != '/', "--brokers has %q; want HOST:PORT, such as localhost:9092", broker)
	}
	require(c.Partitions >= 0 && c.Partitions <= flow.MaxTasks, "--partitions is %d; want 1 to %d", c.Partitions, flow.MaxTasks)
	require(c.Memory >= minMemory, "--memory is %d bytes; want at least 32MB", c.Memory)
	require(c.ReplicationFactor >= 0 && c.ReplicationFactor <= math.MaxInt16, "--replication-factor is %d; want 1 to the number of brokers", c.ReplicationFactor)
	require(c.Standbys >= 0, "--standbys is %d; want zero or more", c.Standbys)
	require(c.IdleTimeout >= time.Millisecond, "--idle-timeout is %v; want at least 1ms", c.IdleTimeout)
	require(c.SessionTimeout >= time.Second, "--session-timeout is %v; want at least 1s", c.SessionTimeout)
	require(c.MaxDeadLetters > 0, "--max-dead-letters is %d; want 1 or more", c.MaxDeadLetters)
	return errors.Join(problems...)
}

// transactionTimeout is how long a dead instance's open transaction can block others.
// Transactions last milliseconds, so it need not be longer than noticing the death takes.
func (c *Config) transactionTimeout() time.Duration { return max(c.SessionTimeout, 5*time.Second) }

func (c *Config) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("millrace"), kgo.MetadataMinAge(100 * time.Millisecond), kgo.DisableClientMetrics()}
	if c.Logger.Core().Enabled(zap.DebugLevel) {
		common = append(common, kgo.WithLogger(kzap.New(c.Logger.Named("kafka"), kzap.Level(kgo.LogLevelWarn))))
	}
	return kgo.NewClient(slices.Concat(common, c.KafkaOptions, options)...)
}

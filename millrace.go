// Package millrace runs a stream-processing topology on Kafka, exactly once.
//
// Declare the topology with packages topology and processors. Most programs then call
// service.Main, which adds the command line; [Run] is for those with a main of their own.
package millrace

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/topology"
)

// Config says where and how a topology runs. Only Brokers is required.
type Config struct {
	// Brokers are HOST:PORT addresses of Kafka 3.0 or later.
	Brokers []string
	// KafkaOptions go to every Kafka client, for TLS, SASL, compression and the like.
	KafkaOptions []kgo.Opt
	// Namespace is put, as it is, before the application id and every topic name.
	Namespace string
	// Inputs maps an input's declared name to another topic, which takes no namespace.
	Inputs map[string]string
	// StateDir holds state beyond memory, and belongs to one instance at a time. Losing it costs
	// only a restore. The default is in the user's cache directory.
	StateDir string
	// Memory bounds, in bytes, what state, fetched input and pending output take. The default is
	// 60% of the container's limit, or 1 GiB. Give the garbage collector a limit to match
	// (GOMEMLIMIT, a little higher), as package service does.
	Memory int64
	// Partitions is that of the topics that the service creates, and so the most instances
	// that a stage can use. It is fixed at first start. The default is 8.
	Partitions int
	// ReplicationFactor is that of the topics that the service creates. The default is 3, or the
	// number of brokers if that is less. From 3 on, two replicas must take each write.
	ReplicationFactor int
	// Standbys is how many other instances keep a warm copy of each task's state.
	Standbys int
	// IdleTimeout is how long a caught-up partition may be silent before it stops holding
	// event time back. The default is 10s.
	IdleTimeout time.Duration
	// SessionTimeout is how long a dead instance keeps its tasks. The default is 10s.
	SessionTimeout time.Duration
	// MaxDeadLetters in a row stop the service, uncommitted. The default is 1000.
	MaxDeadLetters int
	// Drain reads each input to its end at start, closes the open windows, and stops.
	Drain bool
	// Discard names the operators and repartitions that this topology has dropped on purpose.
	// Without that, dropping or renaming one that has state is refused.
	Discard []string
	// SkipMissing carries on when retention has deleted input that was not read yet.
	SkipMissing bool
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Run runs one instance until ctx ends or a drain is done. It then commits, leaves the group
// and returns nil. Outages are waited out: an error says why the service had to stop.
func Run(ctx context.Context, t *topology.Topology, config Config) error {
	instance, err := driver.New(t.Graph(), driver.Config(config))
	if err != nil {
		return err
	}
	return instance.Run(ctx)
}

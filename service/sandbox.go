package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/console"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

// A sandbox runs the engine on the embedded broker, for local and demo.
type sandbox struct {
	env    *Env
	built  *topology.Topology
	plan   *graph.Plan
	broker *embedded.Broker
	counts flow.Counts
	server *console.Server // of a demo
}

// sandboxPartitions is enough to use a few cores, and to show that nothing relies on there being one.
const sandboxPartitions = 2

// openSandbox starts a broker with the inputs. Those that partitions leaves out have one.
func openSandbox(built *topology.Topology, plan *graph.Plan, env *Env, partitions map[string]int) (*sandbox, error) {
	broker, err := embedded.Start()
	if err != nil {
		return nil, err
	}
	for _, topic := range plan.Topics {
		if topic.Role == graph.RoleInput {
			if err := broker.CreateInput(topic.Name, max(partitions[topic.Name], 1)); err != nil {
				broker.Close()
				return nil, err
			}
		}
	}
	return &sandbox{env: env, built: built, plan: plan, broker: broker}, nil
}

func (s *sandbox) send(topic string, partition int, key, value []byte) {
	for _, t := range s.env.taps {
		if s.plan.Topic(t.input) == topic {
			t.see(key, value)
		}
	}
	s.broker.Produce(topic, partition, key, value)
}

// run runs the engine for as long as feed, which may be nil, keeps sending, and then drains it.
// Every committed record of a public topic goes to show, and finish follows the last.
func (s *sandbox) run(feed func(context.Context) error, show func([]*kgo.Record) error, finish func() error) error {
	defer s.broker.Close()
	var outputs []string
	for _, topic := range s.plan.Topics {
		if topic.Role != graph.RoleInput && !topic.Role.Internal() {
			outputs = append(outputs, topic.Name)
		}
	}
	ctx, cancel := context.WithCancel(s.env.Context)
	defer cancel()
	finished, shown := make(chan struct{}), make(chan error)
	go func() {
		err := s.broker.Follow(outputs, finished, show)
		cancel() // nobody is reading any more
		shown <- err
	}()
	err := s.process(ctx, feed)
	close(finished)
	err = errors.Join(err, <-shown, finish())
	_, _ = fmt.Fprintf(s.env.stderr, "%s: %s\n", s.built.Name(), summary(s.counts))
	return err
}

func (s *sandbox) process(ctx context.Context, feed func(context.Context) error) error {
	stateDir, err := os.MkdirTemp("", "millrace-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stateDir) }() // it is in the temporary directory anyway
	if feed != nil {
		feeding, fed := context.WithCancel(ctx)
		defer fed()
		result := make(chan error, 1)
		go func() {
			result <- feed(feeding)
			fed()
		}()
		// The feed may be blocked on standard input for good, so a stop does not wait for it.
		if err := s.runEngine(feeding, stateDir, false); err != nil || ctx.Err() != nil {
			return err
		}
		if err := <-result; err != nil {
			return err
		}
	}
	if err := s.broker.Flush(ctx); err != nil {
		return err
	}
	return s.runEngine(ctx, stateDir, true)
}

func (s *sandbox) runEngine(ctx context.Context, stateDir string, drain bool) error {
	config := s.env.config()
	config.Brokers, config.KafkaOptions = s.broker.ListenAddrs(), s.broker.Options()
	config.StateDir, config.Drain, config.Partitions = stateDir, drain, cmp.Or(config.Partitions, sandboxPartitions)
	instance, err := driver.New(s.built.Graph(), config)
	if err != nil {
		return err
	}
	if s.server != nil {
		s.server.Watch(instance)
	}
	err = instance.Run(ctx)
	s.counts.Add(instance.Status().Total())
	return err
}

// Package capture writes MySQL tables to Kafka as change events in Debezium's envelope.
//
// Events and the binlog position after them are one Kafka transaction, so each change is written
// exactly once. A copy that starts fences the one before it, and carries on from its last commit.
package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/replica"
)

// A Route sends a table to a topic.
type Route struct {
	Table *replica.Table
	Topic string
}

// Config describes one capture.
type Config struct {
	// Name is the transactional id, and starts the name of the topic that holds the position.
	Name   string
	Server *replica.Server
	Routes []Route
	// Kafka says how to reach the brokers.
	Kafka []kgo.Opt
	// Partitions is for the topics that are created.
	Partitions     int32
	MaxRecordBytes int32
	// TransactionTimeout bounds one table's snapshot, and an outage of Kafka.
	TransactionTimeout time.Duration
	// Resnapshot gives up the position, and makes each topic equal its table again.
	Resnapshot bool
	// Forget drops the tables that were captured before and have no route now.
	Forget         bool
	IgnoreCascades bool
}

// Run captures until ctx ends, and waits out outages of MySQL.
func Run(ctx context.Context, config Config) error {
	log := config.Server.Log
	reader := &replica.Reader{Server: config.Server, State: new(replica.State), IgnoreCascades: config.IgnoreCascades}
	for _, route := range config.Routes {
		reader.State.Tables = append(reader.State.Tables, route.Table)
	}
	// Whatever can be refused is refused before a copy that works is fenced.
	if err := reader.Check(ctx); err != nil {
		return err
	}
	k, err := connect(&config)
	if err != nil {
		return err
	}
	defer k.client.Close()
	w := &writer{ctx: ctx, kafka: k, outputs: map[string]*output{}}
	if err := w.takeOver(); err != nil {
		return err
	}
	reader.Handler = w
	for backoff := new(replica.Backoff); ; {
		if w.state, err = w.saved.resume(); err != nil {
			return err
		}
		reader.State, w.revision = w.state, 0
		err := reader.Read(ctx)
		switch aborted := k.abort(); {
		case ctx.Err() != nil:
			return nil
		case k.failure() != nil || aborted != nil:
			return explain(&config, errors.Join(k.failure(), aborted))
		case errors.Is(err, replica.ErrLost):
			return fmt.Errorf("%w; start once with --resnapshot, which writes the difference between each topic and its table, "+
				"and passes over the single changes since %v", err, w.saved.at.Position)
		case !replica.IsOutage(err):
			return err
		}
		log.Warn("waiting for MySQL", zap.Error(err))
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

// takeOver fences any other copy, and reads what it committed.
func (w *writer) takeOver() error {
	config := w.config
	if _, err := w.ensureTopic(w.ctx, w.positionTopic(), 1, positionSettings); err != nil {
		return err
	}
	saved, err := w.readSaved(w.ctx, w.admin.ListCommittedOffsets)
	if err == nil {
		err = saved.adopt(config)
	}
	if err != nil {
		return err
	}
	if _, _, err := w.client.ProducerID(w.ctx); err != nil {
		return explain(config, err)
	}
	if w.saved, err = w.readSaved(w.ctx, w.admin.ListEndOffsets); err != nil {
		return err
	}
	if err := w.saved.adopt(config); err != nil {
		return err
	}
	for _, route := range w.saved.routes {
		out := &output{topic: route.Topic}
		w.outputs[route.Table.String()] = out
		if route.Table.From == (replica.Position{}) {
			continue
		}
		if out.partitions, err = w.partitions(w.ctx, route.Topic); err != nil {
			return err
		}
		if out.partitions == 0 {
			return fmt.Errorf("topic %s has been deleted; start once with --resnapshot to fill it again", route.Topic)
		}
	}
	config.Server.Log.Info("capturing", zap.String("name", config.Name), zap.Bool("resumed", w.saved.at.File != ""), zap.Stringer("at", w.saved.at.Position))
	return nil
}

// adopt makes what was saved fit the routes that are wanted now.
func (s *saved) adopt(config *Config) error {
	same := func(a Route) func(Route) bool {
		return func(b Route) bool { return a.Table.String() == b.Table.String() && a.Topic == b.Topic }
	}
	var dropped []string
	for _, was := range s.routes {
		if !slices.ContainsFunc(config.Routes, same(was)) {
			dropped = append(dropped, was.Table.String()+"="+was.Topic)
		}
	}
	if len(dropped) > 0 && !config.Forget {
		return fmt.Errorf("the capture named %s also has %s; list that too, give a second capture its own --name, or pass --forget",
			config.Name, strings.Join(dropped, " and "))
	}
	routes, resumed := slices.Clone(config.Routes), false
	for i, route := range routes {
		if was := slices.IndexFunc(s.routes, same(route)); was >= 0 && !config.Resnapshot {
			routes[i], resumed = s.routes[was], true
		}
	}
	if s.routes = routes; !resumed {
		s.at = replica.Bookmark{}
	}
	return s.encodeRoutes()
}

package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/description"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// topicSettings spells out every setting that could lose records, so that the cluster's
// defaults play no part.
func topicSettings(topic graph.PlannedTopic) map[string]string {
	settings := map[string]string{"cleanup.policy": "delete"}
	if topic.Compacted {
		settings["cleanup.policy"] = "compact"
	}
	if topic.Role != graph.RoleOutput || topic.Compacted {
		settings["retention.ms"], settings["retention.bytes"] = "-1", "-1"
	}
	// Neither compaction nor purging touches the newest segment.
	switch topic.Role {
	case graph.RolePositions:
		settings["segment.bytes"] = strconv.Itoa(4 << 20)
	case graph.RoleChangelog, graph.RoleRepartition:
		settings["segment.bytes"] = strconv.Itoa(64 << 20)
	}
	if topic.Role == graph.RoleChangelog {
		settings["delete.retention.ms"] = strconv.FormatInt((7 * 24 * time.Hour).Milliseconds(), 10)
	}
	if topic.Role.Internal() {
		settings["max.message.bytes"] = "1048588" // Kafka's own default
	}
	return settings
}

// A layout is the service's topics as the cluster has them.
type layout struct {
	*task.Env
	ids      map[string][16]byte
	created  map[string]bool // by this process
	replicas map[string]int
	// tombstonesLast is how long each changelog keeps a deletion.
	tombstonesLast map[string]time.Duration
	stored         *description.Description
	doubts         int
}

// layOut waits for the inputs, checks the topology against the stored one, creates the other
// topics and learns their shapes.
func (c *cluster) layOut(ctx context.Context, plan *graph.Plan, config *Config, monitor *monitor) (*layout, error) {
	l := &layout{ids: map[string][16]byte{}, created: map[string]bool{}, Env: &task.Env{
		Plan: plan, Partitions: map[string]int32{},
		IdleTimeout: config.IdleTimeout.Milliseconds(), MaxDeadLetters: config.MaxDeadLetters,
	}}
	var awaited string
	for {
		missing, err := retry(ctx, c.log, "prepare the topics", func() (string, error) { return c.prepareTopics(ctx, l, config) })
		if monitor.awaitInput(missing); err != nil || missing == "" {
			return l, err
		}
		if missing != awaited {
			c.log.Warn("waiting for an input topic that does not exist; create it, or name another with --input", zap.String("topic", missing))
		}
		if awaited = missing; !sleep(ctx, 250*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (c *cluster) prepareTopics(ctx context.Context, env *layout, config *Config) (missingInput string, err error) {
	plan := env.Plan
	brokers, err := c.countPartitions(ctx, env)
	if err != nil {
		return "", err
	}
	for _, topic := range plan.Topics {
		if topic.Role == graph.RoleInput && env.Partitions[topic.Name] == 0 {
			return topic.Name, nil
		}
	}
	next, err := c.checkDescription(ctx, env, config)
	if err != nil {
		return "", err
	}
	// The positions topic is created first and alone. Its partition count is the service's
	// for good, so instances that start together cannot disagree.
	positions := plan.Topics[slices.IndexFunc(plan.Topics, func(t graph.PlannedTopic) bool { return t.Role == graph.RolePositions })]
	width, replicas := int32(cmp.Or(config.Partitions, defaultPartitions)), env.replicationFactor(config, brokers)
	if err := c.create(ctx, env, replicas, []graph.PlannedTopic{positions}, width); err != nil {
		return "", err
	}
	if width = env.Partitions[positions.Name]; config.Partitions != 0 && int32(config.Partitions) != width {
		return "", refusal{fmt.Errorf("--partitions is %d, but was fixed at %d when %s first started; leave the flag out, or reset the service", config.Partitions, width, plan.App)}
	}
	changelogs := slices.DeleteFunc(slices.Clone(plan.Topics), func(t graph.PlannedTopic) bool { return t.Stage == nil })
	others := slices.DeleteFunc(slices.Clone(plan.Topics), func(t graph.PlannedTopic) bool { return t.Stage != nil })
	for _, topics := range [][]graph.PlannedTopic{others, changelogs} { // a changelog is as wide as its stage's inputs
		if err := c.create(ctx, env, replicas, topics, width); err != nil {
			return "", err
		}
	}
	if err := c.fitPartitions(ctx, env, width); err != nil {
		return "", err
	}
	if err := c.readSettings(ctx, env, replicas); err != nil {
		return "", err
	}
	if _, err := c.countPartitions(ctx, env); err != nil {
		return "", err
	}
	return "", c.storeDescription(ctx, env, config, next)
}

func topicNames(plan *graph.Plan) []string {
	var names []string
	for _, topic := range plan.Topics {
		names = append(names, topic.Name)
	}
	return names
}

func (c *cluster) countPartitions(ctx context.Context, env *layout) (brokers int, err error) {
	described, brokers, err := c.describe(ctx, topicNames(env.Plan)...)
	env.replicas = map[string]int{}
	for name, info := range described {
		env.ids[name], env.replicas[name] = info.id, info.replicas
		env.Partitions[name] = max(env.Partitions[name], int32(len(info.leaders)))
	}
	return brokers, err
}

// create makes those of topics that do not exist, and notes their partition counts.
func (c *cluster) create(ctx context.Context, env *layout, replicas int16, topics []graph.PlannedTopic, width int32) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, topic := range topics {
		if env.Partitions[topic.Name] > 0 {
			continue
		}
		t := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: width, ReplicationFactor: replicas}
		if topic.Stage != nil {
			t.NumPartitions = env.Tasks(topic.Stage)
		} else if topic.Single() {
			t.NumPartitions = 1
		}
		settings := topicSettings(topic)
		RequireInSync(settings, replicas)
		for name, value := range settings {
			t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		request.Topics = append(request.Topics, t)
	}
	if len(request.Topics) == 0 {
		return nil
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	var failures []error
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			// Another instance may have won the race; the next attempt then finds the topic.
			failures = append(failures, fmt.Errorf("create topic %s: %w%s", topic.Topic, err, detail(topic.ErrorMessage)))
			continue
		}
		env.Partitions[topic.Topic], env.created[topic.Topic] = topic.NumPartitions, true
		c.log.Debug("created a topic", zap.String("topic", topic.Topic), zap.Int32("partitions", topic.NumPartitions))
	}
	return cmp.Or(failures...)
}

func detail(message *string) string {
	if message == nil {
		return ""
	}
	return " (" + *message + ")"
}

// fitPartitions widens the changelogs of a stage whose input has grown.
func (c *cluster) fitPartitions(ctx context.Context, env *layout, width int32) error {
	for _, topic := range env.Plan.Topics {
		switch have := env.Partitions[topic.Name]; {
		case have > flow.MaxTasks && topic.Role != graph.RoleOutput:
			return refusal{fmt.Errorf("topic %s has %d partitions, and the limit is %d", topic.Name, have, flow.MaxTasks)}
		case topic.Role == graph.RoleRepartition && have != width:
			return refusal{fmt.Errorf("topic %s has %d partitions, but the service's state is spread over %d; reset the service", topic.Name, have, width)}
		case topic.Stage != nil && have < env.Tasks(topic.Stage):
			results, err := c.admin.UpdatePartitions(ctx, int(env.Tasks(topic.Stage)), topic.Name)
			if err := cmp.Or(err, results.Error()); err != nil && !errors.Is(err, kerr.InvalidPartitions) { // which means: done already
				return fmt.Errorf("add partitions to %s: %w", topic.Name, err)
			}
			env.Partitions[topic.Name] = env.Tasks(topic.Stage)
		}
	}
	return nil
}

// readSettings learns how large a record each topic takes, and refuses an internal topic that
// could lose records.
func (c *cluster) readSettings(ctx context.Context, env *layout, replicas int16) error {
	own := slices.DeleteFunc(slices.Clone(env.Plan.Topics), func(t graph.PlannedTopic) bool { return t.Role == graph.RoleInput })
	names := make([]string, len(own))
	for i, topic := range own {
		names[i] = topic.Name
	}
	described, err := c.admin.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return err
	}
	env.RecordLimits, env.tombstonesLast = map[string]int{}, map[string]time.Duration{}
	for _, topic := range own {
		resource, err := described.On(topic.Name, nil)
		if err := cmp.Or(err, resource.Err); err != nil {
			return fmt.Errorf("read the settings of %s: %w", topic.Name, err)
		}
		actual := map[string]string{}
		for _, setting := range resource.Configs {
			actual[setting.Key] = setting.MaybeValue()
		}
		if limit, err := strconv.Atoi(actual["max.message.bytes"]); err == nil && limit-batchFraming < flow.DefaultRecordLimit {
			env.RecordLimits[topic.Name] = limit - batchFraming
		}
		if ms, err := strconv.ParseInt(actual["delete.retention.ms"], 10, 64); err == nil {
			env.tombstonesLast[topic.Name] = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
		}
		if err := checkReplication(topic.Name, env.replicas[topic.Name], int(replicas), actual["min.insync.replicas"]); err != nil {
			c.log.Warn(err.Error())
		}
		switch err := checkSettings(topic, actual, env.RecordLimits); {
		case err != nil && topic.Role.Internal():
			return refusal{err}
		case err != nil:
			c.log.Warn(err.Error())
		}
	}
	return nil
}

func checkSettings(topic graph.PlannedTopic, actual map[string]string, limits map[string]int) error {
	wanted, vital := topicSettings(topic), []string{"cleanup.policy"}
	if topic.Role == graph.RoleOutput {
		return nil
	}
	if !topic.Compacted {
		vital = append(vital, "retention.ms", "retention.bytes")
	}
	if _, tooLow := limits[topic.Name]; tooLow && topic.Role.Internal() {
		vital = append(vital, "max.message.bytes")
	}
	for _, name := range vital {
		if value, known := actual[name]; known && value != wanted[name] {
			return fmt.Errorf("topic %s has %s=%s, which can lose records; set it to %s", topic.Name, name, value, wanted[name])
		}
	}
	return nil
}

// batchFraming is the room that a batch needs around a record.
const batchFraming = 512

// grown reports whether one of the topics has gained partitions.
func (c *cluster) grown(ctx context.Context, env *task.Env) bool {
	described, _, _ := c.describe(ctx, topicNames(env.Plan)...) // an outage is reported elsewhere
	for name, info := range described {
		if int32(len(info.leaders)) > env.Partitions[name] {
			return true
		}
	}
	return false
}

func inputTopics(plan *graph.Plan) []string {
	var topics []string
	for _, stage := range plan.Stages {
		for _, in := range stage.Inputs {
			topics = append(topics, in.Topic)
		}
	}
	return topics
}

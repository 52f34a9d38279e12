package driver

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/description"
	"github.com/millrace-go/millrace/internal/graph"
)

const descriptionKey = "description"

func (c *cluster) readDescription(ctx context.Context, env *layout, config *Config) (*description.Description, error) {
	topic, latest := env.Plan.Description(), []byte("{}")
	err := c.scan(ctx, config, allPartitions(topic, min(env.Partitions[topic], 1)), func(r *kgo.Record) {
		if string(r.Key) == descriptionKey {
			latest = r.Value
		}
	})
	stored := new(description.Description)
	if err := json.Unmarshal(latest, stored); err != nil {
		return nil, refusal{fmt.Errorf("topic %s does not hold a description (%w); run under another --namespace", topic, err)}
	}
	return stored, err
}

func writeDescription(ctx context.Context, config *Config, plan *graph.Plan, d *description.Description) error {
	return write(ctx, config, &kgo.Record{Topic: plan.Description(), Key: []byte(descriptionKey), Value: mustJSON(d)})
}

func (l *layout) idOf(topic string) string {
	if id, exists := l.ids[topic]; exists {
		return hex.EncodeToString(id[:])
	}
	return ""
}

// checkDescription returns the description to store, unless the topology or its topics no longer
// fit the state. It comes before any topic is created, which would hide that one is gone.
func (c *cluster) checkDescription(ctx context.Context, env *layout, config *Config) (*description.Description, error) {
	stored, err := c.readDescription(ctx, env, config)
	if err != nil {
		return nil, err
	}
	next, err := description.Of(env.Plan)
	if err == nil {
		err = next.Succeed(stored, config.Discard)
	}
	if err != nil {
		return nil, refusal{err}
	}
	// The description may be younger than what is known of the topics, if instances start together.
	if _, err := c.countPartitions(ctx, env); err != nil {
		return nil, err
	}
	for _, name := range topicNames(env.Plan) {
		if was := stored.Topics[name].ID; was != "" && was != env.idOf(name) {
			err := fmt.Errorf("topic %s has been deleted since the service last ran, and its positions or state with it; reset the service", name)
			if env.doubts++; env.doubts > maxDoubts {
				return nil, refusal{err}
			}
			return nil, err
		}
	}
	env.stored = stored
	return next, nil
}

// A topic must be missing this often, since one broker can know of it before another.
const maxDoubts = 6

func (c *cluster) storeDescription(ctx context.Context, env *layout, config *Config, next *description.Description) error {
	read := inputTopics(env.Plan)
	for _, topic := range env.Plan.Topics {
		if env.idOf(topic.Name) == "" {
			return fmt.Errorf("topic %s is not visible yet", topic.Name)
		}
		if topic.Role != graph.RoleDescription && (topic.Role.Internal() || slices.Contains(read, topic.Name)) {
			entry := next.Topics[topic.Name]
			entry.ID, entry.Internal = env.idOf(topic.Name), topic.Role.Internal()
			// A public topic that the user made is the user's to clean up.
			entry.Purged = entry.Purged || topic.Role == graph.RoleRepartition || topic.Role == graph.RoleLoopback && env.created[topic.Name]
			next.Topics[topic.Name] = entry
		}
	}
	if !bytes.Equal(mustJSON(next), mustJSON(env.stored)) {
		if err := writeDescription(ctx, config, env.Plan, next); err != nil {
			return fmt.Errorf("store the description: %w", err)
		}
	}
	env.stored, env.Incarnation = next, env.idOf(env.Plan.Positions())
	return nil
}

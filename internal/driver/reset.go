package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/description"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A ResetReport says what a reset does.
type ResetReport struct {
	// Deleted are the internal topics.
	Deleted []string
	// Repeated are the outputs that keep their records, and get them again.
	Repeated []string
	// Tombstoned counts the keys of each topic of running totals.
	Tombstoned map[string]int
	// Lost counts the offsets that each input has lost from its beginning.
	Lost map[string]int64
}

// Reset reports what forgetting the service's state and positions takes and, if confirmed, does
// it. One that is interrupted leaves a service that refuses to start, until it is run again.
func (d *Driver) Reset(ctx context.Context, confirmed bool) (ResetReport, error) {
	report := ResetReport{Tombstoned: map[string]int{}, Lost: map[string]int64{}}
	c, err := connect(ctx, &d.config)
	if err != nil {
		return report, err
	}
	defer c.client.Close()
	if err := c.requireEmptyGroup(ctx, d.plan.App); err != nil {
		return report, err
	}
	env := &layout{Env: &task.Env{Plan: d.plan, Partitions: map[string]int32{}}, ids: map[string][16]byte{}}
	if _, err := c.countPartitions(ctx, env); err != nil {
		return report, err
	}
	if env.stored, err = c.readDescription(ctx, env, &d.config); err != nil {
		return report, err
	}
	tombstones, err := c.surveyReset(ctx, env, &d.config, &report)
	if err != nil || !confirmed {
		return report, err
	}
	if err := c.deleteTopics(ctx, report.Deleted); err != nil {
		return report, err
	}
	if err := write(ctx, &d.config, tombstones...); err != nil {
		return report, fmt.Errorf("tombstone the running totals: %w", err)
	}
	if _, err := c.admin.DeleteGroup(ctx, d.plan.App); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return report, fmt.Errorf("delete the group's offsets: %w", err)
	}
	// Other disks see that their changelogs are gone when they next start.
	if err := os.RemoveAll(filepath.Join(StateDir(d.config.StateDir, d.plan.App), "tables")); err != nil {
		return report, err
	}
	return report, c.describeReset(ctx, env, &d.config)
}

func (c *cluster) requireEmptyGroup(ctx context.Context, group string) error {
	described, err := retry(ctx, c.log, "describe the group", func() (int, error) {
		groups, err := c.admin.DescribeGroups(ctx, group)
		if err := cmp.Or(err, groups.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return 0, err
		}
		return len(groups[group].Members), nil
	})
	if described > 0 {
		return fmt.Errorf("%s is running (instances: %d); stop it first. One that was killed counts until its session times out", group, described)
	}
	return err
}

func (c *cluster) surveyReset(ctx context.Context, env *layout, config *Config, report *ResetReport) (tombstones []*kgo.Record, err error) {
	internal := map[string]bool{}
	for name, topic := range env.stored.Topics {
		internal[name] = topic.Internal
	}
	for _, topic := range env.Plan.Topics {
		partitions := allPartitions(topic.Name, env.Partitions[topic.Name])
		switch {
		case len(partitions) == 0 || topic.Role == graph.RoleDescription:
		case topic.Role.Internal():
			internal[topic.Name] = true
		case topic.Role == graph.RoleInput:
			starts, err := c.offsets(ctx, logStart, partitions)
			if err != nil {
				return nil, err
			}
			for _, start := range starts {
				if start > 0 {
					report.Lost[topic.Name] += start
				}
			}
		case topic.Compacted:
			live, err := c.tombstonesFor(ctx, config, partitions)
			if err != nil {
				return nil, err
			}
			report.Tombstoned[topic.Name], tombstones = len(live), append(tombstones, live...)
		default:
			report.Repeated = append(report.Repeated, topic.Name)
		}
	}
	maps.DeleteFunc(internal, func(_ string, is bool) bool { return !is })
	report.Deleted = slices.Sorted(maps.Keys(internal))
	return tombstones, nil
}

func (c *cluster) tombstonesFor(ctx context.Context, config *Config, partitions []task.Partition) (tombstones []*kgo.Record, err error) {
	type placedKey struct {
		key       string
		partition int32
	}
	live := map[placedKey]bool{}
	err = c.scan(ctx, config, partitions, func(r *kgo.Record) {
		if key := (placedKey{string(r.Key), r.Partition}); r.Value == nil {
			delete(live, key)
		} else {
			live[key] = true
		}
	})
	for k := range live {
		tombstones = append(tombstones, &kgo.Record{Topic: partitions[0].Topic, Partition: k.partition, Key: []byte(k.key)})
	}
	return tombstones, err
}

// deleteTopics returns once the topics are gone, so that a start right after creates new ones.
func (c *cluster) deleteTopics(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	results, err := c.admin.DeleteTopics(ctx, topics...)
	for _, result := range results {
		if err == nil && result.Err != nil && !errors.Is(result.Err, kerr.UnknownTopicOrPartition) {
			err = fmt.Errorf("delete topic %s: %w", result.Topic, result.Err)
		}
	}
	for err == nil {
		var left map[string]topicInfo
		if left, _, err = c.describe(ctx, topics...); len(left) == 0 || !sleep(ctx, 100*time.Millisecond) {
			break
		}
	}
	return cmp.Or(err, ctx.Err())
}

// describeReset leaves a description of no state, which says where the topics that are read back
// now end: their old records came of the forgotten state, and must not be read or replayed again.
func (c *cluster) describeReset(ctx context.Context, env *layout, config *Config) error {
	if env.idOf(env.Plan.Description()) == "" {
		return nil // the service never ran
	}
	next := &description.Description{Format: description.Format, Topics: map[string]description.Topic{}}
	for _, topic := range env.Plan.Topics {
		if topic.Role == graph.RoleInput || topic.Role.Internal() {
			continue
		}
		partitions := allPartitions(topic.Name, env.Partitions[topic.Name])
		ends, err := c.offsets(ctx, highWatermark, partitions)
		if err != nil {
			return err
		}
		entry := description.Topic{Purged: env.stored.Topics[topic.Name].Purged, StartsID: env.idOf(topic.Name)}
		for _, p := range partitions {
			entry.Starts = append(entry.Starts, ends[p])
		}
		next.Topics[topic.Name] = entry
	}
	return writeDescription(ctx, config, env.Plan, next)
}

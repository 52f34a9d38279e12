package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// safeReplicas, of which safeInSync must take each write, lose neither a committed record nor
// the ability to commit when one broker goes.
const safeReplicas, safeInSync = 3, 2

// replicationFactor is that of the topics to create. Metadata lists only the brokers that are up,
// so the replicas of existing topics, such as the inputs, count as evidence of more: a start during
// a rolling restart must not leave state under-replicated for good.
func (l *layout) replicationFactor(config *Config, liveBrokers int) int16 {
	brokers := slices.Max(append(slices.Collect(maps.Values(l.replicas)), liveBrokers))
	return int16(cmp.Or(config.ReplicationFactor, min(brokers, safeReplicas)))
}

// checkReplication objects to a topic, made in advance or long ago, that is less safe than one
// that the service would create now.
func checkReplication(topic string, replicas, wanted int, minInSync string) error {
	switch {
	case replicas > 0 && replicas < wanted:
		return fmt.Errorf("topic %s has a replication factor of %d, so a broker's loss can lose records; reassign it to %d", topic, replicas, wanted)
	case replicas >= safeReplicas && minInSync == "1":
		return fmt.Errorf("topic %s has min.insync.replicas=1, so a broker's loss can lose records; set it to %d", topic, safeInSync)
	}
	return nil
}

package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// safeReplicas, of which safeInSync must take each write, lose neither a committed record nor
// the ability to commit when one broker goes.
const safeReplicas, safeInSync = 3, 2

// DefaultReplicas is the replication factor of new topics. Metadata lists only the brokers that are
// up, so the replicas of existing topics, such as the inputs, count as evidence of more: a start
// during a rolling restart must not leave a topic under-replicated for good.
func DefaultReplicas(liveBrokers int, existing []int) int16 {
	return int16(min(slices.Max(append([]int{liveBrokers}, existing...)), safeReplicas))
}

// RequireInSync adds to a new topic's settings how many of its replicas must take each write.
func RequireInSync(settings map[string]string, replicas int16) {
	if replicas >= safeReplicas {
		settings["min.insync.replicas"] = strconv.Itoa(safeInSync)
	}
}

func (l *layout) replicationFactor(config *Config, liveBrokers int) int16 {
	return cmp.Or(int16(config.ReplicationFactor), DefaultReplicas(liveBrokers, slices.Collect(maps.Values(l.replicas))))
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

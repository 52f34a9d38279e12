package driver

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/internal/task"
)

// What members tell each other is in Kafka's consumer protocol, so that its tools can show
// who owns what. The exported fields ride along as JSON user data. A task is named by its
// partitions, not by its stage's number, which can change in a rolling deploy.

// An offer is what a member says when it joins.
type offer struct {
	owned    []task.Partition
	Copies   []stateCopy `json:"copies,omitempty"`
	Standbys int         `json:"standbys,omitempty"`
	// URL is where the member answers queries.
	URL string `json:"url,omitempty"`
	// Drain is set by a member that was started to drain.
	Drain *drainPlan `json:"drain,omitempty"`
}

// A stateCopy is state that a member holds for a task that it does not run.
type stateCopy struct {
	// Task is the first of the task's input partitions.
	Task task.Partition `json:"task"`
	// Warm says that little is left to restore.
	Warm bool `json:"warm,omitempty"`
}

// An assignment is the leader's answer to one member.
type assignment struct {
	partitions []task.Partition
	// Follow lists the tasks whose changelogs the member keeps up with. It joins again once
	// those in Awaited are warm, and is then given them.
	Follow  []task.Partition `json:"follow,omitempty"`
	Awaited []task.Partition `json:"awaited,omitempty"`
	// Directory says where queries go.
	Directory *directory `json:"directory,omitempty"`
	// Drain is set if every member drains.
	Drain *drainPlan `json:"drain,omitempty"`
}

func (o offer) encode(topics []string) []byte {
	metadata := kmsg.ConsumerMemberMetadata{Version: 1, Topics: topics, UserData: mustJSON(o)}
	owned := byTopic(o.owned)
	for _, topic := range slices.Sorted(maps.Keys(owned)) {
		metadata.OwnedPartitions = append(metadata.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: owned[topic]})
	}
	return metadata.AppendTo(nil)
}

func (o *offer) decode(data []byte) error {
	var metadata kmsg.ConsumerMemberMetadata
	if err := metadata.ReadFrom(data); err != nil {
		return err
	}
	for _, topic := range metadata.OwnedPartitions {
		o.owned = appendPartitions(o.owned, topic.Topic, topic.Partitions)
	}
	return json.Unmarshal(metadata.UserData, o)
}

func (a assignment) encode() []byte {
	encoded := kmsg.ConsumerMemberAssignment{UserData: mustJSON(a)}
	for topic, partitions := range byTopic(a.partitions) {
		encoded.Topics = append(encoded.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
	}
	return encoded.AppendTo(nil)
}

func (a *assignment) decode(data []byte) error {
	var decoded kmsg.ConsumerMemberAssignment
	if err := decoded.ReadFrom(data); err != nil {
		return err
	}
	for _, topic := range decoded.Topics {
		a.partitions = appendPartitions(a.partitions, topic.Topic, topic.Partitions)
	}
	return json.Unmarshal(decoded.UserData, a)
}

func appendPartitions(partitions []task.Partition, topic string, indexes []int32) []task.Partition {
	for _, index := range indexes {
		partitions = append(partitions, task.Partition{Topic: topic, Index: index})
	}
	return partitions
}

// mustJSON is for plain structs of this package, which always encode.
func mustJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

func without[T comparable](values, unwanted []T) []T {
	drop := setOf(unwanted)
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool { return drop[value] })
}

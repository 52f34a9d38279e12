package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka returns the brokers of a cluster that all tests share. Take topic and
// group names from [Namespace].
func Kafka(t testing.TB) []string {
	t.Helper()
	return strings.Split(setting(t, kafkaVariable, "Kafka"), ",")
}

// Namespace returns a unique prefix, such as "tq3xk7m2abc.", and at cleanup
// deletes the topics and groups whose names start with it. Call it before
// starting what uses them, so that it is cleaned up last.
//
// A group that still has members, as after a SIGKILL, cannot be deleted. The
// broker drops it by itself once it is empty and its topics are gone.
func Namespace(t testing.TB) string {
	t.Helper()
	brokers := Kafka(t)
	prefix := "t" + uniqueName() + "."
	t.Cleanup(func() {
		if err := deleteNamespace(brokers, prefix); err != nil {
			t.Errorf("cleaning up namespace %s: %v", prefix, err)
		}
	})
	return prefix
}

func deleteNamespace(brokers []string, prefix string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(context.Background(), serverTimeout)
	defer cancel()
	foreign := func(name string) bool { return !strings.HasPrefix(name, prefix) }

	groups, err := admin.ListGroups(ctx)
	if err != nil {
		return fmt.Errorf("listing groups: %w", err)
	}
	for _, group := range slices.DeleteFunc(groups.Groups(), foreign) {
		_, err := admin.DeleteGroup(ctx, group)
		if err != nil && !errors.Is(err, kerr.NonEmptyGroup) && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("deleting group %s: %w", group, err)
		}
	}

	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("listing topics: %w", err)
	}
	deleted, err := admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), foreign)...)
	if err != nil {
		return fmt.Errorf("deleting topics: %w", err)
	}
	for _, topic := range deleted {
		if topic.Err != nil && !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("deleting topic %s: %w", topic.Topic, topic.Err)
		}
	}
	return nil
}

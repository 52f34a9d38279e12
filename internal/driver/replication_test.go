package driver

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

func TestTopicsAreCreatedAsSafeAsTheClusterAllows(t *testing.T) {
	for _, c := range []struct {
		name                             string
		liveBrokers, inputReplicas, flag int
		want                             string
	}{
		{"one broker", 1, 1, 0, "1 replicas, min "},
		{"two brokers", 2, 1, 0, "2 replicas, min "},
		{"five brokers", 5, 1, 0, "3 replicas, min 2"},
		{"three brokers, one of them down", 2, 3, 0, "3 replicas, min 2"},
		{"more by flag", 5, 3, 4, "4 replicas, min 2"},
		{"fewer by flag", 5, 3, 1, "1 replicas, min "},
	} {
		t.Run(c.name, func(t *testing.T) {
			fake := kfake.MustCluster(kfake.NumBrokers(5))
			defer fake.Close()
			asked := make(chan kmsg.CreateTopicsRequestTopic, 1)
			fake.ControlKey(int16(kmsg.CreateTopics), func(r kmsg.Request) (kmsg.Response, error, bool) {
				asked <- r.(*kmsg.CreateTopicsRequest).Topics[0]
				return nil, nil, false
			})
			config := &Config{Brokers: fake.ListenAddrs(), ReplicationFactor: c.flag, Logger: zap.NewNop()}
			cluster, err := connect(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			defer cluster.client.Close()
			env := &layout{Env: &task.Env{Partitions: map[string]int32{}}, created: map[string]bool{}, replicas: map[string]int{"input": c.inputReplicas}}
			if err := cluster.create(t.Context(), env, env.replicationFactor(config, c.liveBrokers), []graph.PlannedTopic{{Name: "state"}}, 1); err != nil {
				t.Fatal(err)
			}
			topic, settings := <-asked, map[string]string{}
			for _, setting := range topic.Configs {
				settings[setting.Name] = *setting.Value
			}
			if got := fmt.Sprintf("%d replicas, min %s", topic.ReplicationFactor, settings["min.insync.replicas"]); got != c.want {
				t.Errorf("asked for %q; want %q", got, c.want)
			}
		})
	}
}

func TestOnlyTopicsLessSafeThanNewOnesAreObjectedTo(t *testing.T) {
	for _, c := range []struct {
		replicas, wanted int
		minInSync        string
		objects          bool
	}{{1, 1, "1", false}, {3, 3, "2", false}, {0, 3, "2", false}, {1, 3, "1", true}, {3, 3, "1", true}} {
		if err := checkReplication("t", c.replicas, c.wanted, c.minInSync); (err != nil) != c.objects {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

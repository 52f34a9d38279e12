package driver

import (
	"encoding/json"
	"testing"

	"github.com/millrace-go/millrace/internal/description"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
	"github.com/millrace-go/millrace/topology"
)

func summingEnv(f *testing.F) *task.Env {
	built, err := topology.Build("app", summing)
	if err != nil {
		f.Fatal(err)
	}
	plan, err := built.Graph().Plan(graph.Naming{})
	if err != nil {
		f.Fatal(err)
	}
	env := &task.Env{Plan: plan, Partitions: map[string]int32{}}
	for _, topic := range plan.Topics {
		env.Partitions[topic.Name] = 3
	}
	return env
}

func FuzzOfferNeverGivesAPartitionTwoOwners(f *testing.F) {
	env := summingEnv(f)
	last := partitionsOf(env, task.ID{Stage: 1, Partition: 2})
	f.Add(offer{owned: last, Copies: []stateCopy{{last[0], true}}, Standbys: 1, Drain: &drainPlan{ID: 1}}.encode(inputTopics(env.Plan)))
	f.Add(offer{Standbys: -1}.encode(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		offers := []offer{{}, {owned: last, Drain: &drainPlan{ID: 2}}}
		if offers[0].decode(data) != nil {
			return
		}
		owned := map[task.Partition]bool{}
		for _, sent := range withDirectory(env, offers, balance(env, offers)) {
			var received assignment
			if err := received.decode(sent.encode()); err != nil {
				t.Fatal(err)
			}
			for _, p := range received.partitions {
				if owned[p] {
					t.Fatalf("%v has two owners", p)
				}
				owned[p] = true
			}
		}
	})
}

func FuzzAssignment(f *testing.F) {
	env, offers := summingEnv(f), []offer{{Standbys: 1}, {}}
	for _, assigned := range withDirectory(env, offers, balance(env, offers)) {
		f.Add(assigned.encode())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second assignment
		if first.decode(data) != nil {
			return
		}
		if err := second.decode(first.encode()); err != nil || len(without(first.partitions, second.partitions)) > 0 {
			t.Fatalf("%+v came back as %+v, with the error %v", first, second, err)
		}
	})
}

func FuzzDescriptionThatIsAcceptedStaysAccepted(f *testing.F) {
	plan := summingEnv(f).Plan
	succeed := func(t testing.TB, data []byte) (*description.Description, error) {
		next, err := description.Of(plan)
		if err != nil {
			t.Fatal(err)
		}
		var stored description.Description
		if err := json.Unmarshal(data, &stored); err != nil {
			return nil, err
		}
		return next, next.Succeed(&stored, nil)
	}
	seed, _ := succeed(f, []byte(`{"pins":{"a":"1"},"topics":{"numbers":{"id":"1","starts":[1,2],"starts_id":"1"}}}`))
	f.Add(mustJSON(seed))
	f.Add([]byte(`{"operators":{"sum":{"kind":"Aggregate","tables":{"gone":{}}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if next, err := succeed(t, data); err == nil {
			if _, err := succeed(t, mustJSON(next)); err != nil {
				t.Fatalf("the service refuses what it stored itself: %v", err)
			}
		}
	})
}

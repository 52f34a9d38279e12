package driver

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

func TestScalingUpAndDownLosesNothing(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.config.Partitions = 6
		input := r.newTally(3, 50)
		services := []*instance{r.start(summing)}
		for range 2 {
			input.add(300)
			services = append(services, r.start(summing))
		}
		r.eventually("each instance has a third of the tasks", func() bool {
			input.add(10)
			return !slices.ContainsFunc(services, func(s *instance) bool { return s.Status().Running != 3 })
		})
		for _, leaving := range services[:2] {
			input.add(300)
			r.must(leaving.stop())
		}
		input.add(300)
		input.expectExactlyOnce()
		for _, s := range services {
			if failed := s.Status().FailedCommits; failed > 0 {
				r.Errorf("%d commits failed", failed)
			}
		}
	})
}

func TestTaskMovesOnlyOnceItsNewOwnerIsWarm(t *testing.T) {
	r := newFakeRig(t)
	input, first := r.newTally(2, 20), r.start(summing)
	input.add(40)
	input.awaitSums()

	unreadable := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: sumChangelog, Err: kerr.KafkaStorageError, Count: -1})
	second := r.start(summing)
	r.eventually("only the stateless task has moved", func() bool { status := second.Status(); return status.Running == 1 && status.Standby == 1 })
	input.add(40)
	input.awaitSums()
	r.eventually("the first instance's status shows the move", func() bool { return first.Status().Running < 4 })
	if running := first.Status().Running; running != 3 {
		t.Errorf("the first instance runs %d tasks; want 3", running)
	}
	unreadable.Remove()
	r.eventually("the stateful task has moved", func() bool { return second.Status().Running == 2 })
	input.add(40)
	input.expectExactlyOnce()
}

func TestStandbyTakesOverWithoutRestoringFromTheStart(t *testing.T) {
	r := newFakeRig(t)
	withStandby := func(c *Config) { c.Standbys = 1 }
	input, services := r.newTally(2, 20), []*instance{r.start(summing, withStandby), r.start(summing, withStandby)}
	input.add(40)
	input.awaitSums()
	r.eventually("each has a copy of the other's state", func() bool {
		return !slices.ContainsFunc(services, func(s *instance) bool { status := s.Status(); return status.Running != 2 || status.Standby != 1 })
	})
	lowest := r.watchRestore()
	r.eventually("the copy is current", func() bool {
		seen := lowest.Swap(math.MaxInt64)
		return seen > 0 && seen < math.MaxInt64
	})
	r.must(services[0].stop())
	input.add(40)
	input.expectExactlyOnce()
	if lowest.Load() == 0 {
		t.Error("the survivor restored from the start")
	}
}

func TestOnlyBareRowsKeepAnInputFromGainingPartitions(t *testing.T) {
	for form, message := range map[string]string{"bare": `{"id":"a","cents":2}`, "enveloped": canal("a:2")} {
		t.Run(form, func(t *testing.T) {
			r := newFakeRig(t)
			r.create("prices", 1)
			r.send("prices", 0, message)
			r.drain(pricing(true))
			_, err := r.admin.UpdatePartitions(t.Context(), 2, "prices")
			if r.must(err); form == "bare" {
				r.expectRefusal(pricing(true), "has grown from 1 partitions to 2")
			} else {
				r.drain(pricing(true))
			}
		})
	}
}

func TestInputThatGainsPartitionsIsReadWhole(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(4, 7)
		r.start(summing)
		input.add(100)
		input.awaitSums()
		_, err := r.admin.UpdatePartitions(r.Context(), 6, r.topic("numbers"))
		r.must(err)
		r.eventually("the partitions exist", func() bool {
			described, _, _ := r.cluster().describe(r.Context(), r.topic("numbers"))
			return len(described[r.topic("numbers")].leaders) == 6
		})
		r.client, input.partitions = r.newClient(), 6
		input.add(100)
		input.expectExactlyOnce()
	})
}

func TestInstancesShareOneDrain(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(3, 30)
		input.add(3000)
		services := []*instance{r.start(summing, draining), r.start(summing, draining)}
		for _, s := range services {
			r.must(s.wait())
		}
		if echoed := len(r.read("echoes")); echoed != input.sent {
			r.Fatalf("%d echoes when the drain ended; want %d", echoed, input.sent)
		}
		input.expectExactlyOnce()
		starts, err := r.cluster().offsets(r.Context(), logStart, allPartitions(r.topic("app-by-key-repartition"), 2))
		if r.must(err); starts[task.Partition{Topic: r.topic("app-by-key-repartition")}] == 0 {
			r.Error("the repartition topic was not purged")
		}
	})
}

func TestDrainIsRefusedBesideARunningInstance(t *testing.T) {
	r := newFakeRig(t)
	input := r.newTally(1, 1)
	input.add(1)
	r.start(summing)
	input.awaitSums()
	if err := r.start(summing, draining).wait(); !errors.Is(err, errMixedDrain) {
		t.Errorf("the drain ended with %v", err)
	}
	input.add(1)
	input.expectExactlyOnce()
}

func TestKafkaOlderThanThreeIsRefused(t *testing.T) {
	newFakeRig(t, kfake.MaxVersions(kversion.V2_8_0())).expectRefusal(summing, "older than Kafka 3.0")
}

// A simulatedGroup applies assignments at once. Copies are warm one rebalance after they begin.
type simulatedGroup struct {
	env     *task.Env
	offers  []offer
	changes int // of a task's owner
}

func (g *simulatedGroup) rebalance(t *rapid.T) (settled bool) {
	settled = true
	owners := map[task.Partition]int{}
	for i, a := range balance(g.env, g.offers) {
		for _, p := range a.partitions {
			if _, taken := owners[p]; taken || slices.ContainsFunc(slices.Delete(slices.Clone(g.offers), i, i+1), func(o offer) bool { return slices.Contains(o.owned, p) }) {
				t.Fatalf("%s went to member %d while another has it", p, i)
			}
			owners[p] = i
		}
		defer func() {
			o := &g.offers[i]
			g.changes += len(without(a.partitions, o.owned))
			settled = settled && len(without(o.owned, a.partitions)) == 0 && len(a.Awaited) == 0
			o.owned, o.Copies = a.partitions, nil
			for _, followed := range a.Follow {
				o.Copies = append(o.Copies, stateCopy{followed, true})
			}
		}()
	}
	return settled
}

func (g *simulatedGroup) settle(t *rapid.T) {
	for rounds := 0; !g.rebalance(t); rounds++ {
		if rounds > 4 {
			t.Fatalf("the group does not settle")
		}
	}
	for _, stage := range g.env.Plan.Stages {
		counts := make([]int, len(g.offers))
		for partition := range g.env.Tasks(stage) {
			partitions := partitionsOf(g.env, task.ID{Stage: stage.Index, Partition: partition})
			owner := slices.IndexFunc(g.offers, func(o offer) bool { return len(without(partitions, o.owned)) == 0 })
			if owner < 0 {
				t.Fatalf("no member has all of %v", partitions)
			}
			counts[owner]++
		}
		if slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("stage %d is spread as %v", stage.Index, counts)
		}
	}
}

func TestBalancerSettlesEvenlyAndKeepsPartitionsTogether(t *testing.T) {
	built, err := topology.Build("app", func(b *topology.Builder) {
		both := topology.Read(b, numbers).Repartition("left").Merge(topology.Read(b, echoes).Repartition("right"))
		processors.Aggregate(both, "sum", func(sum, n int64) int64 { return sum + n }).To(sums)
	})
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := built.Graph().Plan(graph.Naming{})
	rapid.Check(t, func(t *rapid.T) {
		g := &simulatedGroup{env: &task.Env{Plan: plan, Partitions: map[string]int32{}}}
		width, standbys := rapid.Int32Range(1, 12).Draw(t, "width"), rapid.IntRange(0, 2).Draw(t, "standbys")
		for _, topic := range plan.Topics {
			if g.env.Partitions[topic.Name] = width; !strings.HasPrefix(topic.Name, "app") {
				g.env.Partitions[topic.Name] = rapid.Int32Range(1, 7).Draw(t, topic.Name)
			}
		}
		for step := range 8 {
			if at := rapid.IntRange(0, len(g.offers)).Draw(t, fmt.Sprint("member", step)); at < len(g.offers) && len(g.offers) > 1 && rapid.Bool().Draw(t, "leaves") {
				g.offers = slices.Delete(g.offers, at, at+1)
			} else {
				g.offers = slices.Insert(g.offers, at, offer{Standbys: standbys})
			}
			g.settle(t)
			// Members come to the leader in any order.
			g.offers, g.changes = rapid.Permutation(g.offers).Draw(t, "order"), 0
			if !g.rebalance(t) || g.changes > 0 {
				t.Fatalf("a rebalance with the same members moved tasks")
			}
		}
	})
}

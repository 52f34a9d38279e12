package driver

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

func TestEachInputCountsOnceWhateverBecomesOfACommit(t *testing.T) {
	t.Parallel()
	keys := func(key kmsg.Key) []kmsg.Key { return []kmsg.Key{key} }
	for name, fault := range map[string]kfake.Fault{
		"committed, but answered with an error": {Keys: keys(kmsg.EndTxn), Err: kerr.RequestTimedOut},
		"not committed":                         {Keys: keys(kmsg.EndTxn), Err: kerr.UnknownServerError},
		"fenced":                                {Keys: keys(kmsg.EndTxn), Err: kerr.ProducerFenced},
		"offsets refused":                       {Keys: keys(kmsg.TxnOffsetCommit), Err: kerr.UnknownMemberID},
		"an output refused":                     {Keys: keys(kmsg.Produce), Topic: "echoes", Err: kerr.InvalidTxnState},
		"a change record refused":               {Keys: keys(kmsg.Produce), Topic: "app-sum-changelog", Err: kerr.InvalidTxnState},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFakeRig(t)
			input, service := r.newTally(3, 7), r.start(summing)
			for range 3 {
				input.add(50)
				input.awaitSums()
				failed, injected := service.Status().FailedCommits, r.fake.Fault(fault)
				input.add(50)
				r.eventually("the fault has hit", func() bool { return injected.Hits() > 0 })
				r.eventually("the commit has failed", func() bool { return service.Status().FailedCommits > failed })
			}
			input.expectExactlyOnce()
		})
	}
}

func TestEachInputCountsOnceWhenTheCommitsReplyIsLost(t *testing.T) {
	r := newFakeRig(t)
	input := r.newTally(2, 5)
	var requests atomic.Int64
	r.start(summing, func(c *Config) {
		c.KafkaOptions = loseReplies(kmsg.EndTxn, func() bool { return requests.Add(1)%3 == 0 })
	})
	for requests.Load() < 12 {
		input.add(20)
		input.awaitSums()
	}
	input.expectExactlyOnce()
}

func TestAbortRebalanceAndLeaderMoveTogetherReturnToTheLastCommit(t *testing.T) {
	r := newFakeRig(t)
	input, first := r.newTally(3, 11), r.start(summing)
	input.add(100)
	input.awaitSums()

	held, release := make(chan struct{}), make(chan struct{})
	r.fake.ControlKey(int16(kmsg.EndTxn), func(request kmsg.Request) (kmsg.Response, error, bool) {
		close(held)
		r.fake.DropControl()
		r.fake.SleepControl(func() { <-release })
		response := request.ResponseKind().(*kmsg.EndTxnResponse)
		response.ErrorCode = kerr.UnknownServerError.Code
		return response, nil, true
	})
	input.add(100)
	<-held
	second := r.start(summing)
	r.eventually("the group is rebalancing", func() bool { return len(r.fake.GroupInfo("app").Members) == 2 })
	r.fake.ShufflePartitionLeaders()
	close(release)

	input.add(100)
	r.eventually("both instances run tasks", func() bool { return second.Status().Running >= 2 && first.Status().Running >= 2 })
	input.add(100)
	input.expectExactlyOnce()
	if first.Status().FailedCommits == 0 {
		t.Error("no commit failed")
	}
}

func TestSlowRecordsAreCommittedAsTheyGo(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(1, 1)
		input.add(140) // one shuffled record, and together longer than a transaction may last
		service := r.start(func(b *topology.Builder) {
			slow := topology.Read(b, numbers).Repartition("by-key").Peek(func(string, int64) { time.Sleep(50 * time.Millisecond) })
			slow.To(echoes)
			processors.Aggregate(slow, "sum", func(sum, n int64) int64 { return sum + n }).To(sums)
		}, func(c *Config) { c.SessionTimeout = 5 * time.Second })
		input.expectExactlyOnce()
		if steps, failed := len(r.read("sums")), service.Status().FailedCommits; steps < 3 || failed > 0 {
			r.Errorf("the sum was committed %d times, and %d commits failed; want several, and none", steps, failed)
		}
	})
}

func TestWorkOfAFrozenInstanceNeverCommits(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(2, 5)
		var frozen freezer
		sleeper := r.start(summing, func(c *Config) { c.SessionTimeout, c.KafkaOptions = 2*time.Second, frozen.options() })
		input.add(50)
		input.awaitSums()

		// It freezes with its records written, and its offsets about to be.
		frozen.freezeAt(kmsg.AddOffsetsToTxn)
		input.add(50)
		r.eventually("the instance is frozen", frozen.is.Load)
		successor := r.start(summing)
		r.eventually("its tasks have moved", func() bool { status := successor.Status(); return status.Running+status.Restoring == 4 })
		frozen.thaw()

		input.add(50)
		r.eventually("it has joined again", func() bool {
			return sleeper.logs.FilterMessageSnippet("has dropped").Len() > 0 && sleeper.Status().Running > 0
		})
		input.add(50)
		input.expectExactlyOnce()
	})
}

func TestCorruptRecordIsOneDeadLetterAcrossAFailedCommit(t *testing.T) {
	r := newFakeRig(t)
	r.create("numbers", 1)
	r.send("numbers", 0, "a=1", "a=oops", "a=2")
	injected := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}})
	service := r.drain(summing)

	letters := r.read("app.dlq")
	if len(letters) != 1 || string(letters[0].Value) != "oops" || string(letters[0].Headers[0].Value) != "numbers:0:1" {
		t.Errorf("dead letters are %v; want the corrupt record, once", letters)
	}
	if got := len(r.read("echoes")); got != 2 || injected.Hits() != 1 || service.Status().Total()[flow.DeadLettered] != 1 {
		t.Errorf("%d results after %d faults, with counts %v; want 2 after 1, and one dead letter", got, injected.Hits(), service.Status().Total())
	}
}

func TestOutputTooLargeForItsTopicIsADeadLetter(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("texts", 1)
		r.create("copies", 1, "max.message.bytes=2000")
		r.send("texts", 0, "a=small", "b="+strings.Repeat("x", 3000), "c="+strings.Repeat("y", 1300), "d="+strings.Repeat("z", 1300))
		r.drain(func(b *topology.Builder) { topology.Read(b, texts).To(copies) })
		letters := r.read("app.dlq")
		if len(r.read("copies")) != 3 || len(letters) != 1 || len(letters[0].Value) != 3000 || !strings.Contains(fmt.Sprintf("%s", letters[0].Headers), "copies accepts") {
			r.Errorf("%d copies, and dead letters %.200s; want 3, and the large record with its cause", len(r.read("copies")), fmt.Sprint(letters))
		}
	})
}

func TestStormOfDeadLettersStopsTheServiceUncommitted(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 3)
		for partition := range int32(3) {
			r.send("numbers", partition, strings.Fields(strings.Repeat("k=oops ", 1500))...)
		}
		r.expectRefusal(summing, "in a row failed")
		if letters := len(r.read("app.dlq")); letters > 0 {
			r.Errorf("%d dead letters were committed", letters)
		}
	})
}

func TestLastingRefusalStopsTheServiceByName(t *testing.T) {
	r := newFakeRig(t)
	r.newTally(1, 1).add(1)
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "echoes", Err: kerr.TopicAuthorizationFailed, Count: -1})
	if err := r.start(summing).wait(); !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), "echoes") {
		t.Errorf("the service stopped with %v; want the refusal, and the topic's name", err)
	}
}

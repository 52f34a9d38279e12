package driver

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

func TestBatchWhoseReplyIsLostIsSentAgainAndKeptOnce(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(2, 5)
		var started atomic.Bool
		var requests atomic.Int64
		service := r.start(summing, func(c *Config) {
			c.KafkaOptions = loseReplies(kmsg.Produce, func() bool { return started.Load() && requests.Add(1)%3 == 0 })
		})
		for requests.Load() < 12 {
			input.add(20)
			input.awaitSums()
			started.Store(true)
		}
		if input.expectExactlyOnce(); service.Status().FailedCommits > 0 {
			r.Error("a commit failed; want the batch sent again within it")
		}
	})
}

func TestCommitsFollowLeadersThatMove(t *testing.T) {
	r := newFakeRig(t)
	input, service := r.newTally(3, 7), r.start(summing)
	for range 5 {
		input.add(50)
		input.awaitSums()
		r.fake.ShufflePartitionLeaders()
	}
	if input.expectExactlyOnce(); service.Status().FailedCommits > 0 {
		t.Error("a commit failed; want it to find the new leaders")
	}
}

func TestCommitOfManyBatchesKeepsOrderWithinTheTopicsLimit(t *testing.T) {
	const count = 3000
	bulk := topology.NewTopic("bulk", codec.String, codec.String)
	expand := func(b *topology.Builder) {
		topology.Read(b, numbers).FlatMap(func(_ string, _ int64, emit func(string)) error {
			noise := make([]byte, 1000)
			for i := range count {
				_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(noise) // which never fails
				emit(fmt.Sprintf("%04d%s", i, noise))
			}
			return nil
		}).To(bulk)
	}
	onBoth(t, func(r *rig) {
		r.create("bulk", 1, "max.message.bytes=50000")
		r.newTally(1, 1).add(1)
		r.drain(expand, func(c *Config) { c.KafkaOptions = []kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())} })
		written := r.read("bulk")
		for i, record := range written {
			if n, _ := strconv.Atoi(string(record.Value[:4])); n != i {
				r.Fatalf("record %d is number %d", i, n)
			}
		}
		if len(written) != count {
			r.Errorf("%d records were written; want %d", len(written), count)
		}
	})
}

func TestOutputThatGainsPartitionsIsSpreadOverThem(t *testing.T) {
	r := newFakeRig(t)
	r.create("echoes", 1)
	input := r.newTally(1, 20)
	r.start(summing)
	input.add(20)
	input.awaitSums()
	_, err := r.admin.UpdatePartitions(r.Context(), 4, r.topic("echoes"))
	r.must(err)
	r.eventually("a new partition has records", func() bool {
		input.add(20)
		input.awaitSums()
		return slices.ContainsFunc(r.read("echoes"), func(record *kgo.Record) bool { return record.Partition > 0 })
	})
	input.expectExactlyOnce()
}

package driver

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/disk"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

const sumChangelog = "app-sum-changelog"

func onePartition(c *Config) { c.Partitions = 1 }

// lastChange returns a copy of the newest change record, to be written again.
func (r *rig) lastChange() *kgo.Record {
	changes := r.read(sumChangelog)
	last := changes[len(changes)-1]
	return &kgo.Record{Topic: last.Topic, Key: last.Key, Value: last.Value}
}

func TestRestoreEndsAtMarkersAndLeavesOutAbortedRecords(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 1)
		r.send("numbers", 0, "a=1")
		r.drain(summing, onePartition)
		stale := r.lastChange()
		r.send("numbers", 0, "a=10")
		r.drain(summing, onePartition) // restores up to a commit marker

		r.begin(stale)(kgo.TryAbort)
		r.send("numbers", 0, "a=100")
		r.drain(summing, onePartition)
		r.awaitLatest("sums", map[string]string{"a": "111"})
	})
}

func TestRestoreEndsWhereCompactionEmptiedTheLastBatch(t *testing.T) {
	r := newFakeRig(t, kfake.NumBrokers(1))
	r.create("numbers", 1)
	r.send("numbers", 0, "a=1")
	r.drain(summing, onePartition)

	// Kafka's cleaner removes a marker, but keeps the header of the last batch, which holds the
	// next offset. kfake's does not, so its answer is rewritten.
	changelog, end := r.fake.TopicInfo(sumChangelog).TopicID, r.fake.PartitionInfo(sumChangelog, 0).HighWatermark
	fetch := kmsg.NewPtrFetchRequest()
	fetch.MaxBytes, fetch.Topics = 1<<20, []kmsg.FetchRequestTopic{{TopicID: changelog, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, LastFetchedEpoch: -1, PartitionMaxBytes: 1 << 20}}}}
	fetched, err := fetch.RequestWith(t.Context(), r.client.Broker(0))
	r.must(err)
	log := fetched.Topics[0].Partitions[0].RecordBatches
	firstBatch := log[:12+binary.BigEndian.Uint32(log[8:])]
	emptied := (&kmsg.RecordBatch{FirstOffset: end - 1, Length: 49, Magic: 2, ProducerID: -1}).AppendTo(nil)
	binary.BigEndian.PutUint32(emptied[17:], crc32.Checksum(emptied[21:], crc32.MakeTable(crc32.Castagnoli)))
	fetched.Topics[0].Partitions[0].RecordBatches = slices.Concat(firstBatch, emptied)
	var rewritten atomic.Bool
	r.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if !slices.ContainsFunc(request.(*kmsg.FetchRequest).Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == changelog }) {
			return nil, nil, false
		}
		rewritten.Store(true)
		return fetched, nil, true
	})

	r.send("numbers", 0, "a=10")
	r.drain(summing, onePartition)
	if got := r.latest("sums")["a"]; got != "11" || !rewritten.Load() {
		t.Errorf("the sum is %s; want 11, from the rewritten answer", got)
	}
}

func TestRestoreWaitsForAnOpenTransactionBelowCommittedState(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 1)
		r.send("numbers", 0, "a=1")
		first := r.start(summing, onePartition)
		r.awaitLatest("sums", map[string]string{"a": "1"})
		endDeadWriter := r.begin(r.lastChange())
		r.send("numbers", 0, "a=10")
		r.awaitLatest("sums", map[string]string{"a": "11"})
		r.must(first.stop())

		r.send("numbers", 0, "a=100")
		second := r.start(summing, onePartition)
		r.eventually("only the stateless task runs", func() bool {
			status := second.Status()
			return status.Running == 1 && status.Restoring == 1 && status.RestoreLag > 0
		})
		endDeadWriter(kgo.TryAbort)
		r.awaitLatest("sums", map[string]string{"a": "111"})
	})
}

func TestLongRestoreHoldsUpNeitherTheGroupNorOtherTasks(t *testing.T) {
	r := newFakeRig(t)
	input := r.newTally(1, 20)
	input.add(20)
	r.drain(summing)

	stuck := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: sumChangelog, Partitions: []int32{0}, Err: kerr.KafkaStorageError, Count: -1})
	quick := func(c *Config) { c.SessionTimeout = 2 * time.Second }
	first := r.start(summing, quick)
	input.add(20)
	r.eventually("the other tasks have worked", func() bool { return len(r.read("echoes")) > 20 })
	time.Sleep(6 * time.Second) // past the session and transaction timeouts

	// The restoring task may be revoked now, and is given back.
	second := r.start(summing, quick)
	r.eventually("the group has settled", func() bool { return second.Status().Running > 0 })
	r.must(second.stop())
	stuck.Remove()
	input.add(20)
	input.expectExactlyOnce()
	if first.logs.FilterMessageSnippet("has dropped").Len() > 0 {
		t.Error("the restoring instance lost its membership")
	}
}

func TestStateOutlivesTheGroupsOffsets(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(2, 3)
		input.add(30)
		r.drain(summing)
		_, err := r.admin.DeleteGroup(r.Context(), r.topic("app")) // as Kafka does after a week
		r.must(err)
		input.add(30)
		r.drain(summing)
		input.expectExactlyOnce()
	})
}

var (
	texts  = topology.NewTopic("texts", codec.String, codec.String)
	copies = topology.NewTopic("copies", codec.String, codec.String)
)

// hoarding keeps a kilobyte with each key's sum.
func hoarding(b *topology.Builder) {
	type hoard struct {
		Sum     int64
		Ballast string
	}
	shuffled := topology.Read(b, numbers).Repartition("by-key")
	shuffled.To(echoes)
	hoards := processors.Aggregate(shuffled, "sum", func(h hoard, n int64) hoard { return hoard{h.Sum + n, strings.Repeat("x", 1000)} })
	hoards.Map(func(_ string, h hoard) int64 { return h.Sum }).To(sums)
}

func littleMemory(c *Config) { c.Memory = minMemory }

// watchRestore notes the lowest offset at which the changelog's partition 0 is fetched.
func (r *rig) watchRestore() *atomic.Int64 {
	lowest, changelog := new(atomic.Int64), r.fake.TopicInfo(sumChangelog).TopicID
	lowest.Store(math.MaxInt64)
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1, When: func(request kmsg.Request) bool {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			for _, p := range topic.Partitions {
				if topic.TopicID == changelog && p.Partition == 0 {
					lowest.Store(min(lowest.Load(), p.FetchOffset))
				}
			}
		}
		return false
	}})
	return lowest
}

func TestStateBeyondMemoryStaysExact(t *testing.T) {
	onBoth(t, func(r *rig) {
		const keys = 40_000 // four times the tables' share of memory
		input, dir := r.newTally(2, keys), r.TempDir()
		input.add(2 * keys)
		service := r.drain(hoarding, littleMemory, inDir(dir))
		if held := service.Status().MemoryBytes; held > minMemory {
			r.Errorf("the tables hold %d bytes", held)
		}
		input.add(keys)
		r.drain(hoarding, littleMemory, inDir(dir))
		input.add(keys)
		r.drain(hoarding, littleMemory) // from the changelog alone
		input.expectExactlyOnce()
	})
}

func TestRestartWithItsDiskReplaysOnlyTheTail(t *testing.T) {
	r := newFakeRig(t)
	input, dir := r.newTally(1, 4000), t.TempDir()
	input.add(4000)
	r.drain(hoarding, inDir(dir))
	saved := r.fake.PartitionInfo(sumChangelog, 0).HighWatermark
	input.add(100)
	r.drain(hoarding) // elsewhere, so that the disk falls behind

	lowest := r.watchRestore()
	input.add(4000)
	r.drain(hoarding, inDir(dir))
	input.expectExactlyOnce()
	if lowest.Load() < saved-1 {
		t.Errorf("the restore began at offset %d; want %d", lowest.Load(), saved-1)
	}
}

func TestDiskNeverGetsAheadOfACommit(t *testing.T) {
	r := newFakeRig(t)
	input, dir := r.newTally(1, 10_000), t.TempDir()
	input.add(10_000)
	r.drain(hoarding, littleMemory, inDir(dir))

	// Every commit that carries state fails, while memory presses for it to be saved.
	failing := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: sumChangelog, Err: kerr.InvalidTxnState, Count: -1})
	input.add(10_000)
	service := r.start(hoarding, littleMemory, inDir(dir))
	r.eventually("commits have failed", func() bool { return service.Status().FailedCommits >= 3 })
	r.must(service.stop())
	failing.Remove()

	r.drain(hoarding, littleMemory, inDir(dir))
	input.expectExactlyOnce()
}

func TestUntrustworthyDiskIsRebuilt(t *testing.T) {
	t.Parallel()
	remark := func(change func(*disk.Mark)) func(*rig, string) {
		return func(r *rig, dir string) {
			db := disk.Open(dir, 1<<20, zap.NewNop())
			defer db.Close()
			mark, found := db.Mark(sumChangelog, 0)
			if change(&mark); !found {
				r.Fatal("nothing was saved")
			}
			db.Save([]disk.Part{{Mark: mark}})
			r.must(db.Err())
		}
	}
	overwrite := func(pattern string, damage func([]byte) []byte) func(*rig, string) {
		return func(r *rig, dir string) {
			files, _ := filepath.Glob(filepath.Join(dir, pattern))
			if len(files) == 0 {
				r.Fatalf("there is no %s", pattern)
			}
			for _, file := range files {
				data, err := os.ReadFile(file)
				r.must(err)
				r.must(os.WriteFile(file, damage(data), 0o600))
			}
		}
	}
	for name, spoil := range map[string]func(*rig, string){
		"older than tombstones":  remark(func(m *disk.Mark) { m.CurrentAt = time.Now().AddDate(0, 0, -8) }),
		"of another changelog":   remark(func(m *disk.Mark) { m.TopicID[0]++ }),
		"ahead of its changelog": remark(func(m *disk.Mark) { m.Next += 1_000_000 }),
		"with a torn table":      overwrite("*.sst", func(data []byte) []byte { return data[:len(data)/2] }),
		"with a flipped bit":     overwrite("*.sst", func(data []byte) []byte { data[len(data)/3] ^= 1; return data }),
		"with a bad manifest":    overwrite("MANIFEST-*", func([]byte) []byte { return []byte("not a manifest") }),
	} {
		t.Run(name, func(t *testing.T) {
			r := newFakeRig(t)
			input, dir := r.newTally(1, 4000), t.TempDir()
			input.add(4000)
			r.drain(hoarding, inDir(dir))
			spoil(r, filepath.Join(dir, "app", "tables"))
			lowest := r.watchRestore()
			input.add(4000)
			r.drain(hoarding, inDir(dir))
			input.expectExactlyOnce()
			if lowest.Load() != 0 {
				t.Errorf("the restore began at offset %d; want 0", lowest.Load())
			}
		})
	}
}

func TestInputDeletedBeforeItWasReadStopsTheServiceUnlessSkipped(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 1)
		r.send("numbers", 0, "a=1")
		r.drain(summing)
		r.send("numbers", 0, "a=10", "a=20", "a=30", "a=100")
		var below kadm.Offsets
		below.Add(kadm.Offset{Topic: r.topic("numbers"), At: 4})
		_, err := r.admin.DeleteRecords(r.Context(), below)
		r.must(err)

		r.expectRefusal(summing, fmt.Sprintf("3 records of %s:0, from offset 1", r.topic("numbers")))
		r.drain(summing, func(c *Config) { c.SkipMissing = true })
		r.awaitLatest("sums", map[string]string{"a": "101"})
	})
}

// What a failed commit wrote must not pass for what its successor has restored.
func TestTaskWaitsForItsChangelogWhenTheProducerIsQuickerToRecover(t *testing.T) {
	r := newFakeRig(t)
	input, service := r.newTally(1, 1), r.start(summing, func(c *Config) { c.Partitions = 1 })
	input.add(10)
	input.awaitSums()
	fault := func(key kmsg.Key, topic string, err *kerr.Error) *kfake.FaultHandle {
		return r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err, Count: -1})
	}
	slowRestore := fault(kmsg.Fetch, sumChangelog, kerr.NotLeaderForPartition)
	slowProducer := fault(kmsg.InitProducerID, "", kerr.CoordinatorLoadInProgress)
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "echoes", Err: kerr.InvalidTxnState})
	input.add(10)
	r.eventually("the restore has listed its end", func() bool { return service.Status().FailedCommits > 0 && slowRestore.Hits() > 2 })
	slowProducer.Remove()
	r.eventually("the restore has been tried some more, or both tasks run again", func() bool { return slowRestore.Hits() > 7 || service.Status().Restores == 4 })
	slowRestore.Remove()
	input.expectExactlyOnce()
}

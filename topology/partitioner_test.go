package topology_test

import (
	"fmt"
	"hash/fnv"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// gokaPlaces is where goka v1.1.16 put these keys in topics of 4, 6 and 10 partitions.
var gokaPlaces = map[string][3]int{
	"a": {0, 0, 6}, "user-42": {3, 3, 9}, "order:2024/07": {3, 1, 3},
	"Zürich": {0, 2, 2}, "日本語": {1, 1, 5}, "user-71173r6v": {0, 2, 8},
}

var unplaced = topology.NewTopic("in", codec.String, codec.String)

func TestATableIsWrittenWhereGokaPutsItsKeys(t *testing.T) {
	out := topology.NewTopic("out", codec.String, codec.String).Compacted().PartitionedBy(topology.SaramaPartitioner)
	for i, partitions := range []int{4, 6, 10} {
		c := topologytest.New(t, func(b *topology.Builder) { processors.ReadTable(b, unplaced).To(out) }, topologytest.Options{Partitions: partitions})
		for key := range gokaPlaces {
			c.Send(unplaced, key, "row")
		}
		c.Run()
		got := map[string]int{}
		for _, r := range c.Read(out) {
			got[r.Key] = r.Partition
		}
		for key, want := range gokaPlaces {
			if partition, written := got[key]; !written || partition != want[i] {
				t.Errorf("of %d partitions, keys went to %v; want %q in %d", partitions, got, key, want[i])
			}
		}
	}
}

func TestSaramaPartitionerAgreesWithFranzGo(t *testing.T) {
	reference := kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key)
		return hash.Sum32()
	})
	rapid.Check(t, func(t *rapid.T) {
		key, partitions := rapid.SliceOf(rapid.Byte()).Draw(t, "key"), rapid.IntRange(1, 1000).Draw(t, "partitions")
		if got, want := topology.SaramaPartitioner(key, partitions), reference(key, partitions); got != want {
			t.Fatalf("got %d; want %d", got, want)
		}
	})
}

func TestAPartitionOutOfRangeStopsTheService(t *testing.T) {
	out := topology.NewTopic("out", codec.String, codec.String).PartitionedBy(func(_ []byte, partitions int) int { return partitions })
	c := topologytest.New(t, func(b *topology.Builder) { topology.Read(b, unplaced).To(out) }, topologytest.Options{})
	c.Send(unplaced, "key", "value")
	if err := c.Stopped(); err == nil || !strings.Contains(err.Error(), "chose partition 3; want 0 to 2") {
		t.Fatalf("got %v", err)
	}
}

func TestKeysLandWhereLibrdkafkaPutsThem(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := millrace.Config{Brokers: testenv.Kafka(t), Namespace: testenv.Namespace(t), Partitions: 2, StateDir: t.TempDir(), Drain: true}
	client, err := kgo.NewClient(kgo.SeedBrokers(config.Brokers...))
	must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopics(t.Context(), 7, 1, nil, config.Namespace+"in", config.Namespace+"out")
	must(err)
	kcat := func(topic, input string, args ...string) string {
		command := exec.CommandContext(t.Context(), "kcat", append(args, "-q", "-b", config.Brokers[0], "-t", config.Namespace+topic)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		must(err)
		return string(output)
	}
	const keys = 200
	var input strings.Builder
	for i := range keys {
		fmt.Fprintf(&input, "clé-%d=value\n", i)
	}
	kcat("in", input.String(), "-P", "-K=")

	built, err := topology.Build("copy", func(b *topology.Builder) {
		topology.Read(b, unplaced).To(topology.NewTopic("out", codec.String, codec.String).PartitionedBy(topology.LibrdkafkaPartitioner))
	})
	must(err)
	must(millrace.Run(t.Context(), built, config))

	theirs, ours := kcat("in", "", "-C", "-e", "-f", "<%k@%p> "), strings.Fields(kcat("out", "", "-C", "-e", "-f", "<%k@%p> "))
	if len(ours) != keys {
		t.Fatalf("%d records; want %d", len(ours), keys)
	}
	for _, placed := range ours {
		if !strings.Contains(theirs, placed) {
			t.Errorf("librdkafka disagrees with %s", placed)
		}
	}
}

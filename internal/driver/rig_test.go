package driver

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// A rig is a cluster, real or fake, with a namespace for one test.
type rig struct {
	*testing.T
	fake   *kfake.Cluster // nil on real Kafka
	config Config
	client *kgo.Client
	admin  *kadm.Client
}

// testPatience is how long a test waits for anything. It is no measure of speed.
const testPatience = 90 * time.Second

func onBoth(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(newFakeRig(t)) })
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		test(newRig(t, nil, testenv.Kafka(t), testenv.Namespace(t)))
	})
}

func newFakeRig(t *testing.T, options ...kfake.Opt) *rig {
	t.Parallel()
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(3), kfake.GroupMinSessionTimeout(time.Second)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	return newRig(t, fake, fake.ListenAddrs(), "")
}

func newRig(t *testing.T, fake *kfake.Cluster, brokers []string, namespace string) *rig {
	r := &rig{T: t, fake: fake, config: Config{Brokers: brokers, Namespace: namespace, Partitions: 2}}
	r.client = r.newClient()
	r.admin = kadm.NewClient(r.client)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(r.config.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(20 * time.Millisecond), kgo.UnknownTopicRetries(100), kgo.RetryBackoffFn(quickBackoff),
	}, options...)...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) topic(name string) string { return r.config.Namespace + name }

func (r *rig) create(name string, partitions int32, settings ...string) {
	r.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	_, err := r.admin.CreateTopic(r.Context(), partitions, 1, configs, r.topic(name))
	r.must(err)
}

// records makes a record of each "key=value", or of a value without a key.
func (r *rig) records(topic string, partition int32, lines ...string) []*kgo.Record {
	var records []*kgo.Record
	for _, line := range lines {
		record := &kgo.Record{Topic: r.topic(topic), Partition: partition, Value: []byte(line)}
		if key, value, keyed := strings.Cut(line, "="); keyed {
			record.Key, record.Value = []byte(key), []byte(value)
		}
		records = append(records, record)
	}
	return records
}

func (r *rig) send(topic string, partition int32, lines ...string) {
	r.Helper()
	r.must(r.client.ProduceSync(r.Context(), r.records(topic, partition, lines...)...).FirstErr())
}

// begin writes records in a transaction that the caller ends.
func (r *rig) begin(records ...*kgo.Record) (end func(kgo.TransactionEndTry)) {
	r.Helper()
	client := r.newClient(kgo.TransactionalID(fmt.Sprint(r.topic("writer"), time.Now().UnixNano())), kgo.TransactionTimeout(testPatience))
	r.must(client.BeginTransaction())
	r.must(client.ProduceSync(r.Context(), records...).FirstErr())
	return func(how kgo.TransactionEndTry) { r.must(client.EndTransaction(r.Context(), how)) }
}

func (r *rig) cluster() *cluster { return &cluster{r.client, r.admin, zap.NewNop()} }

// read returns all that is committed to a topic, waiting for any undecided transaction.
func (r *rig) read(name string) (records []*kgo.Record) {
	r.Helper()
	config := r.config
	r.must(config.complete())
	described, _, err := r.cluster().describe(r.Context(), r.topic(name))
	r.must(err)
	partitions := allPartitions(r.topic(name), int32(len(described[r.topic(name)].leaders)))
	r.must(r.cluster().scan(r.Context(), &config, partitions, func(record *kgo.Record) { records = append(records, record) }))
	return records
}

func (r *rig) latest(topic string) map[string]string {
	r.Helper()
	latest := map[string]string{}
	for _, record := range r.read(topic) {
		if latest[string(record.Key)] = string(record.Value); record.Value == nil {
			delete(latest, string(record.Key))
		}
	}
	return latest
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(testPatience); !done(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) awaitLatest(topic string, want map[string]string) {
	r.Helper()
	var got map[string]string
	defer func() {
		if r.Failed() {
			r.Logf("%s has %.300v", topic, fmt.Sprint(got))
		}
	}()
	r.eventually(fmt.Sprintf("%s has %.300v", topic, fmt.Sprint(want)), func() bool {
		got = r.latest(topic)
		return maps.Equal(got, want)
	})
}

// An instance is a Driver that runs until it is stopped or fails.
type instance struct {
	*Driver
	logs *observer.ObservedLogs
	// wait returns Run's result, and stop ends the run first.
	wait, stop func() error
}

func (r *rig) newDriver(declare func(*topology.Builder), changes ...func(*Config)) (*Driver, *observer.ObservedLogs) {
	r.Helper()
	built, err := topology.Build("app", declare)
	r.must(err)
	core, logs := observer.New(zap.InfoLevel)
	config := r.config
	config.StateDir, config.Logger = r.TempDir(), zap.New(core)
	for _, change := range changes {
		change(&config)
	}
	d, err := New(built.Graph(), config)
	r.must(err)
	r.Cleanup(func() {
		if r.Failed() {
			for _, entry := range logs.All() {
				r.Log(entry.Time.Format(time.StampMilli), entry.Message, entry.ContextMap())
			}
		}
	})
	return d, logs
}

func (r *rig) start(declare func(*topology.Builder), changes ...func(*Config)) *instance {
	r.Helper()
	d, logs := r.newDriver(declare, changes...)
	ctx, cancel := context.WithTimeout(context.Background(), 2*testPatience)
	wait := sync.OnceValue(func() error { return d.Run(ctx) })
	go func() { _ = wait() }()
	in := &instance{d, logs, wait, func() error {
		cancel()
		return wait()
	}}
	r.Cleanup(func() {
		if err := in.stop(); err != nil && r.Failed() {
			r.Log("the instance stopped with:", err)
		}
	})
	return in
}

func draining(c *Config) { c.Drain = true }

func inDir(dir string) func(*Config) { return func(c *Config) { c.StateDir = dir } }

func (r *rig) drain(declare func(*topology.Builder), changes ...func(*Config)) *instance {
	r.Helper()
	in := r.start(declare, append(changes, draining)...)
	r.must(in.wait())
	return in
}

func (r *rig) expectRefusal(declare func(*topology.Builder), want string, changes ...func(*Config)) {
	r.Helper()
	if err := r.start(declare, append(changes, draining)...).wait(); err == nil || !strings.Contains(err.Error(), want) {
		r.Fatalf("the service stopped with %v; want an error with %q", err, want)
	}
}

var (
	numbers = topology.NewTopic("numbers", codec.String, codec.Int64)
	echoes  = topology.NewTopic("echoes", codec.String, codec.Int64)
	sums    = topology.NewTopic("sums", codec.String, codec.Int64).Compacted()
)

// summing echoes each number from behind a shuffle, and keeps the sum for each key.
func summing(b *topology.Builder) {
	shuffled := topology.Read(b, numbers).Repartition("by-key")
	shuffled.To(echoes)
	processors.Aggregate(shuffled, "sum", func(sum, n int64) int64 { return sum + n }).To(sums)
}

// A tally sends distinct numbers, and knows what summing must make of them.
type tally struct {
	*rig
	partitions, keys int
	sent             int
	sums             map[string]int64
}

func (r *rig) newTally(partitions, keys int) *tally {
	r.create("numbers", int32(partitions))
	return &tally{rig: r, partitions: partitions, keys: keys, sums: map[string]int64{}}
}

func (t *tally) add(count int) {
	t.Helper()
	var records []*kgo.Record
	for range count {
		t.sent++
		key := fmt.Sprint("key-", t.sent%t.keys)
		t.sums[key] += int64(t.sent)
		records = append(records, t.records("numbers", int32(t.sent%t.partitions), fmt.Sprint(key, "=", t.sent))...)
	}
	t.must(t.client.ProduceSync(t.Context(), records...).FirstErr())
}

func (t *tally) awaitSums() {
	t.Helper()
	want := map[string]string{}
	for key, sum := range t.sums {
		want[key] = strconv.FormatInt(sum, 10)
	}
	t.awaitLatest("sums", want)
}

func (t *tally) expectExactlyOnce() {
	t.Helper()
	t.awaitSums()
	echoed, distinct := t.read("echoes"), map[string]bool{}
	for _, record := range echoed {
		distinct[string(record.Value)] = true
	}
	if len(echoed) != t.sent || len(distinct) != t.sent {
		t.Fatalf("%d echoes of %d distinct numbers; want %d", len(echoed), len(distinct), t.sent)
	}
}

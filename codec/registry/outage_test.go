package registry_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/millrace-go/millrace"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/internal/codectest"
	"github.com/millrace-go/millrace/codec/registry"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene uses the registry in one place. Its inputs are good, corrupt and good, under the keys a, b and c.
type scene struct {
	inputs  map[string][3]string
	declare func(b *topology.Builder, registered codec.Codec[int64])
	want    []string
}

func topicOf(name string, values codec.Codec[int64]) topology.Topic[string, int64] {
	return topology.NewTopic(name, codec.String, values)
}

const header = "\x00\x00\x00\x00\x01"

var (
	plainInput  = [3]string{"1", "corrupt", "3"}
	framedInput = [3]string{header + "1", "\x00\x00\x00\x00\x632", header + "3"} // only the registry can tell that id 99 is corrupt

	scenes = map[string]scene{
		"decode": {map[string][3]string{"in": framedInput}, func(b *topology.Builder, registered codec.Codec[int64]) {
			topology.Read(b, topicOf("in", registered)).To(topicOf("out", codec.Int64))
		}, []string{"a=1", "c=3"}},

		"encode behind a shuffle": {map[string][3]string{"in": plainInput}, func(b *topology.Builder, registered codec.Codec[int64]) {
			topology.Read(b, topicOf("in", codec.Int64)).Repartition("by-key").To(topicOf("out", registered))
		}, []string{"a=" + header + "1", "c=" + header + "3"}},

		"encode a window result": {map[string][3]string{"in": plainInput}, func(b *topology.Builder, registered codec.Codec[int64]) {
			timed := topology.Read(b, topicOf("in", codec.Int64)).EventTime(func(n int64) time.Time { return time.Unix(n, 0) }, 0)
			counts, late := processors.Count(timed, "count", processors.Tumbling(time.Second))
			counts.Map(func(_ string, w processors.Windowed[int64]) int64 { return w.Value }).To(topicOf("out", registered))
			late.To(topicOf("late", codec.Int64))
		}, []string{"a=" + header + "1", "c=" + header + "1"}},

		"global table": {map[string][3]string{"rows": framedInput, "in": {"a", "b", "c"}}, func(b *topology.Builder, registered codec.Codec[int64]) {
			rows := topology.ReadGlobalTable(b, topicOf("rows", registered))
			joined := processors.JoinGlobal(topology.Read(b, topology.NewTopic("in", codec.String, codec.String)), rows, func(key string) string { return key })
			joined.Map(func(_ string, j processors.Joined[string, int64]) int64 { return j.Right }).To(topicOf("out", codec.Int64))
		}, []string{"a=1", "c=3"}},
	}
)

// A stage is a scene on a cluster, with a registry that can be made to fail.
type stage struct {
	*testing.T
	scene
	config   millrace.Config
	client   *kgo.Client
	url      string
	status   atomic.Int32 // of every answer, unless 0
	refusals atomic.Int32
}

func onFakeKafka(t *testing.T, s scene) *stage {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(fake.Close)
	return newStage(t, s, fake.ListenAddrs(), "")
}

func newStage(t *testing.T, scene scene, brokers []string, namespace string) *stage {
	s := &stage{T: t, scene: scene, config: millrace.Config{
		Brokers: brokers, Namespace: namespace, Partitions: 2, Drain: true, StateDir: t.TempDir(),
		Logger: zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)),
	}}
	fake, _ := codectest.Registry(t)
	fake.SeedSchema("numbers-value", 1, 1, sr.Schema{Schema: numberSchema, Type: sr.TypeJSON})
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		status := s.status.Load()
		if status != 0 {
			s.refusals.Add(1)
			w.WriteHeader(int(status))
		}
		return status != 0
	})
	s.url, s.client = fake.URL(), s.newClient()
	for topic, values := range scene.inputs {
		_, err := kadm.NewClient(s.client).CreateTopic(t.Context(), 1, 1, nil, namespace+topic)
		must(t, err)
		for i, value := range values {
			must(t, s.client.ProduceSync(t.Context(), &kgo.Record{Topic: namespace + topic, Key: []byte{"abc"[i]}, Value: []byte(value)}).FirstErr())
		}
	}
	return s
}

func (s *stage) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.config.Brokers...), kgo.MetadataMinAge(20*time.Millisecond), kgo.UnknownTopicRetries(100))...)
	must(s.T, err)
	s.Cleanup(client.Close)
	return client
}

// start runs a new instance, with nothing cached, until it has drained.
func (s *stage) start() (wait func() error, stop func()) {
	built, err := topology.Build("app", func(b *topology.Builder) { s.declare(b, numberCodec(registry.New(s.url))) })
	must(s.T, err)
	ctx, stop := context.WithTimeout(s.Context(), 90*time.Second)
	wait = sync.OnceValue(func() error { return millrace.Run(ctx, built, s.config) })
	go func() { _ = wait() }()
	s.Cleanup(func() { _ = wait() })
	return wait, stop
}

// read returns a topic's committed records as sorted "key=value", up to a mark that it adds to each partition.
func (s *stage) read(topic string) (records []string) {
	topic = s.config.Namespace + topic
	client := s.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(100*time.Millisecond))
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(s.T, err)
	open := len(ends[topic])
	for partition := range open {
		must(s.T, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Key: []byte("end")}).FirstErr())
	}
	for open > 0 {
		fetches := client.PollFetches(ctx)
		must(s.T, fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Key) == "end" {
				open--
			} else {
				records = append(records, fmt.Sprintf("%s=%s", r.Key, r.Value))
			}
		}
	}
	slices.Sort(records)
	return records
}

func (s *stage) expectTwoResultsAndOneDeadLetter() {
	s.Helper()
	if got := s.read("out"); !slices.Equal(got, s.want) {
		s.Errorf("the results are %q; want %q", got, s.want)
	}
	if got, want := s.read("app.dlq"), []string{"b=" + s.inputs["in"][1]}; !slices.Equal(got, want) {
		s.Errorf("the dead letters are %q; want %q", got, want)
	}
}

// sitOutAnOutage also replaces the instance in the middle of it.
func (s *stage) sitOutAnOutage() {
	s.status.Store(http.StatusServiceUnavailable)
	wait, stop := s.start()
	eventually(s.T, "the registry is tried again", func() bool { return s.refusals.Load() >= 2 })
	stop()
	must(s.T, wait())
	s.refusals.Store(0)
	wait, _ = s.start()
	eventually(s.T, "the next instance tries the registry", func() bool { return s.refusals.Load() >= 2 })
	s.status.Store(0)
	must(s.T, wait())
	s.expectTwoResultsAndOneDeadLetter()
}

func TestAnOutageMakesNoDeadLetters(t *testing.T) {
	t.Parallel()
	for name, scene := range scenes {
		t.Run(name+"/embedded", func(t *testing.T) { onFakeKafka(t, scene).sitOutAnOutage() })
		t.Run(name+"/kafka", func(t *testing.T) {
			t.Parallel()
			newStage(t, scene, testenv.Kafka(t), testenv.Namespace(t)).sitOutAnOutage()
		})
	}
}

func TestRefusedCredentialsStopTheServiceAndLoseNothing(t *testing.T) {
	t.Parallel()
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			s := onFakeKafka(t, scene)
			s.status.Store(http.StatusUnauthorized)
			wait, _ := s.start()
			if err := wait(); err == nil || !strings.Contains(err.Error(), "check the credentials") {
				t.Fatalf("the service stopped with %v", err)
			}
			s.status.Store(0)
			wait, _ = s.start()
			must(t, wait())
			s.expectTwoResultsAndOneDeadLetter()
		})
	}
}

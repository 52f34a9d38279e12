package main

import (
	"context"
	"database/sql"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

// patience is how long a test waits for something that must happen.
const patience = 3 * time.Minute

// A site is a namespace on real Kafka and a database on real MySQL.
type site struct {
	*testing.T
	namespace, binary, dsn string
	brokers                []string
	db                     *sql.DB
	client                 *kgo.Client
	admin                  *kadm.Client

	reader *kgo.Client
	next   map[topicPartition]int64
	seen   outputs
	placed map[string]int32 // the partition of each key of orderjoin.joined
}

type topicPartition struct {
	topic     string
	partition int32
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, brokers: testenv.Kafka(t), next: map[topicPartition]int64{}, placed: map[string]int32{}}
	s.dsn, s.db = testenv.MySQL(t)
	s.namespace, s.binary = testenv.Namespace(t), testenv.Build(t, ".")
	s.client = s.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s.admin = kadm.NewClient(s.client)
	s.reader = s.connect(kgo.ConsumeTopics(s.outputTopics()...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMaxAge(time.Second))
	return s
}

func (s *site) outputTopics() []string {
	return []string{s.namespace + joinedName, s.namespace + lateName, s.namespace + revenueName, s.namespace + deadName}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

func (s *site) exec(statement string) {
	s.Helper()
	_, err := s.db.ExecContext(s.Context(), statement)
	s.must(err)
}

// createTables runs the schema that is shipped.
func (s *site) createTables() {
	for statement := range strings.SplitSeq(strings.TrimSuffix(string(read(s.T, "schema.sql")), ";\n"), ";") {
		s.exec(statement)
	}
}

func (s *site) createInput(name string, partitions int) {
	_, err := s.admin.CreateTopic(s.Context(), int32(partitions), -1, nil, s.namespace+name)
	s.must(err)
}

func (s *site) send(input string, values ...string) {
	s.Helper()
	for _, value := range values {
		s.must(s.client.ProduceSync(s.Context(), &kgo.Record{Topic: s.namespace + input, Value: []byte(value)}).FirstErr())
	}
}

func (s *site) start(stateDir string, flags ...string) *testenv.Process {
	return testenv.Start(s.T, s.binary, append([]string{
		"run", "--brokers", strings.Join(s.brokers, ","), "--namespace", s.namespace, "--mysql", s.dsn, "--paid-status", "1",
		"--state-dir", stateDir, "--session-timeout", "6s", "--partitions", "4",
	}, flags...)...)
}

func (s *site) succeeds(p *testenv.Process) {
	s.Helper()
	if code := p.Wait(patience); code != 0 {
		s.Fatalf("exit code %d", code)
	}
}

func (s *site) terminate(p *testenv.Process) {
	s.Helper()
	p.Signal(syscall.SIGTERM)
	s.succeeds(p)
}

// await reads the outputs until done says so.
func (s *site) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) {
			s.Fatalf("still waiting for %s, with %d joined records", what, len(s.seen.on(joinedName)))
		}
		ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
		for r := range s.reader.PollFetches(ctx).RecordsAll() {
			if s.next[topicPartition{r.Topic, r.Partition}] = r.Offset + 1; !r.Attrs.IsControl() {
				s.note(r)
			}
		}
		cancel()
	}
}

func (s *site) note(r *kgo.Record) {
	m := record{Topic: strings.TrimPrefix(r.Topic, s.namespace), Key: string(r.Key), Value: r.Value, Headers: map[string]string{}}
	for _, h := range r.Headers {
		m.Headers[h.Key] = string(h.Value)
	}
	if s.seen = append(s.seen, m); m.Topic == joinedName {
		if p, known := s.placed[m.Key]; known && p != r.Partition {
			s.Fatalf("the key %s is on partitions %d and %d", m.Key, p, r.Partition)
		}
		s.placed[m.Key] = r.Partition
	}
}

func (s *site) awaitJoined(count int) {
	s.Helper()
	s.await("joined records", func() bool { return len(s.seen.on(joinedName)) >= count })
}

func (s *site) awaitLog(p *testenv.Process, text string) {
	s.Helper()
	s.await("a log line with "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// outputs reads to the end of what has been written.
func (s *site) outputs() outputs {
	s.Helper()
	s.await("the end of the outputs", func() bool {
		stable, err := s.admin.ListCommittedOffsets(s.Context(), s.outputTopics()...)
		s.must(err)
		ends, err := s.admin.ListEndOffsets(s.Context(), s.outputTopics()...)
		s.must(err)
		reached := ends.Error() == nil && stable.Error() == nil
		ends.Each(func(end kadm.ListedOffset) {
			reached = reached && stable[end.Topic][end.Partition].Offset == end.Offset && s.next[topicPartition{end.Topic, end.Partition}] >= end.Offset
		})
		return reached
	})
	return s.seen
}

func (s *site) group() kadm.DescribedGroup {
	groups, err := s.admin.DescribeGroups(s.Context(), s.namespace+"orderjoin")
	// A new broker has no coordinator until it has made its offsets topic.
	for tries := 0; err != nil && tries < 100; tries++ {
		time.Sleep(200 * time.Millisecond)
		groups, err = s.admin.DescribeGroups(s.Context(), s.namespace+"orderjoin")
	}
	s.must(err)
	return groups[s.namespace+"orderjoin"]
}

// Package servicetest drives a service with one input through its command line, and returns
// its outputs as a reader sees them.
package servicetest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

// A Command is the Run method of a service.
type Command func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int

// A Record is one output record.
type Record struct {
	Topic, Key string
	Value      json.RawMessage
	Headers    map[string]string
}

// A Result is what one command did.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Execute runs a command line to its end.
func (c Command) Execute(t testing.TB, args ...string) Result {
	var stdout, stderr bytes.Buffer
	code := c(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	return Result{code, stdout.String(), stderr.String()}
}

// Succeed is Execute for a command that must exit 0. It returns standard output.
func (c Command) Succeed(t testing.TB, args ...string) string {
	t.Helper()
	r := c.Execute(t, args...)
	if r.Code != 0 {
		t.Fatalf("exit code %d: %s", r.Code, r.Stderr)
	}
	return r.Stdout
}

// Local runs the local command on a file with the given content.
func (c Command) Local(t testing.TB, input, content string, flags ...string) (records []Record) {
	t.Helper()
	path := filepath.Join(t.TempDir(), input)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	for line := range strings.Lines(c.Succeed(t, append([]string{"local", input + "=" + path}, flags...)...)) {
		var r Record
		must(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// Values decodes the values on one topic.
func Values[V any](t testing.TB, records []Record, topic string) (values []V) {
	t.Helper()
	for _, r := range records {
		if r.Topic == topic {
			var value V
			must(t, json.Unmarshal(r.Value, &value))
			values = append(values, value)
		}
	}
	return values
}

// A Site is a service's own namespace on real Kafka, with an input of one partition.
type Site struct {
	Namespace string

	t       testing.TB
	input   string
	brokers []string
	client  *kgo.Client
}

// NewSite skips the test if there is no Kafka.
func NewSite(t testing.TB, input string) *Site {
	t.Helper()
	s := &Site{t: t, brokers: testenv.Kafka(t), Namespace: testenv.Namespace(t)}
	s.input, s.client = s.Namespace+input, s.connect()
	_, err := kadm.NewClient(s.client).CreateTopic(t.Context(), 1, -1, nil, s.input)
	must(t, err)
	return s
}

func (s *Site) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// Send writes a record for each line.
func (s *Site) Send(lines string) {
	s.t.Helper()
	var records []*kgo.Record
	for line := range strings.Lines(lines) {
		records = append(records, &kgo.Record{Topic: s.input, Value: []byte(strings.TrimSuffix(line, "\n"))})
	}
	must(s.t, s.client.ProduceSync(s.t.Context(), records...).FirstErr())
}

// Drain returns the arguments of a drain that starts with an empty disk.
func (s *Site) Drain(flags ...string) []string {
	return append([]string{
		"run", "--drain", "--brokers", strings.Join(s.brokers, ","), "--namespace", s.Namespace,
		"--state-dir", s.t.TempDir(), "--partitions", "3",
	}, flags...)
}

// Read returns all that has been committed to some topics, which nothing may be writing.
func (s *Site) Read(topics ...string) (records []Record) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i] = s.Namespace + topics[i]
	}
	ends, err := kadm.NewClient(s.client).ListEndOffsets(ctx, topics...)
	must(s.t, err)
	must(s.t, ends.Error())
	unread := 0
	ends.Each(func(end kadm.ListedOffset) { unread += int(min(end.Offset, 1)) })
	reader := s.connect(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	for unread > 0 {
		fetches := reader.PollFetches(ctx)
		must(s.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset+1 == ends[r.Topic][r.Partition].Offset {
				unread--
			}
			if !r.Attrs.IsControl() {
				records = append(records, Record{Topic: strings.TrimPrefix(r.Topic, s.Namespace), Key: string(r.Key), Value: r.Value})
			}
		}
	}
	return records
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

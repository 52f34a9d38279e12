package deploy

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

// patience is how long a test waits for something that must happen.
const patience = 3 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// output runs a program that must succeed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	p := testenv.StartCommand(t, cmd)
	if code := p.Wait(patience); code != 0 {
		t.Fatalf("%s: exit code %d", cmd, code)
	}
	return p.Stdout()
}

// java runs a class, or a source file, with Kafka's jars. Its settings favour a quick start.
func java(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	jars := os.Getenv("MILLRACE_TEST_KAFKA_JARS")
	if jars == "" {
		t.Skip("needs Java and Kafka's jars: run `make test`, or set MILLRACE_TEST_KAFKA_JARS to their directory")
	}
	return exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-Djava.net.preferIPv4Stack=true", "-cp", filepath.Join(jars, "*"),
	}, args...)...)
}

func connect(t testing.TB, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// awaitRecords shows see each committed record of a topic until it has had enough.
func awaitRecords(t testing.TB, brokers []string, topic string, see func(*kgo.Record) (enough bool)) {
	t.Helper()
	reader := connect(t, brokers, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMaxAge(time.Second))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for ctx.Err() == nil {
		for r := range reader.PollFetches(ctx).RecordsAll() {
			if see(r) {
				return
			}
		}
	}
	t.Fatalf("%s never had the records that were expected", topic)
}

func awaitValue(t testing.TB, brokers []string, topic, part string) {
	t.Helper()
	awaitRecords(t, brokers, topic, func(r *kgo.Record) bool { return strings.Contains(string(r.Value), part) })
}

package mysql_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

const processPatience = 3 * time.Minute

func TestSinkIsExactlyOnceThroughKillsAndAFrozenInstance(t *testing.T) {
	t.Parallel()
	brokers, namespace, binary := testenv.Kafka(t), testenv.Namespace(t), testenv.Build(t, "./testdata/sinker")
	dsn, server := testenv.MySQL(t)
	exec(t, server, "CREATE TABLE visits ("+visitColumns+")")
	client := must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(namespace+"sinker.dlq"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(time.Second)))
	defer client.Close()
	must(kadm.NewClient(client).CreateTopic(t.Context(), 2, -1, nil, namespace+"visits"))

	command := func(name, dir string, flags ...string) *testenv.Process {
		return testenv.Start(t, binary, append([]string{
			name, "--brokers", strings.Join(brokers, ","), "--namespace", namespace, "--dsn", dsn, "--state-dir", dir,
		}, flags...)...)
	}
	start := func(dir string, flags ...string) *testenv.Process {
		return command("run", dir, append(flags, "--session-timeout", "6s", "--partitions", "2")...)
	}
	succeeds := func(p *testenv.Process) {
		t.Helper()
		if code := p.Wait(processPatience); code != 0 {
			t.Fatalf("exit code %d", code)
		}
	}
	const perRound, badEvery = 5000, 500
	sent := 0
	send := func() {
		var records []*kgo.Record
		for range perRound {
			page := map[bool]string{true: badPage}[sent%badEvery == 0]
			records = append(records, &kgo.Record{Topic: namespace + "visits", Key: fmt.Append(nil, sent), Value: fmt.Appendf(nil, `{"n":%d,"page":%q}`, sent, page)})
			sent++
		}
		must(0, client.ProduceSync(t.Context(), records...).FirstErr())
	}
	count := func(expression string) (n int) {
		must(fmt.Sscan(selected(t, server, "SELECT "+expression), &n))
		return n
	}
	good := func() int { return sent - sent/badEvery }

	// Each kill closely follows a commit in MySQL, and so tends to come before Kafka's.
	dir := t.TempDir()
	for range 3 {
		p, before := start(dir), count("COUNT(*) FROM visits")
		send()
		testenv.Await(t, "more rows", func() bool { return count("COUNT(*) FROM visits") > before })
		p.Signal(syscall.SIGKILL)
		p.Wait(processPatience)
	}

	// This one freezes in a MySQL transaction, with its position locked.
	frozen, lock := start(dir), must(server.Conn(t.Context()))
	defer lock.Close()
	testenv.Await(t, "the rows so far", func() bool { return count("COUNT(*) FROM visits") >= good() })
	must(lock.ExecContext(t.Context(), "LOCK TABLES visits READ"))
	send()
	testenv.Await(t, "a blocked insert", func() bool {
		return count("COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT INTO `visits`%'") > 0
	})
	frozen.Signal(syscall.SIGSTOP)
	must(lock.ExecContext(t.Context(), "UNLOCK TABLES"))
	successor := start(t.TempDir())
	send()
	testenv.Await(t, "the successor's rows", func() bool { return count("COUNT(*) FROM visits") >= good() })
	frozen.Signal(syscall.SIGCONT)
	send()
	testenv.Await(t, "the last rows", func() bool { return count("COUNT(*) FROM visits") >= good() })
	for _, p := range []*testenv.Process{successor, frozen} {
		p.Signal(syscall.SIGTERM)
		succeeds(p)
	}
	succeeds(start(dir, "--drain"))
	if rows, distinct := count("COUNT(*) FROM visits"), count("COUNT(DISTINCT n) FROM visits"); rows != good() || distinct != rows {
		t.Errorf("%d rows, of which %d differ; want %d", rows, distinct, good())
	}

	// A record behind the dead letters of each partition shows that all have been read.
	ends := must(kadm.NewClient(client).ListEndOffsets(t.Context(), namespace+"sinker.dlq"))[namespace+"sinker.dlq"]
	marker := must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	defer marker.Close()
	for partition := range ends {
		must(0, marker.ProduceSync(t.Context(), &kgo.Record{Topic: namespace + "sinker.dlq", Partition: partition}).FirstErr())
	}
	letters := map[string]int{}
	testenv.Await(t, "the dead letters", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { letters[string(r.Key)]++ })
		return letters[""] == len(ends)
	})
	for n := 0; n < sent; n += badEvery {
		if got := letters[fmt.Sprint(n)]; got != 1 || len(letters) != 1+sent/badEvery {
			t.Fatalf("row %d has %d dead letters, of %d rows that have any", n, got, len(letters)-1)
		}
	}

	succeeds(command("reset", dir, "--yes"))
	succeeds(start(dir, "--drain"))
	if rows := count("COUNT(*) FROM visits"); rows != 2*good() {
		t.Errorf("after a reset there are %d rows; want %d", rows, 2*good())
	}
}

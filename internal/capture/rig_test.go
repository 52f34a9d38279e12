package capture_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

const patience = 2 * time.Minute

// A site is a namespace on real Kafka and a database on real MySQL.
type site struct {
	*testing.T
	namespace, binary, dsn string
	brokers                []string
	db                     *sql.DB
}

func newSite(t *testing.T, server func(testing.TB) (string, *sql.DB), statements ...string) *site {
	t.Parallel()
	s := &site{T: t, brokers: testenv.Kafka(t), namespace: testenv.Namespace(t)}
	s.dsn, s.db = server(t)
	s.binary = testenv.Build(t, "../../cmd/millrace")
	s.exec(statements...)
	return s
}

func (s *site) exec(statements ...string) {
	s.Helper()
	testenv.Exec(s.T, s.db, statements...)
}

func (s *site) start(args ...string) *testenv.Process {
	return testenv.Start(s.T, s.binary, append([]string{"capture", "--brokers", strings.Join(s.brokers, ","), "--namespace", s.namespace, "--mysql", s.dsn}, args...)...)
}

func (s *site) awaitLog(p *testenv.Process, text string) *testenv.Process {
	s.Helper()
	testenv.Await(s.T, "the log line "+text, func() bool {
		select {
		case <-p.Exited():
			s.Fatalf("the capture exited before the log line %s", text)
		default:
		}
		return strings.Contains(p.Stderr(), text)
	})
	return p
}

func (s *site) exits(p *testenv.Process, code int, text string) {
	s.Helper()
	if got := p.Wait(patience); got != code || !strings.Contains(p.Stderr(), text) {
		s.Fatalf("exit code %d; want %d, with %q", got, code, text)
	}
}

func (s *site) stop(p *testenv.Process) {
	s.Helper()
	p.Signal(syscall.SIGTERM)
	s.exits(p, 0, "")
}

func (s *site) catchUp(args ...string) {
	s.Helper()
	s.stop(s.awaitLog(s.start(args...), "caught up"))
}

// read returns what is committed now.
func (s *site) read(topic string) (records []*kgo.Record) {
	s.Helper()
	topic = s.namespace + topic
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		s.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	unread := map[int32]bool{}
	ends.Each(func(end kadm.ListedOffset) { unread[end.Partition] = end.Offset > 0 })
	for err == nil && slices.Contains(slices.Collect(maps.Values(unread)), true) {
		fetches := client.PollFetches(ctx)
		err = fetches.Err()
		for r := range fetches.RecordsAll() {
			if unread[r.Partition] = r.Offset+1 < ends[topic][r.Partition].Offset; !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	if err != nil {
		s.Fatal(err)
	}
	return records
}

type event struct {
	Op            string
	Before, After json.RawMessage
}

// history has a line for each event of a topic.
func (s *site) history(topic string) (lines []string) {
	for _, r := range s.read(topic) {
		var e event
		if json.Unmarshal(r.Value, &e) == nil {
			lines = append(lines, fmt.Sprintf("%s %s %s", e.Op, e.Before, e.After))
		}
	}
	return lines
}

// wantHistory checks the events of the table t.
func (s *site) wantHistory(want ...string) {
	s.Helper()
	if got := s.history("t"); !slices.Equal(got, want) {
		s.Fatalf("the events are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// wantCopy replays a table's topic, and compares it with a fresh SELECT of its two integer
// columns. It refuses a change to a row that is not there, so a gap or a repeat shows.
func (s *site) wantCopy(table string) {
	s.Helper()
	partitions := map[int32]map[string]int{}
	for _, r := range s.read(table) {
		var e event
		if r.Value == nil {
			continue
		} else if err := json.Unmarshal(r.Value, &e); err != nil {
			s.Fatal(err)
		}
		if partitions[r.Partition] == nil || e.Op == "t" {
			partitions[r.Partition] = map[string]int{}
		}
		rows := partitions[r.Partition]
		if rows[string(e.Before)]--; !bytes.Equal(e.Before, []byte("null")) && rows[string(e.Before)] < 0 {
			s.Fatalf("offset %d changes a row that is not there: %s", r.Offset, r.Value)
		}
		rows[string(e.After)]++
	}
	var got []string
	for _, rows := range partitions {
		delete(rows, "null")
		for row, copies := range rows {
			got = append(got, slices.Repeat([]string{row}, copies)...)
		}
	}
	want := testenv.Select(s.T, s.db, `SELECT CONCAT('{"id":', id, ',"n":', n, '}') FROM `+table)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		s.Fatalf("the topic leaves %d rows, from %q; want %d, from %q", len(got), got[:min(len(got), 9)], len(want), want[:min(len(want), 9)])
	}
}

// thousands selects n from 0 up to that many thousand.
func thousands(count int) string {
	return fmt.Sprintf(`(WITH RECURSIVE k (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM k WHERE n < 999)
		SELECT a.n * 1000 + b.n AS n FROM k a, k b WHERE a.n < %d) numbers`, count)
}

// Package formattest holds every version to the stored formats of earlier ones.
//
// A fixture is all that a service had stored when it was stopped in the middle of its work: its
// topics, with open windows and unread repartitioned rows, and its disk. Fixtures are never
// changed or removed. MILLRACE_WRITE_FIXTURE=NAME adds one, which a new format version must do.
package formattest

import (
	"archive/zip"
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

// A Case is a service with input for a new fixture. A stored fixture has its own input.
type Case struct {
	Name    string
	Declare func(*topology.Builder)
	// Inputs are the lines of each input topic. Tables are sent whole, before the others.
	Inputs, Tables map[string][]string
	// Running are the outputs of which only each key's last value is certain, less the Volatile
	// part of it, which may be all.
	Running  []string
	Volatile *regexp.Regexp
}

const fixtures = "testdata/formats"

// Check resumes the service from each fixture, with and without its disk. The results must be
// those of one uninterrupted run.
func Check(t *testing.T, c Case) {
	if name := os.Getenv("MILLRACE_WRITE_FIXTURE"); name != "" {
		c.record(t, filepath.Join(fixtures, name+".zip"))
	}
	paths, _ := filepath.Glob(fixtures + "/*.zip")
	if len(paths) == 0 {
		t.Fatalf("there is no fixture in %s", fixtures)
	}
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		must(t, err)
		t.Cleanup(func() { must(t, archive.Close()) })
		stored := readFixture(t, archive)

		whole := c.newSite(t)
		whole.send(stored.Sent)
		whole.send(stored.Unsent)
		whole.drain()
		want := whole.results()
		for name, withDisk := range map[string]bool{"from the disk": true, "from the changelogs": false} {
			t.Run(filepath.Base(path)+" "+name, func(t *testing.T) {
				s := c.newSite(t)
				if tables, _ := fs.Sub(archive, "tables"); withDisk && stored.HasDisk {
					must(t, os.CopyFS(s.tables(), tables))
				}
				s.restore(stored)
				s.send(stored.Unsent)
				s.drain()
				if got := s.results(); len(want) == 0 || !slices.Equal(got, want) {
					t.Errorf("%d results; want %d. Unwanted:\n%s\nMissing:\n%s", len(got), len(want), without(got, want), without(want, got))
				}
			})
		}
	}
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is the service on a broker of its own.
type site struct {
	Case
	t        *testing.T
	broker   *embedded.Broker
	plan     *graph.Plan
	stateDir string
}

func (c Case) newSite(t *testing.T) *site {
	broker, err := embedded.Start()
	must(t, err)
	t.Cleanup(broker.Close)
	s := &site{Case: c, t: t, broker: broker, stateDir: t.TempDir()}
	s.plan = s.newDriver(false).Plan()
	for _, input := range s.plan.InputNames() {
		must(t, broker.CreateInput(input, 1))
	}
	return s
}

func (s *site) tables() string { return filepath.Join(driver.StateDir(s.stateDir, s.Name), "tables") }

func (s *site) newDriver(drain bool) *driver.Driver {
	built, err := topology.Build(s.Name, s.Declare)
	must(s.t, err)
	d, err := driver.New(built.Graph(), driver.Config{
		Brokers: s.broker.ListenAddrs(), KafkaOptions: s.broker.Options(), StateDir: s.stateDir, Partitions: 2, IdleTimeout: time.Hour, Drain: drain,
	})
	must(s.t, err)
	return d
}

func (s *site) drain() {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	must(s.t, s.newDriver(true).Run(ctx))
	must(s.t, ctx.Err())
}

func (s *site) send(inputs map[string][]string) {
	for topic, lines := range inputs {
		for _, line := range lines {
			s.broker.Produce(topic, 0, nil, []byte(line))
		}
	}
	must(s.t, s.broker.Flush(s.t.Context()))
}

func (s *site) read(keep func(graph.PlannedTopic) bool) (records []*kgo.Record) {
	var topics []string
	for _, topic := range s.plan.Topics {
		if keep(topic) {
			topics = append(topics, topic.Name)
		}
	}
	finished := make(chan struct{})
	close(finished)
	must(s.t, s.broker.Follow(topics, finished, func(batch []*kgo.Record) error {
		records = append(records, batch...)
		return nil
	}))
	return records
}

func (s *site) results() (lines []string) {
	last := map[string]string{}
	for _, r := range s.read(func(t graph.PlannedTopic) bool { return t.Role != graph.RoleInput && !t.Role.Internal() }) {
		switch id := r.Topic + " " + string(r.Key) + " "; {
		case r.Value == nil: // fills a marker's offset
		case !slices.Contains(s.Running, r.Topic):
			lines = append(lines, id+string(r.Value))
		case s.Volatile != nil:
			if last[id] = id + s.Volatile.ReplaceAllString(string(r.Value), ""); last[id] == id {
				delete(last, id)
			}
		default:
			last[id] = id + string(r.Value)
		}
	}
	return slices.Sorted(slices.Values(slices.AppendSeq(lines, maps.Values(last))))
}

// record runs a third of the input through, and another third as far as the repartition topics.
func (c Case) record(t *testing.T, path string) {
	s, parts := c.newSite(t), [3]map[string][]string{maps.Clone(c.Tables), {}, {}}
	if parts[0] == nil {
		parts[0] = map[string][]string{}
	}
	for topic, lines := range c.Inputs {
		for i := range parts {
			parts[i][topic] = lines[len(lines)*i/3 : len(lines)*(i+1)/3]
		}
	}
	s.send(parts[0])
	d := s.newDriver(false)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- d.Run(ctx) }()
	settle := func() {
		for commits := int64(-1); d.Status().Commits != commits || d.Status().Total()[flow.Read] == 0; time.Sleep(2 * time.Second) {
			commits = d.Status().Commits
		}
	}
	settle()
	for _, topic := range s.plan.Topics {
		if topic.Role == graph.RoleRepartition {
			s.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic.Name, Err: kerr.KafkaStorageError, Count: -1,
				When: func(kmsg.Request) bool { return ctx.Err() == nil }})
		}
	}
	settle() // so that no fetch from before the fault is in flight
	s.send(parts[1])
	settle()
	stop()
	must(t, <-stopped)
	for topic, lines := range parts[1] {
		parts[0][topic] = slices.Concat(parts[0][topic], lines)
	}
	s.writeFixture(path, parts[0], parts[2])
}

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

// A workload is a service's traffic, and what must come of it.
type workload struct {
	flags []string
	// records are in the order to send them, and name their topics without the namespace.
	records []*kgo.Record
	// mysql and redis are nil for a service that uses none.
	mysql, redis *proxy
	writesMySQL  bool
	check        func(*service)
}

const (
	inputPartitions = 3
	// The brokers abort a transaction after 5s, so a frozen instance can wake with its own still open.
	sessionTimeout = 2 * time.Second
)

// A service is the instances of one program.
type service struct {
	*run
	workload
	name, binary string
	instances    []*instance
	// faultsLeft paces the traffic.
	faultsLeft, wanted atomic.Int32
}

// An instance is a place where a process can run. A fault holds its lock while it strikes.
type instance struct {
	sync.Mutex
	*process // nil while the service is scaled down
	service  *service
	name     string
	dir      string
	flags    []string
	kafka    *proxy
}

func (r *run) newService(name string, w workload) *service {
	s := &service{run: r, workload: w, name: name, binary: testenv.Build(r.t, "../../services/"+name)}
	for i, flags := range [][]string{{"--memory=32MB", "--standbys=1"}, {"--memory=32MB"}, {"--standbys=1"}} {
		s.instances = append(s.instances, &instance{service: s, name: fmt.Sprint(name, "-", i), dir: r.t.TempDir(), flags: flags, kafka: newProxy(r.t, speakKafka())})
	}
	var inputs []string
	for _, record := range w.records {
		if record.Topic = r.namespace + record.Topic; !slices.Contains(inputs, record.Topic) {
			inputs = append(inputs, record.Topic)
		}
	}
	created, err := r.admin.CreateTopics(r.ctx, inputPartitions, -1, nil, inputs...)
	must(r.t, err)
	must(r.t, created.Error())
	return s
}

func (s *service) group() string { return s.namespace + s.name }

func (in *instance) start(flags ...string) {
	in.execute(in.command("run", append(flags, "--http=off")...))
}

func (in *instance) execute(command []string) {
	in.process = startProcess(in.service.t, filepath.Join(in.service.t.ArtifactDir(), in.name+".log"), command...)
}

func (in *instance) command(name string, flags ...string) []string {
	s := in.service
	var seeds []string
	for _, address := range s.seeds {
		seeds = append(seeds, in.kafka.addressOf(address))
	}
	// Without idleness, which records are late follows from the input alone.
	return slices.Concat([]string{
		s.binary, name, "--brokers", strings.Join(seeds, ","), "--namespace", s.namespace, "--state-dir", in.dir,
		"--partitions=3", "--idle-timeout=24h", "--session-timeout", sessionTimeout.String(),
	}, s.flags, in.flags, flags)
}

func (in *instance) path(name string) string { return filepath.Join(in.dir, in.service.group(), name) }

func (in *instance) hasSavedState() bool {
	tables, _ := filepath.Glob(in.path("tables/*.sst")) // the pattern is valid
	return len(tables) > 0
}

// isMember errs on the side of yes.
func (in *instance) isMember() bool {
	var identity struct{ Member string }
	data, err := os.ReadFile(in.path("instance.json"))
	if err != nil || json.Unmarshal(data, &identity) != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(in.service.ctx, time.Second)
	defer cancel()
	groups, err := in.service.admin.DescribeGroups(ctx, in.service.group())
	for _, member := range groups[in.service.group()].Members {
		if member.MemberID == identity.Member {
			return true
		}
	}
	return err != nil || groups.Error() != nil
}

// supervise restarts an instance that stopped by itself. The only good reason for that is a server
// that was away at its start, which it cannot tell from a wrong address.
func (in *instance) supervise() {
	if in.process == nil || in.running() {
		return
	}
	if err := in.wait(); err == nil || !strings.Contains(err.Error(), "is not available") && !strings.Contains(err.Error(), "cannot reach") {
		in.service.abort("%s stopped by itself: %v", in.name, err)
		return
	}
	in.start()
}

func (s *service) supervise() {
	for _, in := range s.instances {
		if in.TryLock() {
			in.supervise()
			in.Unlock()
		}
	}
}

// feed sends a backlog that is large enough for state to reach the disk, and then spreads the rest
// over the faults.
func (s *service) feed() {
	const interval, perFault = 400 * time.Millisecond, 10
	for left, count := s.records, len(s.records)/2; len(left) > 0 && pause(s.ctx, interval); {
		s.send(left[:count])
		left = left[count:]
		if count = len(left); s.faultsLeft.Load() > 0 {
			count = (count + 1) / (int(s.faultsLeft.Load())*perFault + 50)
		}
		s.supervise()
	}
}

func (s *service) send(records []*kgo.Record) {
	if err := s.client.ProduceSync(s.ctx, records...).FirstErr(); err != nil {
		s.abort("sending to %s: %v", s.name, err)
	}
}

// catchUp waits for the instances that bore the faults, or a fresh drain could hide one that is stuck.
func (s *service) catchUp() bool {
	committed, err := s.admin.FetchOffsets(s.ctx, s.group())
	ends, endsErr := s.admin.ListEndOffsets(s.ctx, committed.Partitions().Topics()...)
	if err != nil || endsErr != nil || len(committed) == 0 {
		s.abort("listing the offsets of %s: %v, %v", s.name, err, endsErr)
	}
	return s.await(s.name+" to catch up", func(ctx context.Context) error {
		s.supervise()
		committed, err := s.admin.FetchOffsets(ctx, s.group())
		for topic, partitions := range ends {
			for partition, end := range partitions {
				if at := committed[topic][partition].At; at < end.Offset {
					return fmt.Errorf("%s:%d is at %d of %d", topic, partition, at, end.Offset)
				}
			}
		}
		return err
	})
}

// committed returns all of a topic's committed records.
func (s *service) committed(topic string) (records []*kgo.Record) {
	topic = s.namespace + topic
	ends, err := s.admin.ListEndOffsets(s.ctx, topic)
	must(s.t, err)
	must(s.t, ends.Error())
	left := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			left[partition] = end.Offset
		}
	}
	reader := s.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer reader.Close()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	for len(left) > 0 {
		for record := range reader.PollFetches(ctx).RecordsAll() {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= left[record.Partition] {
				delete(left, record.Partition)
			}
		}
		if ctx.Err() != nil {
			s.t.Fatalf("%s was not read up to %v", topic, left)
		}
	}
	return records
}

func parse[T any](s *service, record *kgo.Record) (value T) {
	if err := json.Unmarshal(record.Value, &value); err != nil {
		s.t.Fatalf("%s has %q: %v", record.Topic, record.Value, err)
	}
	return value
}

// expect compares amounts by key, where an absent key has none.
func expect[K comparable](s *service, what string, got, want map[K]int64) {
	s.t.Helper()
	var lost, extra int
	var example string
	compare := func(key K) {
		switch {
		case got[key] < want[key]:
			lost++
		case got[key] > want[key]:
			extra++
		default:
			return
		}
		example = fmt.Sprintf("%.300s has %d; want %d", fmt.Sprintf("%+v", key), got[key], want[key])
	}
	for key := range want {
		compare(key)
	}
	for key := range got {
		if _, compared := want[key]; !compared {
			compare(key)
		}
	}
	if lost+extra > 0 || len(want) == 0 {
		s.t.Errorf("%s: of %d results, %d are too low and %d too high. %s", what, len(want), lost, extra, example)
	} else {
		s.t.Logf("%s: all %d results are right", what, len(want))
	}
}

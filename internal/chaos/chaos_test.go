package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

var (
	seed       = flag.Uint64("seed", 1, "fixes the traffic and the list of faults")
	faultCount = flag.Int("faults", 0, "how many faults to inject (default: each kind once for each service)")
	services   = flag.String("services", "orderjoin,wordcount,ctireport,aisfilter", "the services to run")
	kafkaJars  = flag.String("kafka-jars", "", "start three brokers from the jars in this directory, and restart them too")
)

var workloads = map[string]func(*run) workload{
	"orderjoin": orderjoin, "wordcount": wordcount, "ctireport": ctireport, "aisfilter": aisfilter,
}

// A run is the cluster and the services on it.
type run struct {
	t      *testing.T
	ctx    context.Context
	cancel context.CancelFunc

	brokers   []*broker // none on the shared test cluster
	seeds     []string
	namespace string
	client    *kgo.Client
	admin     *kadm.Client

	mu              sync.Mutex
	journal         *os.File
	injected, notes map[string]int
}

func TestFaultsLoseAndDuplicateNothing(t *testing.T) {
	r := newRun(t)
	var all []*service
	for name := range strings.SplitSeq(*services, ",") {
		if workloads[name] == nil {
			t.Fatalf("-services has %q; want some of %v", name, slices.Sorted(maps.Keys(workloads)))
		}
		all = append(all, r.newService(name, workloads[name](r)))
	}

	began, restarts := time.Now(), 0
	if r.brokers != nil {
		restarts = *faultCount/faultsPerRestart + 1
	}
	var work sync.WaitGroup
	for i, s := range all {
		count := len(s.faults())
		if *faultCount > 0 {
			count = max(*faultCount-restarts+i, 0) / len(all)
		}
		s.faultsLeft.Store(int32(count + restarts))
		work.Go(func() { s.endure(count, uint64(i)) })
	}
	work.Go(func() { r.restartBrokers(all, restarts) })
	work.Wait()
	r.report(time.Since(began))
	if r.ctx.Err() != nil {
		return
	}
	for _, s := range all {
		if dead := s.committed(s.name + ".dlq"); len(dead) > 0 {
			t.Errorf("%s made %d dead letters; the first has %q", s.name, len(dead), dead[0].Headers)
		}
		s.check(s)
	}
}

func newRun(t *testing.T) *run {
	r := &run{t: t, injected: map[string]int{}, notes: map[string]int{}}
	r.ctx, r.cancel = context.WithCancel(t.Context())
	if *kafkaJars == "" {
		r.seeds, r.namespace = testenv.Kafka(t), testenv.Namespace(t)
	} else {
		r.brokers, r.namespace = startCluster(t, *kafkaJars), fmt.Sprintf("chaos%d.", time.Now().UnixNano())
		for _, b := range r.brokers {
			r.seeds = append(r.seeds, b.address)
		}
	}
	r.client = r.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	r.admin = kadm.NewClient(r.client)
	var err error
	r.journal, err = os.Create(filepath.Join(t.ArtifactDir(), "faults.log"))
	must(t, err)
	t.Cleanup(func() {
		r.client.Close()
		r.journal.Close()
	})
	if !r.awaitWholeCluster() {
		t.FailNow()
	}
	return r
}

func (r *run) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.seeds...), kgo.MetadataMinAge(200*time.Millisecond))...)
	must(r.t, err)
	return client
}

// abort fails the test from any goroutine, and ends the run.
func (r *run) abort(format string, args ...any) {
	if r.ctx.Err() == nil {
		r.t.Errorf(format, args...)
	}
	r.cancel()
}

func (r *run) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

// endure runs the service through its faults, two at a time, and then drains it.
func (s *service) endure(count int, stream uint64) {
	for _, in := range s.instances[:2] {
		in.start()
		s.wanted.Add(1)
	}
	kinds := s.faults()
	deck := make([]fault, count)
	for i := range deck {
		deck[i] = kinds[i%len(kinds)]
	}
	s.random(stream).Shuffle(count, func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	queue := make(chan fault, count)
	for _, f := range deck {
		queue <- f
	}

	var work sync.WaitGroup
	work.Go(s.feed)
	for lane := range uint64(2) {
		work.Go(func() { s.inject(queue, s.random(100*(lane+1)+stream)) })
	}
	work.Wait()
	if s.ctx.Err() == nil && s.catchUp() {
		s.drain()
	}
}

func (s *service) inject(queue chan fault, random *rand.Rand) {
	for lastHit := time.Now(); pause(s.ctx, 50*time.Millisecond); {
		select {
		case f := <-queue:
			if s.try(f, random) {
				lastHit = time.Now()
				s.faultsLeft.Add(-1)
			} else if queue <- f; time.Since(lastHit) > patience {
				s.abort("%s has had no work in progress for %q to hit in %v", s.name, f.name, patience)
			}
		default:
			return
		}
	}
}

func (s *service) try(f fault, random *rand.Rand) bool {
	in, began := s.instances[random.IntN(len(s.instances))], time.Now()
	if !in.TryLock() {
		return false
	}
	defer in.Unlock()
	if in.supervise(); !f.strike(&attack{in, random}) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.injected[f.name]++
	_, _ = fmt.Fprintln(s.journal, began.Format("15:04:05.000"), time.Now().Format("15:04:05.000"), in.name, f.name) // only a help in debugging
	return true
}

const faultsPerRestart = 70

// restartBrokers takes one broker down at a time, spread over the other faults.
func (r *run) restartBrokers(all []*service, count int) {
	random, restart := r.random(1000), fault{"broker restart", (*attack).restartBroker}
	for left := count; left > 0; left-- {
		due := func(s *service) bool { return int(s.faultsLeft.Load())-left <= left**faultCount/(count+1)/len(all) }
		for !slices.ContainsFunc(all, due) && pause(r.ctx, time.Second) {
			continue
		}
		hit := r.await("a transaction for a broker restart to hit", func(context.Context) error {
			if s := all[random.IntN(len(all))]; !s.try(restart, random) {
				return fmt.Errorf("%s had none", s.name)
			}
			return nil
		})
		if !hit || !r.awaitWholeCluster() {
			return
		}
		for _, s := range all {
			s.faultsLeft.Add(-1)
		}
	}
}

func (s *service) drain() {
	for _, in := range s.instances {
		if in.process != nil {
			in.signal(syscall.SIGTERM)
			if err := in.wait(); err != nil {
				s.t.Errorf("after SIGTERM: %v", err)
			}
		}
	}
	s.instances[0].start("--drain")
	if err := s.instances[0].wait(); err != nil {
		s.abort("draining: %v", err)
	}
}

func (r *run) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes[what]++
}

func (r *run) report(elapsed time.Duration) {
	var lines strings.Builder
	total := 0
	for _, name := range slices.Sorted(maps.Keys(r.injected)) {
		total += r.injected[name]
		fmt.Fprintf(&lines, "\n%5d  %s", r.injected[name], name)
	}
	for _, name := range slices.Sorted(maps.Keys(r.notes)) {
		fmt.Fprintf(&lines, "\n       %s: %d", name, r.notes[name])
	}
	r.t.Logf("seed %d: %d faults hit work in progress, in %v:%s", *seed, total, elapsed.Round(time.Second), &lines)
	if total < *faultCount {
		r.t.Errorf("%d faults were asked for", *faultCount)
	}
}

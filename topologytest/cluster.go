// Package topologytest runs a topology in a test: with no broker, on several partitions,
// through the real codecs and state formats, under a clock that the test moves. It drives
// the same task core as a service on Kafka.
package topologytest

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
	"github.com/millrace-go/millrace/topology"
)

// TB is the part of testing.TB that a Cluster needs.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Options configure a Cluster. The zero value is ready to use.
type Options struct {
	// Partitions is that of the topics that the topology creates. The default is 3.
	Partitions int
	// InputPartitions is by input topic. The default is 1.
	InputPartitions map[string]int
	// Start is the wall clock at the start. The default is 2030-01-01 UTC.
	Start time.Time
	// IdleTimeout defaults to 10 seconds, and MaxDeadLetters to 1000, as in a service.
	IdleTimeout    time.Duration
	MaxDeadLetters int
	// Seed, unless zero, makes the run as unruly as production: it varies the order and
	// size of fetches and the points of commit, spreads tasks over instances, evicts their
	// state to disk, and crashes them. The same seed gives the same run.
	Seed uint64
}

// A Cluster is a topology with its topics, in memory. Records that are sent to it wait
// until Run, Advance or Drain is called.
type Cluster struct {
	t         TB
	env       task.Env
	logs      map[string][][]*kgo.Record // committed records, by topic and partition
	written   map[string][]*kgo.Record   // the same, in the order they were committed
	placers   map[string]kgo.TopicPartitioner
	instances []*instance
	now       int64
	random    *rand.Rand // nil for an orderly run
	drains    uint64
	finished  map[task.Partition]task.Finish
	stopped   error
}

// New builds a topology, and fails the test if it has mistakes.
func New(t TB, declare func(*topology.Builder), options Options) *Cluster {
	t.Helper()
	built, err := topology.Build("test", declare)
	if err != nil {
		t.Fatalf("the topology has mistakes:\n%v", err)
	}
	plan, err := built.Graph().Plan(graph.Naming{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	c := &Cluster{
		t: t, now: cmp.Or(options.Start, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)).UnixMilli(),
		logs: map[string][][]*kgo.Record{}, written: map[string][]*kgo.Record{}, placers: map[string]kgo.TopicPartitioner{},
		env: task.Env{
			Plan: plan, Partitions: map[string]int32{}, Incarnation: "test",
			IdleTimeout:    cmp.Or(options.IdleTimeout, 10*time.Second).Milliseconds(),
			MaxDeadLetters: cmp.Or(options.MaxDeadLetters, 1000),
		},
	}
	if t, ok := t.(interface{ Cleanup(func()) }); ok {
		t.Cleanup(c.Restart)
	}
	if options.Seed != 0 {
		c.random = rand.New(rand.NewPCG(options.Seed, 0))
	}
	for name := range options.InputPartitions {
		if !slices.Contains(plan.InputNames(), name) {
			t.Fatalf("InputPartitions names %q, but the inputs are %v", name, plan.InputNames())
		}
	}
	for _, topic := range plan.Topics {
		partitions := int32(cmp.Or(options.Partitions, 3))
		if topic.Role == graph.RoleInput {
			partitions = int32(cmp.Or(options.InputPartitions[topic.Name], 1))
		}
		if topic.Single() {
			partitions = 1
		}
		c.env.Partitions[topic.Name] = partitions
	}
	for _, topic := range plan.Topics {
		if topic.Stage != nil {
			c.env.Partitions[topic.Name] = c.env.Tasks(topic.Stage)
		}
		c.logs[topic.Name] = make([][]*kgo.Record, c.env.Partitions[topic.Name])
		c.placers[topic.Name] = kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name)
	}
	return c
}

// Now returns the cluster's wall clock.
func (c *Cluster) Now() time.Time { return time.UnixMilli(c.now).UTC() }

// Run processes and commits everything that has been sent. The wall clock stands still.
// It fails the test if the service has to stop; see [Cluster.Stopped].
func (c *Cluster) Run() {
	c.t.Helper()
	if err := c.Stopped(); err != nil {
		c.t.Fatalf("the service stopped: %v", err)
	}
}

// Stopped is Run for a test that expects the service to stop, and returns why it did.
func (c *Cluster) Stopped() error {
	if c.instances == nil {
		c.start()
	}
	for quiet := false; !quiet && c.stopped == nil; {
		for range c.pick(0, 40) {
			c.disorder()
		}
		quiet = true
		for _, in := range c.instances {
			quiet = !in.settle() && quiet
		}
	}
	return c.stopped
}

// Advance runs, and moves the wall clock on by d, so that idle timeouts and retries fall due.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	c.Run()
	end := c.now + d.Milliseconds()
	for step := max(d.Milliseconds()/200, 100); c.now < end; {
		c.now = min(c.now+step, end)
		c.Run()
	}
}

// Drain restarts the topology as "run --drain" would: it reads all input, closes the open
// windows and lets every stage finish. Later input is processed as by a later "run".
func (c *Cluster) Drain() {
	c.t.Helper()
	c.drains++
	c.env.Drain, c.finished = c.drains, map[task.Partition]task.Finish{}
	c.Restart()
	for limit := c.now + time.Hour.Milliseconds(); ; c.now += 250 {
		if c.Run(); c.env.Drained(c.finished) {
			break
		}
		if c.now > limit {
			c.t.Fatalf("the drain did not finish within an hour of the cluster's clock")
			break
		}
	}
	c.env.Drain = 0
	c.Restart()
}

// Restart kills the service, and starts it again from what it has committed.
func (c *Cluster) Restart() {
	for _, in := range c.instances {
		in.closeGlobals()
	}
	c.instances, c.stopped = nil, nil
}

func (c *Cluster) start() {
	c.instances = make([]*instance, 1+c.pick(0, 3))
	for i := range c.instances {
		c.instances[i] = &instance{cluster: c}
	}
	for _, id := range c.env.IDs() {
		owner := c.instances[c.pick(0, len(c.instances))]
		owner.ids = append(owner.ids, id)
	}
	for _, in := range c.instances {
		in.restore()
	}
}

// pick returns a random number below n or, in an orderly run, orderly.
func (c *Cluster) pick(orderly, n int) int {
	if c.random == nil {
		return orderly
	}
	return c.random.IntN(n)
}

// disorder has one instance take one step out of turn.
func (c *Cluster) disorder() {
	in := c.instances[c.random.IntN(len(c.instances))]
	switch roll := c.random.IntN(100); {
	case len(in.tasks) == 0 || c.stopped != nil:
	case roll < 10 && len(in.globals) > 0:
		c.stop(in.globals[c.random.IntN(len(in.globals))].load(c, c.random.IntN(8)))
	case roll < 50:
		t := in.tasks[c.random.IntN(len(in.tasks))]
		in.fetch(t, t.Inputs[c.random.IntN(len(t.Inputs))], 1+c.random.IntN(1<<c.random.IntN(7)))
	case roll < 80:
		in.run(1 + c.random.IntN(1<<c.random.IntN(8)))
	case roll < 97:
		in.commit()
	default:
		in.restore()
	}
}

func (c *Cluster) append(r *kgo.Record) {
	log := c.logs[r.Topic]
	switch {
	case r.Partition >= 0:
	case r.Key == nil:
		r.Partition = 0
	default:
		r.Partition = int32(c.placers[r.Topic].Partition(r, len(log)))
	}
	if r.Timestamp.IsZero() {
		r.Timestamp = c.Now()
	}
	r.Offset = int64(len(log[r.Partition]))
	log[r.Partition], c.written[r.Topic] = append(log[r.Partition], r), append(c.written[r.Topic], r)
}

func (c *Cluster) stop(err error) {
	if c.stopped == nil {
		c.stopped = err
	}
}

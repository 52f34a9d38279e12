package console

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

func (s *Server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A metric has the label "app" before its own.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newMetric(kind prometheus.ValueType, name, help string, labels []string) metric {
	return metric{prometheus.NewDesc("millrace_"+name, help, append([]string{"app"}, labels...), nil), kind}
}

func gauge(name, help string, labels ...string) metric {
	return newMetric(prometheus.GaugeValue, name, help, labels)
}

func counter(name, help string, labels ...string) metric {
	return newMetric(prometheus.CounterValue, name+"_total", help, labels)
}

var (
	readyMetric     = gauge("ready", "1 once the instance has joined its group, and is neither restoring nor loading a global table.")
	missingMetric   = gauge("input_missing", "1 while the instance waits for an input topic to exist.")
	statusAgeMetric = gauge("loop_age_seconds", "Time since the tasks last came round. It grows while user code blocks.")
	tasksMetric     = gauge("tasks", "Tasks on this instance.", "state")
	lagMetric       = gauge("lag_offsets", "Offsets left to read, as of the last fetch. One offset of a repartition topic holds many rows.", "topic", "partition", "kind")

	readMetric     = counter("records_read", "Records read from a public topic, and committed.", "topic")
	writtenMetric  = counter("records_written", "Records written to a public topic or another system, and committed.", "topic")
	receivedMetric = counter("records_repartitioned", "Rows received from a repartition topic, and committed.", "operator")
	filteredMetric = counter("records_filtered", "Records dropped on purpose.", "operator")
	skippedMetric  = counter("records_skipped", "Input records that held nothing for this topology.", "operator")
	lateMetric     = counter("late_records", "Records sent to a late output, unmatched ones of a join among them.", "operator")
	deadMetric     = counter("dead_letters", "Records that failed, and went to the dead-letter topic.", "operator")

	watermarkMetric = gauge("watermark_timestamp_seconds", "Event time that an operator's slowest task has reached.", "operator")
	delayMetric     = gauge("watermark_delay_seconds", "Wall clock less the watermark. It is 0 while all of the operator's inputs are idle.", "operator")

	commitsMetric       = counter("commits", "Transactions that succeeded.")
	failedCommitsMetric = counter("commit_failures", "Transactions that failed or were not confirmed. Each is followed by a restore.")
	commitTimeMetric    = counter("commit_seconds", "Time that successful transactions took.")
	commitAgeMetric     = gauge("commit_in_flight_seconds", "Age of the transaction in flight, or 0.")

	memoryMetric      = gauge("state_memory_bytes", "State of running tasks in memory.", "operator")
	totalMemoryMetric = gauge("instance_state_memory_bytes", "All state in memory: of running, restoring and standby tasks, and global tables.")
	diskMetric        = gauge("state_disk_bytes", "Size of the state on disk.")
	restoresMetric    = counter("restores", "Tasks that were restored and started.")
	restoreTimeMetric = counter("restore_seconds", "Time from being given a task to starting it, over all tasks.")
	restoreLagMetric  = gauge("restore_lag_offsets", "Changelog offsets that owned tasks have yet to restore.")
	loadingMetric     = gauge("global_table_loading", "1 while a global table is loading or has fallen behind.", "table")

	lookupsMetric       = counter("lookups", "Batched calls to another system, by lookups and sinks, that have returned.", "operator")
	failedLookupsMetric = counter("lookup_failures", "Calls that failed, and are repeated.", "operator")
	lookupTimeMetric    = counter("lookup_seconds", "Time that calls took.", "operator")
	blockedMetric       = gauge("operator_blocked", "1 while an operator waits out a failure of a database or a schema registry.", "operator")
)

// A collector reads the status at each scrape.
type collector struct{ server *Server }

// Describe leaves the collector unchecked, since its operators are known only later.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	instance := c.server.instance.Load()
	if instance == nil {
		return
	}
	s := scrape{instance.Status(), instance.Plan(), map[series]float64{}}
	s.collectInstance()
	for _, node := range s.plan.Nodes {
		s.collectCounts(node)
		s.collectOperator(node)
	}
	for at, value := range s.values {
		out <- prometheus.MustNewConstMetric(at.desc, at.kind, value, append([]string{s.plan.App}, at.labels[:at.count]...)...)
	}
}

// A scrape adds up by series, because operators can share a topic or a label.
type scrape struct {
	driver.Status
	plan   *graph.Plan
	values map[series]float64
}

type series struct {
	metric
	labels [3]string
	count  int
}

func (s scrape) add(m metric, value float64, labels ...string) {
	at := series{metric: m}
	at.count = copy(at.labels[:], labels)
	s.values[at] += value
}

func (s scrape) collectInstance() {
	s.add(readyMetric, oneIf(s.Ready()))
	s.add(missingMetric, oneIf(s.MissingInput != ""))
	s.add(statusAgeMetric, secondsSince(s.At))
	s.add(tasksMetric, float64(s.Running), string(driver.Running))
	s.add(tasksMetric, float64(s.Restoring), string(driver.Restoring))
	s.add(tasksMetric, float64(s.Standby), string(driver.Standby))
	s.add(commitsMetric, float64(s.Commits))
	s.add(failedCommitsMetric, float64(s.FailedCommits))
	s.add(commitTimeMetric, s.CommitTime.Seconds())
	s.add(commitAgeMetric, secondsSince(s.CommitBegan))
	s.add(totalMemoryMetric, float64(s.MemoryBytes))
	s.add(diskMetric, float64(s.DiskBytes))
	s.add(restoresMetric, float64(s.Restores))
	s.add(restoreTimeMetric, s.RestoreTime.Seconds())
	s.add(restoreLagMetric, float64(s.RestoreLag))
	for _, global := range s.plan.Globals() {
		s.add(loadingMetric, oneIf(slices.Contains(s.Loading, global.Name)), global.Name)
	}
	for _, t := range s.Tasks {
		for _, in := range t.Inputs {
			kind := "input"
			if in.Shuffle {
				kind = "repartition"
			}
			s.add(lagMetric, float64(in.Lag), in.Topic, strconv.Itoa(int(in.Index)), kind)
		}
	}
}

// collectCounts starts a series at zero wherever an alert may watch it, so that increase() sees
// the first record.
func (s scrape) collectCounts(n *graph.Node) {
	counts, label := s.Counts[n], n.Label()
	add := func(m metric, count flow.Count, always bool, label string) {
		if always || counts[count] > 0 {
			s.add(m, float64(counts[count]), label)
		}
	}
	if n.Reads != nil {
		add(readMetric, flow.Read, true, s.plan.Topic(n.Reads.Name))
	}
	if len(n.Writes) == 1 {
		add(writtenMetric, flow.Written, true, s.plan.Topic(n.Writes[0].Name))
	} else {
		add(writtenMetric, flow.Written, false, label)
	}
	add(receivedMetric, flow.Received, n.Sender != nil, label)
	add(filteredMetric, flow.Filtered, false, label)
	add(skippedMetric, flow.Skipped, n.Reads != nil, label)
	add(lateMetric, flow.Late, n.UsesTime, label)
	add(deadMetric, flow.DeadLettered, true, label)
}

func (s scrape) collectOperator(n *graph.Node) {
	op, running := s.Operators[n]
	label := n.Label()
	if calls, called := s.Calls[n]; called || n.Kind == "Lookup" {
		s.add(lookupsMetric, float64(calls.Finished), label)
		s.add(failedLookupsMetric, float64(calls.Failed), label)
		s.add(lookupTimeMetric, calls.Took.Seconds(), label)
	}
	if n.Stateful {
		s.add(memoryMetric, float64(op.MemoryBytes), label)
	}
	if n.Stateful || op.Trouble != nil {
		s.add(blockedMetric, oneIf(op.Trouble != nil), label)
	}
	if running && n.Stateful && op.Watermark != flow.NoTime {
		s.add(watermarkMetric, float64(op.Watermark)/1000, label)
		s.add(delayMetric, watermarkDelay(op, time.Now()), label)
	}
}

func watermarkDelay(op task.OperatorStatus, now time.Time) float64 {
	if op.Idle || op.Watermark == flow.NoTime {
		return 0
	}
	return (float64(now.UnixMilli()) - float64(op.Watermark)) / 1000
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

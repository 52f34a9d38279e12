package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/goccy/go-json"

	"github.com/millrace-go/millrace/bench/internal/cluster"
	"github.com/millrace-go/millrace/bench/internal/workload"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A benchCase is a small topology from the topic events to the topic results.
type benchCase struct {
	name    string
	declare func(*topology.Builder, *site)
	// format is that of the input. Nil is JSON.
	format func(*site) encoder

	want  expectation
	total totalKind
	// written counts what a sink has stored, in place of the results.
	written func(context.Context, *site) (int64, error)

	// needsKafkaRecords rules out local, whose input is lines without keys.
	needsKafkaRecords bool
	needsMySQL        bool
	// ownInput says that it reads no topic.
	ownInput bool
}

// A totalKind is how results are added up.
type totalKind int

const (
	allAmounts  totalKind = iota
	lastAmounts           // of each key
	records
)

// A site is all that a trial's process is told.
type site struct {
	Case, Interface string
	Input           input
	Cores           int
	Memory          string

	Kafka                cluster.Kafka
	DSN, Redis, Registry string
	// Namespace and Dir are the trial's own. Inputs is the namespace of the input topic.
	Namespace, Inputs, Dir string
	Profile                string
}

// An outcome is what a trial's process answers.
type outcome struct {
	CPU, Wall time.Duration
	Total     int64
}

// A trial is one case through one interface, in a process of its own.
type trial struct {
	benchCase
	*site
	outcome
	last map[string]int64
}

var interfaces = map[string]func(*trial, context.Context) error{
	"run": (*trial).onKafka, "local": (*trial).onFiles, "topologytest": (*trial).inMemory,
}

// runTrial reads a site from standard input, and writes the outcome.
func runTrial(ctx context.Context) (err error) {
	t := trial{last: map[string]int64{}}
	if err := json.NewDecoder(os.Stdin).Decode(&t.site); err != nil {
		return err
	}
	t.benchCase = caseNamed(t.Case)
	if err = interfaces[t.Interface](&t, ctx); err == nil && t.written != nil {
		t.Total, err = t.written(ctx, t.site)
	}
	return cmp.Or(err, json.NewEncoder(os.Stdout).Encode(t.outcome))
}

func cpuSoFar() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (t *trial) measure(work func() error) error {
	runtime.GC()
	if t.Profile != "" {
		file, err := os.Create(t.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	cpu, began := cpuSoFar(), time.Now()
	err := work()
	t.CPU, t.Wall = cpuSoFar()-cpu, time.Since(began)
	return err
}

func (t *trial) tally(key string, value []byte) {
	result := amount(1)
	if t.total != records {
		result = event{}
		_ = json.Unmarshal(value, &result) // anything but a result adds nothing, and so fails the check
	}
	if t.Total += result.Amount; t.total == lastAmounts {
		t.Total -= t.last[key]
		t.last[key] = result.Amount
	}
}

func (t *trial) serve(ctx context.Context, stdout io.Writer, args ...string) error {
	program := service.Service[struct{}]{Name: "breadth", Build: func(b *topology.Builder, _ *struct{}, _ *service.Env) error {
		t.declare(b, t.site)
		return nil
	}}
	return t.measure(func() error {
		if code := program.Run(ctx, append(args, "--partitions", strconv.Itoa(partitions)), os.Stdin, stdout, os.Stderr); code != 0 {
			return fmt.Errorf("%s exited with %d", args[0], code)
		}
		return nil
	})
}

func (t *trial) onKafka(ctx context.Context) error {
	args := []string{"run", "--drain", "--brokers", strings.Join(t.Kafka, ","), "--namespace", t.Namespace, "--state-dir", t.Dir, "--memory", t.Memory, "--http", "127.0.0.1:0"}
	if !t.ownInput {
		args = append(args, "--input", events.Name()+"="+t.Inputs+events.Name())
	}
	if err := t.serve(ctx, os.Stderr, args...); err != nil || t.written != nil {
		return err
	}
	return t.Kafka.Read(ctx, t.Namespace, []workload.Topic{{Name: results.Name()}}, func(r workload.Record) bool {
		t.tally(string(r.Key), r.Value)
		return true
	})
}

// records encodes the input.
func (c benchCase) records(at *site, use func(workload.Record) bool) error {
	encode := encoderOf(codec.JSON[event](), itself)
	if c.format != nil {
		encode = c.format(at)
	}
	for partition, e := range at.Input.events() {
		value, err := encode(e)
		if err != nil || !use(workload.Record{Topic: events.Name(), Partition: int32(partition), Key: []byte(e.Key), Value: value}) {
			return err
		}
	}
	return nil
}

func (t *trial) onFiles(ctx context.Context) error {
	var files [partitions][]byte
	err := t.records(t.site, func(r workload.Record) bool {
		files[r.Partition] = append(append(files[r.Partition], r.Value...), '\n')
		return true
	})
	args := []string{"local"}
	for i, lines := range files {
		path := filepath.Join(t.Dir, strconv.Itoa(i))
		args, err = append(args, events.Name()+"="+path), errors.Join(err, os.WriteFile(path, lines, 0o600))
	}
	printed, createErr := os.Create(filepath.Join(t.Dir, "printed"))
	if err := errors.Join(err, createErr); err != nil {
		return err
	}
	defer printed.Close()
	if err := t.serve(ctx, printed, args...); err != nil {
		return err
	}
	for lines := bufio.NewScanner(io.NewSectionReader(printed, 0, 1<<62)); lines.Scan(); {
		var r struct {
			Topic, Key string
			Value      json.RawMessage
		}
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil || r.Topic != results.Name() {
			return errors.Join(fmt.Errorf("local printed %s", lines.Bytes()), err)
		}
		t.tally(r.Key, r.Value)
	}
	return nil
}

// fatal stands in for a test.
type fatal struct{}

func (fatal) Helper()                           {}
func (fatal) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

func (t *trial) inMemory(context.Context) error {
	var sent []workload.Record
	options := topologytest.Options{Partitions: partitions}
	if !t.ownInput {
		options.InputPartitions = map[string]int{events.Name(): partitions}
		if err := t.records(t.site, func(r workload.Record) bool { sent = append(sent, r); return true }); err != nil {
			return err
		}
	}
	var c *topologytest.Cluster
	err := t.measure(func() error {
		c = topologytest.New(fatal{}, func(b *topology.Builder) { t.declare(b, t.site) }, options)
		for _, r := range sent {
			c.SendBytes(r.Topic, int(r.Partition), r.Key, r.Value)
		}
		c.Drain()
		return nil
	})
	if err != nil || t.written != nil {
		return err
	}
	for _, r := range c.Read(topology.NewTopic(results.Name(), codec.String, codec.Bytes)) {
		t.tally(r.Key, r.Value)
	}
	return nil
}

package engine

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/bench/internal/workload"
)

// The topics of the running count: words in, and each word's count, as text, out.
const (
	CountInput  = "events"
	CountOutput = "count.totals"
)

// A Counter is an engine, in one setting, that keeps a re-keyed running count.
type Counter struct {
	Engine, Setting string
	// Start builds the program, and returns as soon as its process has started.
	Start func(ctx context.Context, site Site, namespace string) (*Process, error)
}

// Counters lists those of the latency benchmark.
var Counters = []Counter{
	{Millrace.Name, "default", startMillraceCounter},
	peerCounter(KafkaStreams, "default", 100), peerCounter(KafkaStreams, "tuned", 10),
	peerCounter(Flink, "default", 100), peerCounter(Flink, "tuned", 20),
}

func startMillraceCounter(ctx context.Context, site Site, namespace string) (*Process, error) {
	binary, err := site.build(ctx, "bench", "./cmd/count")
	if err != nil {
		return nil, err
	}
	process, err := site.newProcess(ctx, "count-millrace", func(stateDir string) []string { return site.runCommand(binary, namespace, stateDir) })
	if err != nil {
		return nil, err
	}
	return process, process.Start()
}

func peerCounter(peer Engine, setting string, commitMillis int) Counter {
	// G1 is the JVM's own choice for short pauses.
	options := []string{"-XX:+UseG1GC", "-Xms512m", "-Xmx512m", "-Dsetting=" + setting, fmt.Sprint("-Dcommit.ms=", commitMillis)}
	return Counter{peer.Name, setting, func(ctx context.Context, site Site, namespace string) (*Process, error) {
		j, err := startJVM(ctx, Job{Site: site, Workload: workload.Workload{Name: "count"}, Inputs: namespace}, peer.Name, options)
		if err != nil {
			return nil, err
		}
		_, err = fmt.Fprintln(j.requests, namespace)
		return j.Process, err
	}}
}

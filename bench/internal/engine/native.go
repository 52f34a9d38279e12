package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/bench/internal/workload"
)

// Millrace is the shipped binary of a service, with its default settings.
var Millrace = Engine{Name: "millrace", Open: func(ctx context.Context, job Job) (Runner, error) {
	binary, err := job.build(ctx, ".", "./services/"+job.Workload.Name)
	if err != nil {
		return nil, err
	}
	return newNative(ctx, job, "millrace", nil, func(namespace, stateDir string) []string {
		args := append(job.runCommand(binary, namespace, stateDir), "--drain")
		for _, input := range job.Workload.Inputs {
			args = append(args, "--input", input+"="+job.Inputs+input)
		}
		if job.Workload.Flags != nil {
			args = append(args, job.Workload.Flags(job.DSN)...)
		}
		return args
	})
}}

func (s Site) runCommand(binary, namespace, stateDir string) []string {
	return []string{binary, "run", "--brokers", strings.Join(s.Kafka, ","), "--namespace", namespace, "--state-dir", stateDir}
}

// Copy is the floor: its outputs are the inputs, under the same names.
var Copy = Engine{Name: "copy", Open: func(ctx context.Context, job Job) (Runner, error) {
	binary, err := job.build(ctx, "bench", "./cmd/copy")
	if err != nil {
		return nil, err
	}
	return newNative(ctx, job, "copy", job.Workload.InputTopics(), func(namespace, _ string) []string {
		args := []string{binary, "-brokers", strings.Join(job.Kafka, ","), "-group", namespace + "copy"}
		for _, input := range job.Workload.Inputs {
			args = append(args, job.Inputs+input+"="+namespace+input)
		}
		return args
	})
}}

// A native runner starts a process for each run, and measures all of its life.
type native struct {
	Job
	name, rusage string
	// needs are the topics that the program does not create itself.
	needs   []workload.Topic
	command func(namespace, stateDir string) []string
}

func newNative(ctx context.Context, job Job, name string, needs []workload.Topic, command func(namespace, stateDir string) []string) (Runner, error) {
	rusage, err := job.build(ctx, "bench", "./cmd/rusage")
	return &native{job, name, rusage, needs, command}, err
}

func (n *native) Run(ctx context.Context, namespace string) (Usage, error) {
	if err := n.Kafka.Create(ctx, namespace, workload.Partitions, n.needs...); err != nil {
		return Usage{}, err
	}
	process, err := n.newProcess(ctx, n.Workload.Name+"-"+n.name, func(stateDir string) []string {
		return append([]string{n.rusage}, n.command(namespace, stateDir)...)
	})
	if err != nil {
		return Usage{}, err
	}
	defer process.Close()

	before, beforeErr := cpuOf(n.BrokerPID)
	began := time.Now()
	out, err := process.Output()
	if err != nil {
		return Usage{}, process.Explain(err)
	}
	usage := Usage{Wall: time.Since(began)}
	after, afterErr := cpuOf(n.BrokerPID)
	usage.BrokerCPU = after - before
	_, err = fmt.Sscan(string(out), &usage.CPU, &usage.PeakRSS)
	return usage, errors.Join(err, beforeErr, afterErr)
}

func (n *native) Close() {}

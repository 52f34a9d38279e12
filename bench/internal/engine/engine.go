// Package engine builds, runs and measures the programs that are compared. It needs Linux.
package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/bench/internal/cluster"
	"github.com/millrace-go/millrace/bench/internal/workload"
)

// All lists the engines.
var All = []Engine{Copy, Millrace, KafkaStreams, Flink}

// outputPartitions is Millrace's default, which the peers get too.
const outputPartitions = 8

// An Engine is one way to do a workload.
type Engine struct {
	Name string
	// Open builds the engine and, where that is left out of the measurement, warms it up.
	Open func(context.Context, Job) (Runner, error)
}

// A Runner does one job, any number of times.
type Runner interface {
	// Run processes the whole input, and leaves the outputs in a new namespace.
	Run(ctx context.Context, namespace string) (Usage, error)
	Close()
}

// Site is where the benchmark runs.
type Site struct {
	Kafka cluster.Kafka
	// BrokerPID is zero if the broker's process is out of sight.
	BrokerPID int
	// Root is the repository, and Out the folder for binaries, state and logs.
	Root, Out string
	// JavaOptions go to the peers' JVMs, after their own.
	JavaOptions []string
}

// A Job is a workload whose input is ready.
type Job struct {
	Site
	Workload workload.Workload
	Rows     int
	// Inputs is the namespace of the input topics.
	Inputs string
	DSN    string
}

// Usage is what one run cost.
type Usage struct {
	CPU, BrokerCPU, Wall time.Duration
	PeakRSS              int64
}

// build compiles a main package of the module in dir, which is relative to the root.
func (s Site) build(ctx context.Context, dir, pkg string) (string, error) {
	binary := filepath.Join(s.Out, "bin", filepath.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, pkg)
	cmd.Dir, cmd.Env = filepath.Join(s.Root, dir), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}

// A Process is a program with a log file and an empty state directory. It dies with its context.
type Process struct {
	*exec.Cmd
	log   *os.File
	state string
}

func (s Site) newProcess(ctx context.Context, name string, command func(stateDir string) []string) (*Process, error) {
	state, err := os.MkdirTemp(s.Out, "state-")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(s.Out, name+".log"))
	if err != nil {
		return nil, err
	}
	args := command(state)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return &Process{cmd, log, state}, nil
}

// Pid is that of the started process.
func (p *Process) Pid() int { return p.Process.Pid }

// Explain points from an error to the log.
func (p *Process) Explain(err error) error { return fmt.Errorf("%w; see %s", err, p.log.Name()) }

// Close kills the process if it still runs, and removes its state.
func (p *Process) Close() {
	if p.Process != nil && p.ProcessState == nil {
		_ = p.Cancel() // fails if it has exited
		_ = p.Wait()
	}
	p.log.Close()
	os.RemoveAll(p.state)
}

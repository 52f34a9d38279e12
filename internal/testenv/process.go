package testenv

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// Process is a running program whose output is captured.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Start runs a program. At cleanup it is killed if it still runs, and the end
// of its standard error is logged if the test has failed.
func Start(t testing.TB, binary string, args ...string) *Process {
	t.Helper()
	return StartCommand(t, exec.Command(binary, args...))
}

// StartCommand is [Start] for a command with its own input, environment or directory.
func StartCommand(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v", cmd, err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails if it has exited
		<-p.exited
		if t.Failed() {
			const tail = 16 << 10
			stderr := p.Stderr()
			t.Logf("%s (%s) wrote to standard error:\n%s", cmd, cmd.ProcessState, stderr[max(0, len(stderr)-tail):])
		}
	})
	return p
}

// Signal sends a signal, and fails the test if the process has already exited.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %q to %s: %v", signal, p.cmd, err)
	}
}

// Wait returns the exit code, which is -1 if a signal ended the process. It
// fails the test if the process still runs after timeout.
func (p *Process) Wait(timeout time.Duration) int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(timeout):
		p.t.Fatalf("%s still runs after %s", p.cmd, timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Exited is closed once the process has exited and all its output is captured.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// output can be read while it is written.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

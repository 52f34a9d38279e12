package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is how long the test waits for anything. It is no measure of speed.
const patience = 4 * time.Minute

// A process appends to a log file, since a long run starts hundreds.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func startProcess(t *testing.T, log string, args ...string) *process {
	p := &process{cmd: exec.Command(args[0], args[1:]...), log: log, exited: make(chan struct{})}
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		defer file.Close()
		p.cmd.Stdout, p.cmd.Stderr = file, file
		err = p.cmd.Start()
	}
	if err != nil {
		t.Errorf("starting %s: %v", args[0], err)
		close(p.exited)
		return p
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the outcome is in ProcessState
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	if p.running() {
		_ = p.cmd.Process.Signal(signal) // fails if it has just exited
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) output() string {
	log, _ := os.ReadFile(p.log) // startProcess has reported it if there is none
	return strings.TrimSpace(string(log))
}

// wait returns an error unless the process soon exits with 0.
func (p *process) wait() error {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.signal(syscall.SIGQUIT) // which logs its goroutines
		return fmt.Errorf("%s: still running after %v", p.log, patience)
	}
	if state := p.cmd.ProcessState; !state.Success() {
		text := p.output()
		return fmt.Errorf("%s: %v: %s", p.log, state, text[strings.LastIndexByte(text, '\n')+1:])
	}
	return nil
}

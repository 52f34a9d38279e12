package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/millrace-go/millrace/bench/internal/cluster"
)

// A trial is one run of an experiment. Its processes, topics and directories end with it.
type trial struct {
	*bench
	namespace, disks string
	log              *os.File
	background       sync.WaitGroup
	// fail ends the trial's context.
	fail context.CancelCauseFunc
}

func (b *bench) try(ctx context.Context, e experiment) (err error) {
	t := &trial{bench: b, namespace: cluster.NewNamespace()}
	if t.log, err = os.Create(filepath.Join(b.out, e.scenarios[0]+".log")); err != nil {
		return err
	}
	defer t.log.Close()
	t.disks = filepath.Join(b.out, t.namespace+"state")

	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, fmt.Errorf("not done within the -timeout of %v", b.timeout))
	defer cancel()
	ctx, t.fail = context.WithCancelCause(ctx)
	t.fail(e.run(ctx, t))
	t.background.Wait()
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		err = fmt.Errorf("%w; see %s", cause, t.log.Name())
	}
	return errors.Join(err, os.RemoveAll(t.disks), b.kafka.Delete(t.namespace))
}

// An instance is a process of a service. The trial fails if it ends badly, unless it was killed.
type instance struct {
	*os.Process
	began  time.Time
	killed atomic.Bool
	exited chan struct{}
}

// start runs a service. Instances that name the same disk share a state directory.
func (t *trial) start(ctx context.Context, service, disk string, flags ...string) (*instance, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(t.out, "bin", service), slices.Concat([]string{
		"run", "--brokers", strings.Join(t.kafka, ","), "--namespace", t.namespace,
		"--state-dir", filepath.Join(t.disks, disk), "--http", "127.0.0.1:0",
	}, flags)...)
	cmd.Stderr = t.log
	i := &instance{began: time.Now(), exited: make(chan struct{})}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	i.Process = cmd.Process
	t.background.Go(func() {
		defer close(i.exited)
		if err := cmd.Wait(); err != nil && !i.killed.Load() {
			t.fail(fmt.Errorf("%s: %w", service, err))
		}
	})
	return i, nil
}

// end sends SIGTERM or SIGKILL, and waits for the exit.
func (i *instance) end(signal syscall.Signal) error {
	i.killed.Store(signal == syscall.SIGKILL)
	err := i.Signal(signal)
	<-i.exited
	return err
}

// usage returns the CPU seconds and the peak resident bytes so far.
func (i *instance) usage() (cpu float64, peak uint64, err error) {
	process, err := procfs.NewProc(i.Pid)
	if err != nil {
		return 0, 0, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return stat.CPUTime(), status.VmHWM, errors.Join(statErr, statusErr)
}

func sleep(ctx context.Context, span time.Duration) error {
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

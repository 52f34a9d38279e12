package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"
)

const (
	handoverBytes  = memoryBytes
	sessionTimeout = 10 * time.Second // the default
	// calm is how long the traffic runs before and after each change.
	calm = 2 * time.Second
)

// openFilledBank returns once the instances, one for each disk, hold the state of a hand-over.
func openFilledBank(ctx context.Context, t *trial, disks []string, flags ...string) (*bank, []*instance, error) {
	b, err := openBank(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	instances, err := b.serveAll(ctx, disks, flags...)
	if err != nil {
		return nil, nil, err
	}
	return b, instances, errors.Join(b.fill(ctx, t.scaled(handoverBytes)), b.settle(ctx))
}

func (b *bank) serveAll(ctx context.Context, disks []string, flags ...string) (instances []*instance, err error) {
	for _, disk := range disks {
		i, err := b.serve(ctx, disk, flags...)
		if err != nil {
			return nil, err
		}
		instances = append(instances, i)
	}
	return instances, nil
}

func (b *bank) awaitCalm(ctx context.Context, instances ...*instance) error {
	if _, _, err := b.awaitSpread(ctx, instances...); err != nil {
		return err
	}
	return sleep(ctx, calm)
}

// standby kills one of two instances that keep copies of each other's state.
func standby(ctx context.Context, t *trial) error {
	b, pair, err := openFilledBank(ctx, t, []string{"a", "b"}, "--standbys=1", fmt.Sprint("--session-timeout=", sessionTimeout))
	if err != nil {
		return err
	}
	return b.underTraffic(ctx, func() error {
		if err := b.awaitCalm(ctx, pair...); err != nil {
			return err
		}
		killedAt := time.Now()
		if err := pair[0].end(syscall.SIGKILL); err != nil {
			return err
		}
		_, last, err := b.awaitSpread(ctx, pair[1])
		if err == nil {
			what := fmt.Sprintf("SIGKILL to output from every task, %d MB of state, session timeout %v", t.scaled(handoverBytes)/1e6, sessionTimeout)
			t.table.addTime("standby", what, last.Sub(killedAt), sessionTimeout+2*time.Second)
		}
		return err
	})
}

// rescale adds two instances at once, and then stops them one by one.
func rescale(ctx context.Context, t *trial, standbys int) error {
	copies := fmt.Sprint("--standbys=", standbys)
	b, instances, err := openFilledBank(ctx, t, []string{"a"}, copies)
	if err != nil {
		return err
	}
	addPause := func(change string) {
		what := fmt.Sprintf("longest pause, %s instances, %s, %d MB of state, %d rows/s", change, copies, t.scaled(handoverBytes)/1e6, steadyRate)
		t.table.addTime("rescale", what, b.takePause(), time.Second)
	}
	return b.underTraffic(ctx, func() error {
		if err := b.awaitCalm(ctx, instances...); err != nil {
			return err
		}
		b.takePause()
		added, err := b.serveAll(ctx, []string{"b", "c"}, copies)
		if err != nil {
			return err
		}
		instances = append(instances, added...)
		if err := b.awaitCalm(ctx, instances...); err != nil {
			return err
		}
		addPause("1 to 3")
		for left := 2; left > 0; left-- {
			if err := errors.Join(instances[left].end(syscall.SIGTERM), b.awaitCalm(ctx, instances[:left]...)); err != nil {
				return err
			}
			addPause(fmt.Sprint(left+1, " to ", left))
		}
		return nil
	})
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/bench/internal/workload"
)

// largeState builds state of ten times the memory, crashes on it, and restores it.
func largeState(ctx context.Context, t *trial) error {
	b, err := openBank(ctx, t)
	if err != nil {
		return err
	}
	size := t.scaled(10 * memoryBytes)
	if err := b.fill(ctx, size); err != nil {
		return err
	}
	running, err := b.serve(ctx, "a")
	if err != nil {
		return err
	}
	if err := b.settle(ctx); err != nil {
		return err
	}
	state := fmt.Sprintf("%.2f GB of state", float64(size)/1e9)
	log.Printf("built %s in %.1f s", state, time.Since(running.began).Seconds())
	if err := t.addPeak("peak RSS, building "+state, running); err != nil {
		return err
	}
	if t.wants("restart") {
		if running, err = restart(ctx, b, running, state); err != nil {
			return err
		}
	}
	if !t.wants("restore") {
		return nil
	}
	return restore(ctx, b, running, state)
}

func (t *trial) addPeak(what string, i *instance) error {
	const limit = memoryBytes * 3 / 2
	_, peak, err := i.usage()
	if err == nil && t.wants("memory") {
		t.table.add("memory", what, fmt.Sprint(peak/1e6, " MB"), fmt.Sprint("< ", limit/1_000_000, " MB"), peak < limit)
	}
	return err
}

// restart kills the service at several points of a backlog, when its disk lacks the changelog's tail.
func restart(ctx context.Context, b *bank, running *instance, state string) (*instance, error) {
	const kills = 3
	var toFirst, toLast time.Duration
	for kill := range int64(kills) {
		b.revisit(ctx, max(b.scaled(100_000), 20_000))
		var backlog int64
		err := b.await(ctx, func() bool {
			backlog = max(backlog, b.owed)
			return b.owed <= backlog/(kills+1)*(kills-kill)
		})
		if err := errors.Join(err, running.end(syscall.SIGKILL)); err != nil {
			return nil, err
		}
		b.revisit(ctx, 1000) // so that every lane has something to say
		if running, err = b.serve(ctx, "a"); err != nil {
			return nil, err
		}
		first, last, err := b.awaitSpread(ctx, running)
		if err := errors.Join(err, b.settle(ctx)); err != nil {
			return nil, err
		}
		log.Printf("restarted: first output after %v, from every task after %v", first.Sub(running.began), last.Sub(running.began))
		toFirst, toLast = max(toFirst, first.Sub(running.began)), max(toLast, last.Sub(running.began))
	}
	what := fmt.Sprintf("first output after SIGKILL, %s, worst of %d (from every task: %.2f s)", state, kills, toLast.Seconds())
	b.table.addTime("restart", what, toFirst, 2*time.Second)
	return running, nil
}

// restore times a start with no disk, up to an output from every task: with little memory, when the
// disk sets the pace, and with enough for all the state. The broker may compact the changelog
// meanwhile, so that is read plainly both before and after, and the mean counts.
func restore(ctx context.Context, b *bank, running *instance, state string) error {
	if err := running.end(syscall.SIGTERM); err != nil {
		return err
	}
	for _, memory := range []int{memoryBytes, b.scaled(48 * memoryBytes)} {
		before, size, err := consumeChangelog(ctx, b)
		if err != nil {
			return err
		}
		written, err := writePlainly(b.disks, size)
		if err != nil {
			return err
		}
		took, err := restoreOnce(ctx, b, memory, state)
		if err != nil {
			return err
		}
		after, _, err := consumeChangelog(ctx, b)
		if err != nil {
			return err
		}
		plain := (before + after) / 2
		what := fmt.Sprintf("speed of a restore in %d MB (%.1f s) against plainly consuming (%.1f s; plainly writing takes %.1f s)", memory/1e6, took, plain, written)
		b.table.add("restore", what, fmt.Sprintf("%.2fx", plain/took), ">= 0.5x", plain/took >= 0.5)
	}
	return nil
}

func restoreOnce(ctx context.Context, b *bank, memory int, state string) (seconds float64, err error) {
	if err := os.RemoveAll(b.disks); err != nil {
		return 0, err
	}
	b.revisit(ctx, 1000)
	running, err := b.serve(ctx, "b", fmt.Sprint("--memory=", memory))
	if err != nil {
		return 0, err
	}
	_, last, err := b.awaitSpread(ctx, running)
	if err != nil {
		return 0, err
	}
	b.revisit(ctx, b.scaled(50_000)) // a sample of what was restored
	if err = b.settle(ctx); err == nil && memory == memoryBytes {
		err = b.addPeak("peak RSS, restoring "+state, running)
	}
	return last.Sub(running.began).Seconds(), errors.Join(err, running.end(syscall.SIGTERM))
}

// writePlainly times the disk alone, on one file of the changelog's size.
func writePlainly(dir string, size int) (seconds float64, err error) {
	file, err := os.CreateTemp(dir, "plain")
	if err != nil {
		return 0, err
	}
	began, block := time.Now(), []byte(strings.Repeat(rand.Text(), 10_000))
	for written := 0; written < size && err == nil; written += len(block) {
		_, err = file.Write(block)
	}
	err = errors.Join(err, file.Sync())
	return time.Since(began).Seconds(), errors.Join(err, file.Close(), os.Remove(file.Name()))
}

func consumeChangelog(ctx context.Context, b *bank) (seconds float64, size int, err error) {
	began, bytes := time.Now(), 0
	err = b.kafka.Read(ctx, b.namespace, []workload.Topic{{Name: "accounts-state-changelog"}}, func(r workload.Record) bool {
		bytes += len(r.Key) + len(r.Value)
		return true
	})
	took := time.Since(began)
	log.Printf("consumed %d MB of changelog in %.1f s", bytes/1e6, took.Seconds())
	return took.Seconds(), bytes, err
}

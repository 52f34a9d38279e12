package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A globalCopy is this instance's copy of a global table. It outlives the tasks, since no
// transaction of ours changes it.
type globalCopy struct {
	*flow.Global
	name string
	kept *keptLog
	// clears counts its logs. Each has a place of its own on disk, which no later start trusts.
	clears int32
}

func (l *loop) startGlobals() {
	l.env.OpenGlobals()
	for _, declared := range l.env.Plan.Globals() {
		g := &globalCopy{Global: l.env.Globals[declared.Name], name: declared.Name}
		if l.globals = append(l.globals, g); declared.Topic != nil {
			l.readGlobal(g, declared)
			continue
		}
		l.async(l.ctx, func(ctx context.Context) func() error {
			err := g.Follow(ctx, func(change func() error) error { return l.edit(ctx, change) })
			return func() error { return g.failure(err) }
		})
	}
}

func (g *globalCopy) failure(err error) error {
	if err != nil {
		return fmt.Errorf("global table %s: %w", g.name, err)
	}
	return nil
}

// edit has the loop make a change between two rounds, and waits for it.
func (l *loop) edit(ctx context.Context, change func() error) error {
	result := make(chan error, 1)
	sent := send(ctx, l.edits, func() error {
		result <- change()
		return nil
	})
	if !sent {
		return ctx.Err()
	}
	return <-result
}

// readGlobal follows a topic. The table is current once it has reached the high watermarks
// listed here, which undecided transactions lie below.
func (l *loop) readGlobal(g *globalCopy, declared *graph.Global) {
	topic := l.env.Plan.Topic(declared.Topic.Name)
	partitions := allPartitions(topic, l.env.Partitions[topic])
	l.async(l.ctx, func(ctx context.Context) func() error {
		starts, err := l.cluster.offsets(ctx, logStart, partitions)
		var ends map[task.Partition]int64
		if err == nil {
			ends, err = l.cluster.offsets(ctx, highWatermark, partitions)
		}
		return func() error {
			reached := func() bool {
				return !slices.ContainsFunc(partitions, func(p task.Partition) bool { return starts[p] < ends[p] })
			}
			g.Current = err == nil && reached()
			for _, p := range partitions {
				l.restorer.add(p, starts[p], func(batch task.Batch) error {
					err := batch.Each(g.Fold)
					starts[p] = batch.Next
					g.Current = g.Current || reached()
					return g.failure(err)
				})
			}
			return g.failure(err)
		}
	})
}

// keepGlobals puts the disk under each table that is new, or has been cleared.
func (l *loop) keepGlobals() {
	for _, g := range l.globals {
		if g.kept != nil && g.kept.log == g.Log {
			continue
		}
		if g.kept != nil {
			l.release(g.kept) // the next sweeps drop it
		}
		g.clears++
		p := task.Partition{Topic: "global/" + g.name, Index: g.clears}
		g.kept = &keptLog{Partition: p, log: g.Log, view: l.disk.View(p.Topic, p.Index)}
		g.Log.Attach(g.kept.view, false, 0)
		l.logs[p] = g.kept
	}
}

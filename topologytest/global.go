package topologytest

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A globalCopy is an instance's copy of a global table, with how far it is loaded.
type globalCopy struct {
	*flow.Global
	declared *graph.Global

	read, endsAtStart []int // by partition of its topic

	changes chan func() // of its source
	failure chan error
	loaded  bool
}

func (in *instance) openGlobals() {
	c := in.cluster
	in.closeGlobals()
	in.env, in.globals = c.env, nil
	in.env.OpenGlobals()
	ctx, cancel := context.WithCancel(context.Background())
	in.stopSources = cancel
	for _, declared := range c.env.Plan.Globals() {
		g := &globalCopy{Global: in.env.Globals[declared.Name], declared: declared}
		if in.globals = append(in.globals, g); declared.Topic == nil {
			g.follow(ctx)
			continue
		}
		for _, log := range c.logs[declared.Topic.Name] {
			g.read, g.endsAtStart = append(g.read, 0), append(g.endsAtStart, len(log))
		}
	}
}

func (in *instance) closeGlobals() {
	if in.stopSources != nil {
		in.stopSources()
	}
}

func (g *globalCopy) follow(ctx context.Context) {
	g.changes, g.failure = make(chan func()), make(chan error, 1)
	go func() {
		err := g.Follow(ctx, func(change func() error) error {
			done := make(chan error, 1)
			select {
			case g.changes <- func() { done <- change() }:
				return <-done
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if err != nil {
			g.failure <- err
		}
	}()
}

// load takes up to limit records of each partition, or the changes that a source has ready.
func (g *globalCopy) load(c *Cluster, limit int) error {
	if g.declared.Topic == nil {
		return g.takeChanges()
	}
	loaded := true
	for partition, log := range c.logs[g.declared.Topic.Name] {
		from := g.read[partition]
		g.read[partition] += min(limit, len(log)-from)
		if err := g.Fold(log[from:g.read[partition]]); err != nil {
			return err
		}
		loaded = loaded && g.read[partition] >= g.endsAtStart[partition]
	}
	g.Current = loaded
	return nil
}

// takeChanges waits, in real time, for a source's first load.
func (g *globalCopy) takeChanges() error {
	for {
		patience := time.Millisecond
		if g.loaded = g.loaded || g.Current; !g.loaded {
			patience = time.Minute
		}
		select {
		case change := <-g.changes:
			change()
		case err := <-g.failure:
			return err
		case <-time.After(patience):
			if !g.loaded {
				return fmt.Errorf("global table %s did not become current", g.declared.Name)
			}
			return nil
		}
	}
}

package service

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/topology"
)

type demoCommand struct {
	For time.Duration `default:"20s" help:"How long to make traffic; 0 is endless."`
}

// A Demo takes generated traffic, and shows the results in the terminal.
type Demo struct {
	ctx context.Context
	box *sandbox

	mu      sync.Mutex
	formats map[string]func(*kgo.Record) string
}

// Send writes a record to an input.
func (d *Demo) Send(input string, value []byte) {
	if !slices.Contains(d.box.plan.InputNames(), input) {
		panic(fmt.Sprintf("the demo sends to %q, which is not an input of the topology", input))
	}
	d.box.send(d.box.plan.Topic(input), 0, nil, value)
}

// Sleep waits, and reports whether the demo goes on.
func (d *Demo) Sleep(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-d.ctx.Done():
		return false
	}
}

// Say prints a line of commentary.
func (d *Demo) Say(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _ = fmt.Fprintln(d.box.env.stdout, text)
}

// Show has a topic's records printed as format words them, and not as they are written. An
// empty line is not printed.
func Show[K, V any](d *Demo, topic topology.Topic[K, V], format func(K, V) string) {
	keyCodec, valueCodec := topic.Codecs()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.formats[d.box.plan.Topic(topic.Name())] = func(r *kgo.Record) string {
		var key K
		var value V
		if keyCodec.Decode(r.Key, &key) != nil || valueCodec.Decode(r.Value, &value) != nil {
			return plainLine(r)
		}
		return format(key, value)
	}
}

func plainLine(r *kgo.Record) string { return fmt.Sprintf("%s  %s  %s", r.Topic, r.Key, r.Value) }

func (d *Demo) show(records []*kgo.Record) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range records {
		format := d.formats[r.Topic]
		if format == nil {
			format = plainLine
		}
		if line := format(r); line != "" {
			if _, err := fmt.Fprintln(d.box.env.stdout, printable(line)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *demoCommand) run(built *topology.Topology, env *Env, generate func(*Demo)) error {
	if c.For < 0 {
		return fmt.Errorf("--for is %v; want a length of time, or 0 for endless", c.For)
	}
	plan, err := env.plan(built)
	if err != nil {
		return err
	}
	box, err := openSandbox(built, plan, env, nil)
	if err != nil {
		return err
	}
	demo := &Demo{box: box, formats: map[string]func(*kgo.Record) string{}}
	return box.run(func(ctx context.Context) error {
		if c.For > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.For)
			defer cancel()
		}
		demo.ctx = ctx
		generate(demo)
		return nil
	}, demo.show)
}

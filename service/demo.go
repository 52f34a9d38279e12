package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/cli"
	"github.com/millrace-go/millrace/topology"
)

type demoCommand struct {
	For    time.Duration `default:"20s" help:"How long to make traffic; 0 is endless."`
	Listen httpFlags     `embed:""`
}

// A Demo takes generated traffic, and shows the results in the terminal.
type Demo struct {
	ctx context.Context
	box *sandbox

	mu    sync.Mutex
	views []*view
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
func (d *Demo) Show[K, V any](topic topology.Topic[K, V], format func(K, V) string) {
	d.ShowLatest(topic, 0, format)
}

// ShowLatest is [Demo.Show] for running totals, which change too often to read. format sees every
// record, but only its latest line is printed: at most once an interval, and at the end.
func (d *Demo) ShowLatest[K, V any](topic topology.Topic[K, V], interval time.Duration, format func(K, V) string) {
	keyCodec, valueCodec := topic.Codecs()
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.viewOf(d.box.plan.Topic(topic.Name()))
	v.interval, v.printedAt = interval, time.Now()
	v.format = func(r *kgo.Record) string {
		var key K
		var value V
		if !decodes(keyCodec, r.Key, &key) || !decodes(valueCodec, r.Value, &value) {
			return plainLine(r)
		}
		return format(key, value)
	}
}

func decodes[T any](with codec.Codec[T], data []byte, value *T) bool {
	err := with.Decode(data, value)
	return err == nil || errors.Is(err, codec.ErrNull)
}

// A view is how one topic is shown.
type view struct {
	topic     string
	format    func(*kgo.Record) string
	interval  time.Duration
	unprinted string
	printedAt time.Time
}

func (d *Demo) viewOf(topic string) *view {
	i := slices.IndexFunc(d.views, func(v *view) bool { return v.topic == topic })
	if i < 0 {
		i, d.views = len(d.views), append(d.views, &view{topic: topic, format: plainLine})
	}
	return d.views[i]
}

func plainLine(r *kgo.Record) string { return fmt.Sprintf("%s  %s  %s", r.Topic, r.Key, r.Value) }

func (d *Demo) show(records []*kgo.Record) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range records {
		v := d.viewOf(r.Topic)
		if v.unprinted = cmp.Or(v.format(r), v.unprinted); v.interval == 0 {
			if err := d.print(v); err != nil {
				return err
			}
		}
	}
	return d.printViews(func(v *view) bool { return time.Since(v.printedAt) >= v.interval })
}

func (d *Demo) finish() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.printViews(func(*view) bool { return true })
}

func (d *Demo) printViews(due func(*view) bool) error {
	for _, v := range d.views {
		if due(v) {
			if err := d.print(v); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Demo) print(v *view) (err error) {
	if v.unprinted != "" {
		_, err = fmt.Fprintln(d.box.env.stdout, cli.Printable(v.unprinted))
		v.unprinted, v.printedAt = "", time.Now()
	}
	return err
}

func (c *demoCommand) run(built *topology.Topology, env *Env, generate func(*Demo)) error {
	if c.For < 0 {
		return fmt.Errorf("--for is %v; want a length of time, or 0 for endless", c.For)
	}
	plan, err := env.plan(built)
	if err != nil {
		return err
	}
	server, err := c.Listen.serve(env)
	if err != nil {
		return err
	}
	box, err := openSandbox(built, plan, env, nil)
	if err != nil {
		return err
	}
	if box.server = server; server.URL() != "" {
		_, _ = fmt.Fprintf(env.stderr, "%s: the console is at %s\n", built.Name(), server.URL())
	}
	demo := &Demo{box: box}
	return box.run(func(ctx context.Context) error {
		if c.For > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.For)
			defer cancel()
		}
		demo.ctx = ctx
		generate(demo)
		return nil
	}, demo.show, demo.finish)
}

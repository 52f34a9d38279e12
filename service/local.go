package service

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

type localCommand struct {
	Files []string `arg:"" name:"input=file" sep:"none" help:"One partition of an input: a record a line, or null for a tombstone. The file - is standard input."`
	Keyed []string `placeholder:"INPUT" help:"The inputs whose lines are a key, a tab and the value. The key null is none."`
}

// An inputFile is one partition of an input.
type inputFile struct {
	path, topic string
	partition   int
	keyed       bool
}

const stdinPath = "-"

func (c *localCommand) readsStdin() bool {
	return slices.ContainsFunc(c.Files, func(arg string) bool { return strings.HasSuffix(arg, "="+stdinPath) })
}

func (c *localCommand) inputFiles(plan *graph.Plan) (files []inputFile, partitions map[string]int, err error) {
	topics := map[string]string{} // an input goes by its declared name, or else by its topic's
	for _, input := range plan.InputNames() {
		topic := plan.Topic(input)
		topics[input], topics[topic] = topic, cmp.Or(topics[topic], topic)
	}
	choices := "the inputs are " + strings.Join(plan.InputNames(), " and ")
	keyed, partitions := map[string]bool{}, map[string]int{}
	for _, name := range c.Keyed {
		if topics[name] == "" {
			return nil, nil, fmt.Errorf("--keyed has %q; %s", name, choices)
		}
		keyed[topics[name]] = true
	}
	for _, arg := range c.Files {
		name, path, _ := strings.Cut(arg, "=")
		topic := topics[name]
		if topic == "" || path == "" {
			return nil, nil, fmt.Errorf("%q is not INPUT=FILE; %s", arg, choices)
		}
		if path == stdinPath && slices.ContainsFunc(files, func(f inputFile) bool { return f.path == stdinPath }) {
			return nil, nil, errors.New("standard input is named twice; it can feed only one input")
		}
		files = append(files, inputFile{path, topic, partitions[topic], keyed[topic]})
		partitions[topic]++
	}
	return files, partitions, nil
}

func (c *localCommand) run(built *topology.Topology, env *Env) error {
	plan, err := env.plan(built)
	if err != nil {
		return err
	}
	files, partitions, err := c.inputFiles(plan)
	if err != nil {
		return err
	}
	box, err := openSandbox(built, plan, env, partitions)
	if err != nil {
		return err
	}
	var feed func(context.Context) error
	for _, file := range files {
		if file.path == stdinPath {
			feed = func(ctx context.Context) error { return file.send(ctx, box, env.stdin) }
		} else if err := file.load(env.Context, box); err != nil {
			box.broker.Close()
			return err
		}
	}
	return box.run(feed, newPrinter(env.stdout), func() error { return nil })
}

func (f inputFile) load(ctx context.Context, box *sandbox) error {
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	return errors.Join(f.send(ctx, box, file), file.Close(), box.broker.Flush(ctx))
}

func (f inputFile) send(ctx context.Context, box *sandbox, from io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), embedded.MaxRecordBytes)
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		var key []byte
		value := bytes.Clone(lines.Bytes())
		if len(bytes.TrimSpace(value)) == 0 {
			continue
		}
		if f.keyed {
			var found bool
			if key, value, found = bytes.Cut(value, []byte("\t")); !found {
				return fmt.Errorf("%s:%d: the line has no tab; under --keyed a line is a key, a tab and the value", f.path, number)
			}
		}
		box.send(f.topic, f.partition, orNull(key), orNull(value))
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is longer than %d MB; put each record on a line of its own", f.path, number, embedded.MaxRecordBytes>>20)
	}
	return lines.Err()
}

// orNull reads the word null as Kafka's null.
func orNull(field []byte) []byte {
	if string(bytes.TrimSpace(field)) == "null" {
		return nil
	}
	return field
}

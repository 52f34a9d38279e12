package service

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

type localCommand struct {
	Files []string `arg:"" name:"input=file" sep:"none" help:"One partition of an input: a record a line, or null for a tombstone. The file - is standard input."`
}

// An inputFile is one partition of an input.
type inputFile struct {
	path, topic string
	partition   int
}

const stdinPath = "-"

func (c *localCommand) readsStdin() bool {
	return slices.ContainsFunc(c.Files, func(arg string) bool { return strings.HasSuffix(arg, "="+stdinPath) })
}

func (c *localCommand) inputFiles(plan *graph.Plan) (files []inputFile, partitions map[string]int, err error) {
	inputs := plan.InputNames()
	partitions = map[string]int{}
	for _, arg := range c.Files {
		name, path, _ := strings.Cut(arg, "=")
		input := slices.IndexFunc(inputs, func(input string) bool { return name == input || name == plan.Topic(input) })
		if input < 0 || path == "" {
			return nil, nil, fmt.Errorf("%q is not INPUT=FILE; the inputs are %s", arg, strings.Join(inputs, " and "))
		}
		if path == stdinPath && slices.ContainsFunc(files, func(f inputFile) bool { return f.path == stdinPath }) {
			return nil, nil, errors.New("standard input is named twice; it can feed only one input")
		}
		topic := plan.Topic(inputs[input])
		files = append(files, inputFile{path, topic, partitions[topic]})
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
		switch string(bytes.TrimSpace(lines.Bytes())) {
		case "":
		case "null":
			box.send(f.topic, f.partition, nil, nil)
		default:
			box.send(f.topic, f.partition, nil, bytes.Clone(lines.Bytes()))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is longer than %d MB; put each record on a line of its own", f.path, number, embedded.MaxRecordBytes>>20)
	}
	return lines.Err()
}

type printedRecord struct {
	Topic   string            `json:"topic"`
	Key     *string           `json:"key"`
	Value   json.RawMessage   `json:"value"`
	Headers map[string]string `json:"headers"`
}

func newPrinter(to io.Writer) func([]*kgo.Record) error {
	out := bufio.NewWriterSize(to, 64<<10)
	encoder, line := json.NewEncoder(out), printedRecord{Headers: map[string]string{}}
	encoder.SetEscapeHTML(false)
	return func(records []*kgo.Record) (err error) {
		for _, r := range records {
			line.Topic, line.Key, line.Value = r.Topic, nil, r.Value
			if r.Key != nil {
				line.Key = new(string(r.Key))
			}
			if r.Value != nil && (!utf8.Valid(r.Value) || !json.Valid(r.Value)) {
				if line.Value, err = json.MarshalWithOption(string(r.Value), json.DisableHTMLEscape()); err != nil {
					return err
				}
			}
			clear(line.Headers)
			for _, h := range r.Headers {
				line.Headers[h.Key] = string(h.Value)
			}
			if err := encoder.Encode(&line); err != nil {
				return err
			}
		}
		return out.Flush()
	}
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/kafkaflags"
)

type dlqCommand struct {
	List   dlqListCommand   `cmd:"" help:"Show the dead letters, and whether each has been replayed."`
	Replay dlqReplayCommand `cmd:"" help:"Send waiting dead letters back to the service, each once. One whose row has changed since is passed over."`
}

type letterFlags struct {
	Service   string   `arg:"" help:"The service's name, such as orderjoin."`
	Namespace string   `placeholder:"P" help:"The service's --namespace."`
	Origin    []string `placeholder:"TOPIC:PARTITION:OFFSET" help:"Only the letters of these input records."`
	Operator  []string `placeholder:"NAME" help:"Only the letters of these operators."`

	Kafka kafkaflags.Flags `embed:""`
}

func (f *letterFlags) open(e *env) (*driver.LetterBox, error) {
	options, err := f.Kafka.Options()
	if err != nil {
		return nil, err
	}
	return driver.OpenLetterBox(e.ctx, f.Service, driver.Config{Brokers: f.Kafka.Brokers, KafkaOptions: options, Namespace: f.Namespace, Logger: e.log})
}

func (f *letterFlags) chosen(l *driver.DeadLetter) bool {
	return (f.Origin == nil || slices.Contains(f.Origin, l.Origin)) && (f.Operator == nil || slices.Contains(f.Operator, l.Operator))
}

type dlqListCommand struct {
	Letters letterFlags `embed:""`
	JSON    bool        `name:"json" help:"Print each letter whole, as a line of JSON."`
}

func (c *dlqListCommand) Run(e *env) error {
	box, err := c.Letters.open(e)
	if err != nil {
		return err
	}
	defer box.Close()
	letters, err := box.List(e.ctx)
	if err != nil {
		return err
	}
	letters = slices.DeleteFunc(letters, func(l *driver.DeadLetter) bool { return !c.Letters.chosen(l) })
	if c.JSON {
		for _, l := range letters {
			err = errors.Join(err, json.NewEncoder(e.stdout).Encode(map[string]string{
				"time": l.Timestamp.UTC().Format(time.RFC3339), "state": string(l.State), "origin": l.Origin,
				"operator": l.Operator, "cause": l.Cause, "key": string(l.Key), "value": string(l.Value),
			}))
		}
		return err
	}
	table := tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "TIME\tSTATE\tORIGIN\tOPERATOR\tCAUSE\tVALUE") // Flush reports a failure
	for _, l := range letters {
		// Quoted, so that a record's contents cannot drive the terminal.
		_, _ = fmt.Fprintf(table, "%s\t%s\t%q\t%q\t%q\t%.60q\n", l.Timestamp.UTC().Format(time.RFC3339), l.State, l.Origin, l.Operator, l.Cause, l.Value)
	}
	return table.Flush()
}

type dlqReplayCommand struct {
	Letters letterFlags `embed:""`
}

func (c *dlqReplayCommand) Run(e *env) error {
	box, err := c.Letters.open(e)
	if err != nil {
		return err
	}
	defer box.Close()
	sent, err := box.Replay(e.ctx, c.Letters.chosen)
	_, printErr := fmt.Fprintf(e.stdout, "Dead letters sent back to %s: %d. Any that fail again become new letters.\n", c.Letters.Service, len(sent))
	return errors.Join(err, printErr)
}

package main

import (
	"fmt"

	"github.com/millrace-go/millrace/internal/embedded"
)

type devCommand struct {
	Topics     []string `arg:"" name:"topic" optional:"" help:"A topic to create. Others are created when a producer asks for them."`
	Port       uint16   `default:"9092" help:"The port on 127.0.0.1; 0 takes a free one."`
	Partitions uint16   `default:"1" help:"Partitions of those topics."`
}

func (c *devCommand) Run(e *env) error {
	broker, err := embedded.Serve(int(c.Port), max(int(c.Partitions), 1))
	if err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	defer broker.Close()
	for _, topic := range c.Topics {
		if !topicName.MatchString(topic) {
			return fmt.Errorf("%q is not a topic name; want letters, digits, dots, dashes and underscores", topic)
		}
		if err := broker.CreateTopic(topic, max(int32(c.Partitions), 1), nil); err != nil {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	if _, err := fmt.Fprintf(e.stdout, "Kafka is on %s, in memory, until you stop it.\n", broker.ListenAddrs()[0]); err != nil {
		return err
	}
	<-e.ctx.Done()
	return nil
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/capture"
	"github.com/millrace-go/millrace/internal/kafkaflags"
	"github.com/millrace-go/millrace/internal/replica"
)

type captureCommand struct {
	Tables []string `arg:"" name:"table" sep:"none" help:"A table to capture, as [db.]table[=topic]. The topic is by default the table's name, after the namespace."`

	MySQL              string        `name:"mysql" required:"" placeholder:"DSN" help:"Where the tables are, as user:password@tcp(host:3306)/database."`
	Name               string        `default:"capture" help:"This capture's name in Kafka. Starting a second copy with the same name stops the first."`
	Namespace          string        `placeholder:"P" help:"Put P before the name, and before the topics that are not given."`
	Partitions         int32         `default:"1" help:"Partitions of the topics that it creates."`
	MaxRecordBytes     int32         `default:"1048576" help:"The largest event. An update holds its row twice."`
	TransactionTimeout time.Duration `default:"15m" help:"How long one table's snapshot may take. The brokers set a limit."`
	Resnapshot         bool          `help:"Give up the position, and write the difference between each topic and its table."`
	Forget             bool          `help:"Stop capturing the tables that are no longer listed."`
	IgnoreCascades     bool          `help:"Leave out the changes that foreign keys make, which take a new snapshot to find."`

	Kafka kafkaflags.Flags `embed:""`
}

var topicName = regexp.MustCompile(`^[\w.-]{1,240}$`)

func (c *captureCommand) Validate() error {
	switch {
	case c.Partitions < 1:
		return fmt.Errorf("--partitions is %d; want 1 or more", c.Partitions)
	case c.MaxRecordBytes < 1<<16 || c.MaxRecordBytes > 1<<26:
		return fmt.Errorf("--max-record-bytes is %d; want %d to %d", c.MaxRecordBytes, 1<<16, 1<<26)
	case c.TransactionTimeout < time.Second:
		return fmt.Errorf("--transaction-timeout is %v; want at least 1s", c.TransactionTimeout)
	case !topicName.MatchString(c.Namespace + c.Name):
		return fmt.Errorf("--namespace and --name give %q; want letters, digits, dots, dashes and underscores", c.Namespace+c.Name)
	}
	return nil
}

func (c *captureCommand) Run(e *env) error {
	server, err := replica.Open(c.MySQL, e.log)
	if err != nil {
		return fmt.Errorf("--mysql: %w", err)
	}
	defer server.Close()
	routes, err := c.routes(server)
	if err != nil {
		return err
	}
	kafka, err := reachKafka(e.ctx, &c.Kafka)
	if err != nil {
		return err
	}
	return capture.Run(e.ctx, capture.Config{
		Name: c.Namespace + c.Name, Server: server, Routes: routes, Kafka: kafka,
		Partitions: c.Partitions, MaxRecordBytes: c.MaxRecordBytes, TransactionTimeout: c.TransactionTimeout,
		Resnapshot: c.Resnapshot, Forget: c.Forget, IgnoreCascades: c.IgnoreCascades,
	})
}

func (c *captureCommand) routes(server *replica.Server) (routes []capture.Route, err error) {
	for _, arg := range c.Tables {
		name, topic, _ := strings.Cut(arg, "=")
		database, table, qualified := strings.Cut(name, ".")
		if !qualified {
			database, table = "", name
		}
		route := capture.Route{Topic: cmp.Or(topic, c.Namespace+table)}
		if table == "" || !topicName.MatchString(route.Topic) {
			return nil, fmt.Errorf("%q is not [db.]table[=topic] with a topic of letters, digits, dots, dashes and underscores", arg)
		}
		if route.Table, err = server.Table(database, table); err != nil {
			return nil, err
		}
		for _, other := range routes {
			if other.Topic == route.Topic || other.Table.String() == route.Table.String() {
				return nil, fmt.Errorf("%s repeats %v=%s; name each table once, with a topic of its own, as in db.table=topic", arg, other.Table, other.Topic)
			}
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// reachKafka returns the settings of a client that works. It fails rather than waits: at start,
// silence is likelier a wrong address than an outage.
func reachKafka(ctx context.Context, flags *kafkaflags.Flags) ([]kgo.Opt, error) {
	options, err := flags.Options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return nil, kafkaflags.Explain(flags.Brokers, err)
	}
	return options, nil
}

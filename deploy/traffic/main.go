// Command traffic makes sample input for the four services, as docker-compose.yml runs them.
// Orders and vessels are rows in MySQL; words, calls and positions are records on Kafka.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	_ "github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/cli"
	"github.com/millrace-go/millrace/internal/kafkaflags"
)

type commandLine struct {
	Kafka kafkaflags.Flags `embed:""`
	MySQL string           `name:"mysql" required:"" placeholder:"DSN" help:"The database of the shop and the vessels."`

	Prepare struct {
		Schema []byte `arg:"" type:"filecontent" help:"orderjoin's schema.sql."`
	} `cmd:"" help:"Create the tables and input topics that are missing."`
	Run struct {
		Every time.Duration `default:"200ms" help:"The time between two orders."`
	} `cmd:"" help:"Make traffic, some of it late, until stopped."`
}

func main() {
	var line commandLine
	ctx, program := cli.Signals(), cli.Program{Name: "traffic", About: "Makes sample input for the four services.", Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(cli.Run(ctx, program, os.Args[1:], &line, func(parsed *kong.Context) error {
		if err := line.execute(ctx, parsed.Selected().Name); ctx.Err() == nil {
			return err
		}
		return nil
	}))
}

func (c *commandLine) execute(ctx context.Context, command string) error {
	options, err := c.Kafka.Options()
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	db, err := sql.Open("mysql", c.MySQL)
	if err != nil {
		return fmt.Errorf("--mysql: %w", err)
	}
	defer db.Close()
	if command == "prepare" {
		return prepare(ctx, client, db, string(c.Prepare.Schema))
	}
	return play(ctx, client, db, c.Run.Every)
}

const vesselSchema = "CREATE TABLE vessel_info_main (mmsi BIGINT NOT NULL PRIMARY KEY)"

func prepare(ctx context.Context, client *kgo.Client, db *sql.DB, schema string) error {
	for statement := range strings.SplitSeq(schema+vesselSchema, ";\n") {
		if _, err := db.ExecContext(ctx, strings.Replace(statement, "CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1)); err != nil {
			return err
		}
	}
	results, err := kadm.NewClient(client).CreateTopics(ctx, 3, -1, nil, wordsTopic, callsTopic, positionsTopic)
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w", result.Topic, result.Err)
		}
	}
	return err
}

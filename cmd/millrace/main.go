// Command millrace is the operator's tool. Each subcommand has a file of its own, and a field in
// commandLine.
package main

import (
	"context"
	"io"
	"os"

	"github.com/alecthomas/kong"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace-go/millrace/internal/cli"
)

type commandLine struct {
	LogLevel        zapcore.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`
	cli.VersionFlag `embed:""`

	Capture captureCommand `cmd:"" help:"Write MySQL tables to Kafka as change events, exactly once."`
	Dev     devCommand     `cmd:"" help:"Run a Kafka broker in memory, on loopback, for development."`
	DLQ     dlqCommand     `cmd:"" name:"dlq" help:"List a service's dead letters, and replay them after a fix."`
}

// env is what a subcommand's Run method is given.
type env struct {
	// ctx ends on SIGTERM or SIGINT.
	ctx    context.Context
	log    *zap.Logger
	stdout io.Writer
}

func main() { os.Exit(run(cli.Signals(), os.Args[1:], os.Stdout, os.Stderr)) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var line commandLine
	program := cli.Program{Name: "millrace", About: "Tools for running Millrace services.", Stdout: stdout, Stderr: stderr}
	return cli.Run(ctx, program, args, &line, func(parsed *kong.Context) error {
		return parsed.Run(&env{ctx, cli.Logger(stderr, line.LogLevel), stdout})
	})
}

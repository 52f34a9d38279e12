// Command millrace is the operator's tool. Each subcommand has a file of its own, and a field in
// commandLine.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/millrace-go/millrace/internal/flagfile"
	"github.com/millrace-go/millrace/internal/kafkaflags"
)

type commandLine struct {
	LogLevel zapcore.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`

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

const exitFailed, exitUsage = 1, 2

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	report := func(code int, err error) int {
		for line := range strings.Lines(err.Error()) {
			_, _ = fmt.Fprintln(stderr, "millrace:", strings.TrimSpace(line))
		}
		return code
	}
	var cli commandLine
	helped := false
	parsed, err := kong.Must(&cli,
		kong.Name("millrace"), kong.Description("Tools for running Millrace services."), kong.DefaultEnvars("MILLRACE"), flagfile.Option(),
		kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
	).Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		return report(exitUsage, fmt.Errorf("%w (see millrace --help)", err))
	}
	if err := parsed.Run(&env{ctx, newLogger(stderr, cli.LogLevel), stdout}); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return report(exitFailed, kafkaflags.ExplainDenial(err))
	}
	return 0
}

// newLogger writes lines for a person on a terminal, and JSON anywhere else.
func newLogger(to io.Writer, level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	newEncoder := zapcore.NewJSONEncoder
	if file, ok := to.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		newEncoder = zapcore.NewConsoleEncoder
	}
	return zap.New(zapcore.NewCore(newEncoder(config), zapcore.Lock(zapcore.AddSync(to)), level))
}

// Package cli is what the services and the operator's tool have in common as programs: how they
// parse flags, log, report errors and stop.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/alecthomas/kong"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/millrace-go/millrace/internal/kafkaflags"
)

// Signals returns a context that SIGTERM or SIGINT ends. A second signal kills.
func Signals() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	return ctx
}

// A Program is one run of a command line.
type Program struct {
	Name, About    string
	Stdout, Stderr io.Writer
}

// VersionFlag is embedded in every command line.
type VersionFlag struct {
	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

// version is set by the linker for a build from a checkout.
var version string

func versionText(name string) string {
	text := version
	if build, ok := debug.ReadBuildInfo(); ok {
		text = cmp.Or(text, build.Main.Version) + ", " + build.GoVersion
	}
	return name + " " + text
}

const exitFailed, exitUsage = 1, 2

// Run parses args into the kong grammar flags, calls run, and returns the exit code.
func Run[Flags any](ctx context.Context, p Program, args []string, flags *Flags, run func(*kong.Context) error) int {
	report := func(code int, err error) int {
		for line := range strings.Lines(err.Error()) {
			_, _ = fmt.Fprintf(p.Stderr, "%s: %s\n", p.Name, Printable(strings.TrimSpace(line)))
		}
		return code
	}
	answered := false // by --help or --version
	parser, err := kong.New(flags,
		kong.Name(p.Name), kong.Description(p.About), kong.DefaultEnvars("MILLRACE"), kong.Resolvers(kong.ResolverFunc(valueFromFile)),
		kong.Vars{"version": versionText(p.Name)}, kong.Writers(p.Stdout, p.Stderr), kong.Exit(func(int) { answered = true }),
	)
	if err != nil {
		return report(exitFailed, err)
	}
	parsed, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		return report(exitUsage, fmt.Errorf("%w (see %s --help)", err, p.Name))
	}
	if err := run(parsed); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return report(exitFailed, kafkaflags.ExplainDenial(err))
	}
	return 0
}

// Logger writes lines for a person on a terminal, and JSON anywhere else.
func Logger(to io.Writer, level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if IsTerminal(to) {
		encoder = zapcore.NewConsoleEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(to)), level))
}

// IsTerminal reports whether a person is watching w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printable escapes control characters, so that a record's contents cannot drive a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Package service turns a topology into a program, with the command line that every Millrace
// service has: run, local, demo, describe, health and reset. Every flag has a MILLRACE_* environment
// variable, and logs go to standard error.
package service

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/alecthomas/kong"

	"github.com/millrace-go/millrace/internal/cli"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/topology"
)

// Main runs a service that has no flags of its own, and exits.
func Main(name string, build func(*topology.Builder)) {
	Service[struct{}]{Name: name, Build: func(b *topology.Builder, _ *struct{}, _ *Env) error {
		build(b)
		return nil
	}}.Main()
}

// A Service is a topology with flags of its own. Flags is a struct with the tags of
// github.com/alecthomas/kong: `help:"..." default:"..."`.
type Service[Flags any] struct {
	// Name is the application id.
	Name string
	// About is a sentence for --help.
	About string
	// Build declares the topology. Its error is shown to the user as it is.
	Build func(*topology.Builder, *Flags, *Env) error
	// Demo, if set, makes traffic for the demo command until [Demo.Sleep] says to stop.
	Demo func(*Demo, *Flags)
}

// Main runs the command line, and exits. SIGTERM and SIGINT stop the service cleanly; a second
// one kills it.
func (s Service[Flags]) Main() {
	os.Exit(s.Run(cli.Signals(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

type commandLine[Flags any] struct {
	Flags           Flags       `embed:""`
	Common          commonFlags `embed:""`
	cli.VersionFlag `embed:""`

	Run      runCommand      `cmd:"" help:"Run on Kafka until stopped."`
	Local    localCommand    `cmd:"" help:"Run on files, with an embedded broker, and print the results."`
	Demo     demoCommand     `cmd:"" help:"Run on generated traffic, with an embedded broker."`
	Describe describeCommand `cmd:"" help:"Show the topology and its topics."`
	Health   healthCommand   `cmd:"" help:"Exit 0 if the running instance is healthy, and 1 if not."`
	Reset    resetCommand    `cmd:"" help:"Show what forgetting all state and positions would do; with --yes, do it."`
}

// Run is Main for tests: it returns the exit code.
func (s Service[Flags]) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var line commandLine[Flags]
	return cli.Run(ctx, cli.Program{Name: s.Name, About: s.About, Stdout: stdout, Stderr: stderr}, args, &line, func(parsed *kong.Context) error {
		env := &Env{
			Context: ctx, Command: Command(parsed.Selected().Name), common: &line.Common,
			stdin: stdin, stdout: stdout, stderr: stderr, ownsProcess: stdin == os.Stdin,
		}
		env.Log = line.Common.logger(env)
		defer env.close()
		return s.execute(&line, env)
	})
}

func (s Service[Flags]) execute(line *commandLine[Flags], env *Env) error {
	if env.Command == health {
		return line.Health.run(line.Common.Namespace+s.Name, env)
	}
	env.Finite = env.Command == Local && !line.Local.readsStdin()
	if env.Command == Run {
		env.StateDir = driver.StateDir(line.Run.Instance.StateDir, line.Common.Namespace+s.Name)
	}
	var buildErr error
	built, err := topology.Build(s.Name, func(b *topology.Builder) { buildErr = s.Build(b, &line.Flags, env) })
	if buildErr != nil {
		return buildErr
	}
	if err != nil {
		return err
	}
	switch env.Command {
	case Run:
		return line.Run.run(built, env)
	case Local:
		return line.Local.run(built, env)
	case Reset:
		return line.Reset.run(built, env)
	case Describe:
		return line.Describe.run(built, env)
	}
	if s.Demo == nil {
		return errors.New("this service has no demo; try it on files with the local command")
	}
	return line.Demo.run(built, env, func(d *Demo) { s.Demo(d, &line.Flags) })
}

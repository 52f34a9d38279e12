package service

import (
	"context"
	"io"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/topology"
)

// A Command is what the user asked for.
type Command string

// The commands.
const (
	Run      Command = "run"
	Local    Command = "local"
	DemoRun  Command = "demo"
	Describe Command = "describe"
	Reset    Command = "reset"
	health   Command = "health" // builds no topology
)

// Env is what a service's Build may need to know about this run.
type Env struct {
	// Context ends when the service is told to stop.
	Context context.Context
	Command Command
	Log     *zap.Logger
	// StateDir is this instance's own directory under run, and otherwise empty.
	StateDir string
	// Finite says that all input is there before the topology starts: local, on files alone.
	Finite bool

	common         *commonFlags
	stdin          io.Reader
	stdout, stderr io.Writer
	ownsProcess    bool
	taps           []tap
	closers        []io.Closer
}

type tap struct {
	input string
	see   func(key, value []byte)
}

// Tap has the local and demo commands show see each record of an input before the topology can
// read it. That lets a service stand in for a database that it would otherwise query.
func (e *Env) Tap(input string, see func(key, value []byte)) {
	e.taps = append(e.taps, tap{input, see})
}

// CloseAtExit has c closed after the topology has stopped.
func (e *Env) CloseAtExit(c io.Closer) { e.closers = append(e.closers, c) }

func (e *Env) close() {
	for _, c := range e.closers {
		if err := c.Close(); err != nil {
			e.Log.Warn("could not close a connection", zap.Error(err))
		}
	}
}

func (e *Env) plan(built *topology.Topology) (*graph.Plan, error) {
	return built.Graph().Plan(graph.Naming{Namespace: e.common.Namespace, Inputs: e.common.Input})
}

func (e *Env) config() driver.Config {
	f := e.common
	config := driver.Config{Namespace: f.Namespace, Inputs: f.Input, IdleTimeout: f.IdleTimeout, MaxDeadLetters: f.MaxDeadLetters, Logger: e.Log}
	if f.Partitions != nil {
		config.Partitions = *f.Partitions
	}
	return config
}

// Package topology declares what a service computes: typed streams, read from topics,
// passed through operators and written to topics.
//
// Operators that keep a stream's types are methods of [Stream]; package processors
// has the rest. Both are written on the processor API here ([NewOperator]), which is
// open to any program.
//
// A topology's functions run on several goroutines at once, one for each partition,
// and run again for the same record after a crash. They should depend on their
// arguments alone.
package topology

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/millrace-go/millrace/internal/graph"
)

// A Builder collects a topology's operators, and the mistakes made in declaring them.
type Builder struct {
	name     string
	nodes    []*graph.Node
	ports    int
	mistakes []error
	pins     map[string]string
	globals  map[string]bool
}

// Pin declares a setting that gives stored state its meaning, such as which statuses count as
// paid. A later start with another value is refused, by name.
func (b *Builder) Pin(name, value string) { b.pins[name] = value }

// A Topology is a valid graph of operators, ready to run.
type Topology struct {
	graph *graph.Graph
}

// Build runs declare and checks what it declared. The error lists every mistake, each
// with its file and line. The name is the application id: it names the consumer
// group, and starts the names of the internal and dead-letter topics.
func Build(name string, declare func(*Builder)) (*Topology, error) {
	b := &Builder{name: name, pins: map[string]string{}, globals: map[string]bool{}}
	declare(b)
	g, mistakes := graph.New(name, b.nodes)
	if err := errors.Join(append(b.mistakes, mistakes...)...); err != nil {
		return nil, err
	}
	g.Pins = b.pins
	return &Topology{g}, nil
}

// Name returns the application id.
func (t *Topology) Name() string { return t.graph.Name }

// Graph is for the engine.
func (t *Topology) Graph() *graph.Graph { return t.graph }

const modulePath = "github.com/millrace-go/millrace/"

// callSite returns the innermost caller that is not part of the library.
func callSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		pkg, inModule := strings.CutPrefix(frame.Function, modulePath)
		isUser := !inModule || strings.HasPrefix(pkg, "services/") || strings.HasPrefix(pkg, "examples/") || strings.HasSuffix(frame.File, "_test.go")
		if isUser || !more {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

package topology

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Spec describes an operator to the builder.
type Spec struct {
	// Kind is how descriptions and errors call the operator, such as "Count".
	Kind string
	// Name is the user's name for it. A stateful operator must have one: its changelog
	// topic is named after it.
	Name string
	// Settings are those that shape its state or results, as "size=5s".
	Settings []string
	// Stateful operators get [Context.State].
	Stateful bool
	// UsesTime requires event time of every input, and has watermarks delivered.
	UsesTime bool
	// KeepsKeys promises that each result has the key of the record that caused it,
	// so that a stream that was partitioned by key still is.
	KeepsKeys bool
	// Standalone makes an operator without inputs a source of its own. It runs in one task,
	// and emits from [Context.OnAdvance] and from replies.
	Standalone bool
	// Removable lets a later deploy leave the operator out without discarding its state by name.
	Removable bool
}

// An Operator is a node under construction. Give it inputs, then outputs, then call
// [Operator.OnOpen].
type Operator struct {
	builder     *Builder
	node        *graph.Node
	partitioned bool
}

// NewOperator adds an operator to a topology.
func NewOperator(b *Builder, spec Spec) *Operator {
	node := &graph.Node{
		Kind: spec.Kind, Name: spec.Name, Site: callSite(), Settings: spec.Settings,
		Stateful: spec.Stateful, UsesTime: spec.UsesTime, Standalone: spec.Standalone, Removable: spec.Removable,
		Open: func(*flow.Operator) {},
	}
	if b == nil {
		b = new(Builder) // from a zero Stream; whatever reads this operator reports it
	}
	b.nodes = append(b.nodes, node)
	return &Operator{builder: b, node: node, partitioned: spec.KeepsKeys}
}

// Require reports a mistake in the operator's declaration unless ok.
func (o *Operator) Require(ok bool, format string, args ...any) {
	if !ok {
		o.builder.mistakes = append(o.builder.mistakes, o.node.Mistake(format, args...))
	}
}

// Check reports err, unless it is nil, as a mistake in the operator's declaration.
func (o *Operator) Check(err error) {
	if err != nil {
		o.Require(false, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// OnOpen sets the function that starts the operator in a task. It runs once for each
// partition, before state is restored, and again whenever a task is rebuilt. It opens
// the operator's inputs, outputs and tables, and keeps what it needs in closures.
func (o *Operator) OnOpen(open func(*Context)) {
	o.node.Open = func(running *flow.Operator) { open(&Context{op: running, node: o.node}) }
}

// Transform is all that an operator needs if it has one input, one output and no state. It
// returns the output. handle is as for [Input.Open].
func (o *Operator) Transform[K, V, K2, V2 any](stream Stream[K, V], handle func(*Context, *Record[K, V], *Emitter[K2, V2]) error) Stream[K2, V2] {
	in, out := o.AddInput(stream), o.AddOutput[K2, V2]("results")
	o.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		in.Open(ctx, func(r *Record[K, V]) error { return handle(ctx, r, emitter) })
	})
	return out.Stream()
}

// An Input is a stream that an operator reads.
type Input[K, V any] struct {
	port *graph.Port
}

// AddInput has an operator read a stream.
func (o *Operator) AddInput[K, V any](stream Stream[K, V]) Input[K, V] {
	if stream.builder != o.builder {
		o.Require(false, "its input is a zero Stream, or belongs to another topology")
		return Input[K, V]{}
	}
	o.node.Inputs = append(o.node.Inputs, stream.port)
	o.partitioned = o.partitioned && stream.partitioned
	return Input[K, V]{stream.port}
}

type consumer[K, V any] struct {
	op     *flow.Operator
	handle func(*Record[K, V]) error
}

// Open sets the function that handles the input's records. The record is shared with
// other operators, and is valid during the call only: handle must neither change nor
// keep it. An error or a panic undoes all that the record did in this task, and makes
// it a dead letter.
func (in Input[K, V]) Open(ctx *Context, handle func(*Record[K, V]) error) {
	consumers := ctx.op.Scope.Consumers
	consumers[in.port.ID] = append(consumers[in.port.ID], consumer[K, V]{ctx.op, handle})
}

// An Output is a stream that an operator writes.
type Output[K, V any] struct {
	stream Stream[K, V]
}

// AddOutput gives an operator an output. The label says what it carries, in the
// plural: "late records".
func (o *Operator) AddOutput[K, V any](label string) Output[K, V] {
	o.builder.ports++
	port := &graph.Port{ID: o.builder.ports, Node: o.node, Label: label}
	o.node.Outputs = append(o.node.Outputs, port)
	return Output[K, V]{Stream[K, V]{builder: o.builder, port: port, partitioned: o.partitioned}}
}

// Stream returns the output for other operators to read.
func (out Output[K, V]) Stream() Stream[K, V] { return out.stream }

// Open returns the output's emitter in one task.
func (out Output[K, V]) Open(ctx *Context) *Emitter[K, V] {
	e := &Emitter[K, V]{ctx: ctx, scope: ctx.op.Scope}
	// Operators open last to first, so every reader is here, in reverse.
	readers := e.scope.Consumers[out.stream.port.ID]
	for _, reader := range slices.Backward(readers) {
		e.consumers = append(e.consumers, reader.(consumer[K, V]))
	}
	return e
}

// An Emitter passes records to the operators that read an output, by direct calls.
// A record that is emitted with no record in hand, as from [Context.OnAdvance], fails
// or succeeds on its own.
type Emitter[K, V any] struct {
	ctx       *Context
	scope     *flow.Scope
	consumers []consumer[K, V]
	scratch   Record[K, V]
}

// Emit sends a new record.
func (e *Emitter[K, V]) Emit(key K, value V, meta *Meta) {
	e.scratch.Key, e.scratch.Value, e.scratch.Meta = key, value, *meta
	e.Forward(&e.scratch)
}

// Forward sends a record without copying it.
func (e *Emitter[K, V]) Forward(r *Record[K, V]) {
	scope := e.scope
	if !scope.Attempting() {
		e.ctx.Attempt(r, func() error { e.Forward(r); return nil })
		return
	}
	caller, dropped, byAll := scope.Running, scope.Dropped, math.MaxInt
	for _, c := range e.consumers {
		if scope.Failed() {
			break
		}
		before := scope.Dropped
		scope.Running = c.op
		if err := c.handle(r); err != nil {
			c.op.Fail(err)
		}
		byAll = min(byAll, scope.Dropped-before)
	}
	// A record is filtered only if every branch leaves it out, and then once.
	for scope.Running = caller; scope.Dropped-dropped > byAll; {
		e.ctx.op.Count(flow.Spared)
	}
}

// Stop wraps an error so that, returned by an operator, it stops the service instead
// of making a dead letter. Nothing since the last commit is committed.
func Stop(err error) error { return flow.StopError{Err: err} }

// Setting formats one of [Spec.Settings].
func Setting[T any](name string, value T) string { return fmt.Sprintf("%s=%v", name, value) }

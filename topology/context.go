package topology

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A Context is one operator in one task. All of a task's callbacks run one at a time.
type Context struct {
	op   *flow.Operator
	node *graph.Node
}

// State returns the log in which a stateful operator opens its tables and buffers.
// They are empty until [Context.OnStart].
func (c *Context) State() *changelog.Log { return c.op.Log }

// OnStart sets the function that runs once state is restored, before any other callback of any
// operator in the task. It is the place to read state into memory, and must not emit.
func (c *Context) OnStart(start func()) { c.op.Start = start }

// Journal lets an operator have changes to its own memory undone when a record fails.
func (c *Context) Journal() *changelog.Journal { return &c.op.Scope.Journal }

// Now returns the wall clock, in epoch milliseconds. It stands still during a callback.
func (c *Context) Now() int64 { return c.op.Scope.Now }

// SharedInput reports whether several sources of this task read the same topic.
func (c *Context) SharedInput() bool { return c.op.Scope.SharedInput }

// Partition returns the number of the task within its stage.
func (c *Context) Partition() int32 { return c.op.Scope.Partition }

// Incarnation identifies the service's state, on every instance, until the service is reset.
// A position that is kept in another system is valid only under the same incarnation.
func (c *Context) Incarnation() string { return c.op.Scope.Incarnation }

// OriginText renders an origin as "topic:partition:offset".
func (c *Context) OriginText(o Origin) string {
	topic, known := c.op.Scope.SourceTopics[o.source]
	if !known {
		return c.op.Name // made by a timer or a merge of many records
	}
	return flow.OriginText(topic, o.Partition, o.Offset)
}

// CountFiltered accounts for a record that is dropped on purpose.
func (c *Context) CountFiltered() { c.op.Count(flow.Filtered) }

// CountSkipped accounts for an input record that holds nothing for this topology.
func (c *Context) CountSkipped() { c.op.Skip() }

// CountLate accounts for a record that goes to a late output.
func (c *Context) CountLate() { c.op.Count(flow.Late) }

// Progress is how far event time has come at an operator's inputs.
type Progress struct {
	// Watermark says that windows ending at or before it are complete.
	Watermark int64
	// Horizon is Watermark or, while all inputs are idle, further by the wall time that
	// has passed. An operator finishes what it has waiting up to here, but advances no
	// further than the last such thing, so that silence alone makes nothing late.
	Horizon int64
	// Drained says that the inputs have been read to the end of a drain. Greatest is
	// then the greatest event time that they held, or NoTime.
	Drained  bool
	Greatest int64
}

// Standing is an operator's answer to [Progress].
type Standing struct {
	// Reached is how far the operator has taken time itself, beyond the watermark, or
	// NoTime.
	Reached int64
	// Hold is the earliest event time that it may yet emit from what it keeps, or
	// Never. Downstream, time waits there.
	Hold int64
	// Waiting says that it has work that a drain must wait for.
	Waiting bool
}

// OnAdvance sets the function that does the work that time has made due. It runs
// after each batch of input, after each reply, before each commit, and several times
// a second regardless.
func (c *Context) OnAdvance(advance func(Progress) Standing) {
	var clock flow.IdleClock
	c.op.Advance = func(p flow.Progress) flow.Progress {
		drained := p.State == flow.Finished
		standing := advance(Progress{p.Watermark, clock.Horizon(p, c.op.Scope), drained, p.Greatest})
		if drained && !standing.Waiting && !c.op.Yielded {
			p.Watermark = max(p.Watermark, min(standing.Reached, standing.Hold))
			return p
		}
		if drained {
			p.State = flow.Active
		}
		p.Hold = min(p.Hold, standing.Hold)
		p.Watermark = min(max(p.Watermark, standing.Reached), p.Hold)
		return p
	}
}

// Yield reports whether OnAdvance should return for now, so that a burst of due work
// cannot delay commits. Ask before each piece of work. After true, OnAdvance is called
// again before the task reads more input.
func (c *Context) Yield() bool {
	c.op.Yielded = c.op.Yielded || !c.op.Scope.Step()
	return c.op.Yielded
}

// OnFlush sets the function that runs before each commit. It must emit or store
// whatever the operator keeps only in memory.
func (c *Context) OnFlush(flush func()) { c.op.Flush = flush }

// SetFull pauses the task's input, or resumes it. A paused input is never idle.
func (c *Context) SetFull(full bool) { c.op.Full = full }

// Go runs call on a goroutine of its own, where it may block but must not touch the
// task. The function that it returns then runs in the task. If the task ends first,
// the context is cancelled and the reply dropped. A panic stops the service.
func (c *Context) Go(call func(context.Context) (reply func())) {
	c.op.Calls.Begin(c.Now())
	c.op.Scope.Calls = append(c.op.Scope.Calls, func(ctx context.Context) (reply func()) {
		defer func() {
			if value := recover(); value != nil {
				err := flow.PanicError(value)
				reply = func() { c.op.Fail(err) }
			}
		}()
		began := time.Now()
		inTask, took := call(ctx), time.Since(began)
		return func() {
			c.op.Calls.End(c.Now(), took)
			c.op.Protect(inTask)
		}
	})
}

// Warn logs trouble that the operator is waiting out. Repeats are held back.
func (c *Context) Warn(err error) {
	c.op.Warning = err
	c.op.Calls.Fail(err)
}

// Fail fails the record in hand, as returning err from its handler would. With no
// record in hand it stops the service.
func (c *Context) Fail(err error) { c.op.Fail(err) }

// Attempt runs work as a unit, and reports whether it succeeded. If it fails or
// panics, here or downstream, its effects are undone and subject becomes a dead letter.
func (c *Context) Attempt[K, V any](subject *Record[K, V], work func() error) bool {
	outermost := !c.op.Scope.Attempting()
	return c.attempt(work, func() flow.Subject { return subjectOf(c, subject, outermost) })
}

// AttemptRow is [Context.Attempt] for one row of the input record in hand, in an operator
// that reads a source directly. The dead letter's value is row or, if that is nil,
// the whole original.
func (c *Context) AttemptRow(row []byte, work func() error) bool {
	return c.attempt(work, func() flow.Subject {
		subject := c.op.Scope.Original()
		if row != nil {
			subject.Value, subject.Replay = row, flow.ReplayRow
		}
		return subject
	})
}

func (c *Context) attempt(work func() error, subject func() flow.Subject) bool {
	return c.op.Attempt(func() {
		if err := work(); err != nil {
			c.op.Fail(err)
		}
	}, subject)
}

func subjectOf[K, V any](c *Context, r *Record[K, V], outermost bool) flow.Subject {
	return flow.Subject{
		Replay: c.op.Scope.ReplayOfRow(outermost),
		Key:    readable(codec.Text[K](), r.Key), Value: readable(codec.JSON[V](), r.Value),
		Headers: r.Headers, Origin: c.OriginText(r.Origin),
	}
}

// readable must not fail, even if encoding this very value is what failed.
func readable[T any](preferred codec.Codec[T], value T) (text []byte) {
	defer func() {
		if recover() != nil || text == nil {
			text = fmt.Appendf(nil, "%+v", value)
		}
	}()
	if encoded, err := preferred.Append(nil, &value); err == nil {
		return encoded
	}
	return nil
}

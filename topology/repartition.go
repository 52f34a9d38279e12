package topology

import (
	"fmt"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
)

// KeyBy gives each record a new key and repartitions by it, under name. Every operator
// that reads the result shares this one shuffle.
func (s Stream[K, V]) KeyBy[K2 comparable](name string, keyOf func(V) K2) Stream[K2, V] {
	return s.Rekey(keyOf).Repartition(name)
}

// Repartition sends each record to the task that owns its key, through an internal
// topic named after name. All repartitioned streams with one key type are
// co-partitioned. Records from one source partition keep their order, and watermarks
// cross with them. Keys take codec.Key's form and values codec.Binary's.
func (s Stream[K, V]) Repartition(name string) Stream[K, V] {
	rows := RecordCodec[K, V]()

	sender := NewOperator(s.builder, Spec{Kind: "Repartition", Name: name})
	sender.node.Sends, sender.node.Rows = true, codec.ShapeOf[K, V]()
	sender.Check(codec.Check(rows))
	in := sender.AddInput(s)
	sender.OnOpen(func(ctx *Context) {
		row := make([]byte, 0, 64)
		in.Open(ctx, func(r *Record[K, V]) (err error) {
			if row, err = rows.Append(row[:0], r); err != nil {
				return err
			}
			fields := flow.Reader{Data: row}
			return ctx.op.Shuffle.Add(fields.Bytes(), row)
		})
	})

	receiver := NewOperator(sender.builder, Spec{Kind: "Receive", Name: name, KeepsKeys: true})
	receiver.node.Sender = sender.node
	out := receiver.AddOutput[K, V]("records")
	receiver.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		var r Record[K, V]
		forward, subject := func() { emitter.Forward(&r) }, func() flow.Subject { return subjectOf(ctx, &r, true) }
		ctx.op.Receive = func(row []byte) {
			ctx.op.Scope.Decoded = &r
			if err := rows.Decode(row, &r); err != nil {
				ctx.Fail(fmt.Errorf("a repartitioned row does not fit its Go type; drain with the build that wrote it: %w", err))
				return
			}
			ctx.op.Attempt(forward, subject)
		}
	})
	shuffled := out.Stream()
	shuffled.unshuffled = s.port
	return shuffled
}

// AsRepartitioned returns a record in [RecordCodec]'s form if it has just arrived in that form, and
// otherwise nil. That spares an operator which stores it the encoding. The bytes must not be kept.
func (c *Context) AsRepartitioned[K, V any](r *Record[K, V]) []byte {
	if decoded, _ := c.op.Scope.Decoded.(*Record[K, V]); decoded != r {
		return nil
	}
	return c.op.Scope.Row
}

// Partitioned returns the stream itself if it is partitioned by key already, and else
// repartitions it under name. An operator with keyed state calls it on each input.
func (s Stream[K, V]) Partitioned(name string) Stream[K, V] {
	if s.partitioned {
		return s
	}
	return s.Repartition(name)
}

// BeforeRepartition is for operators that combine records before they shuffle them.
// It returns the records before they are placed by key, if that is still to come or
// has only just happened. A repartition that is left without readers is dropped.
func (s Stream[K, V]) BeforeRepartition() (unplaced Stream[K, V], ok bool) {
	if s.unshuffled == nil {
		return s, !s.partitioned
	}
	s.port.Bypassed = true
	return Stream[K, V]{builder: s.builder, port: s.unshuffled}, true
}

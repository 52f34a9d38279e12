package processors

import (
	"context"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Scan emits each row of a table in another system, once in the life of the service's state. One
// task reads it page by page, and its cursor commits with the rows, so a restart resumes it. An
// outage is waited out, and a drain waits for the last page.
//
// A nil scanner suspends the scan, and leaves the topology as it is. The stream has no key and no
// event time, and rows are as they were when their page was read: to combine them with change
// events, let a change win whichever comes first.
func Scan[V any](b *topology.Builder, name string, scanner topology.Scanner[V]) topology.Stream[struct{}, V] {
	o := topology.NewOperator(b, topology.Spec{Kind: "Scan", Name: name, Stateful: true, Standalone: true, Removable: true})
	out := o.AddOutput[struct{}, V]("rows")
	o.OnOpen(func(ctx *topology.Context) {
		s := &scanTask[V]{
			ctx: ctx, scanner: scanner, out: out.Open(ctx),
			stored: changelog.NewTable[struct{}, scanPosition](ctx.State(), "position"),
			caller: caller{ctx: ctx, trouble: "the scan failed, and waits until it works"},
		}
		// Merged with another stream, the operator is in all of that stream's tasks.
		if scanner != nil && ctx.Partition() == 0 {
			ctx.OnStart(func() { s.position, _ = s.stored.Get(struct{}{}) })
			ctx.OnAdvance(s.advance)
		}
	})
	return out.Stream()
}

type scanPosition struct {
	Cursor string
	Done   bool
}

type scanTask[V any] struct {
	ctx      *topology.Context
	scanner  topology.Scanner[V]
	out      *topology.Emitter[struct{}, V]
	caller   caller
	position scanPosition
	stored   *changelog.Table[struct{}, scanPosition]
}

func (s *scanTask[V]) advance(topology.Progress) topology.Standing {
	if !s.position.Done && s.caller.ready() {
		var page topology.Page[V]
		cursor := s.position.Cursor
		s.caller.start(func(ctx context.Context) (err error) {
			page, err = s.scanner(ctx, cursor)
			return err
		}, func() { s.emit(page) })
	}
	return topology.Standing{Reached: topology.NoTime, Hold: topology.Never, Waiting: !s.position.Done}
}

func (s *scanTask[V]) emit(page topology.Page[V]) {
	meta := topology.Meta{Time: s.ctx.Now(), Watermark: topology.NoTime}
	// These go first, so that they make a run of dead letters only if no row is good.
	for _, row := range page.Unreadable {
		s.ctx.DeadLetter(&topology.Record[[]byte, []byte]{Key: row.Key, Value: row.Value, Meta: meta}, row.Cause)
	}
	for _, row := range page.Rows {
		s.out.Emit(struct{}{}, row, &meta)
	}
	s.position = scanPosition{page.Next, page.Next == ""}
	s.stored.Put(struct{}{}, s.position)
}

package topology

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/flow"
)

const (
	// A time this far ahead of both its Kafka timestamp and its partition needs a
	// second record to confirm it.
	suspiciousLead = int64(time.Minute / time.Millisecond)
	// A time this far ahead of its Kafka timestamp is wrong in any time zone.
	impossibleLead = int64(24 * time.Hour / time.Millisecond)
)

// A TimeOption changes how [Stream.EventTime] treats a stream.
type TimeOption int

const (
	// UndatedIsLate lets through a record whose time is zero or over a day ahead, with
	// the time NoTime. It is late for every window.
	UndatedIsLate TimeOption = iota + 1
	// FollowClock has the watermark of an idle partition follow the wall clock without
	// limit, so that timers fire in silence. A backlog that arrives afterwards is late.
	FollowClock
)

// EventTime gives each record its event time, and each source partition a watermark:
// its greatest time so far, less delay. It must come before any merge or repartition.
//
// One wrongly dated record cannot make the others late. A time that is zero, or over a
// day ahead of the record's Kafka timestamp, is a dead letter. A time that is over a
// minute ahead of both that timestamp and the partition moves the watermark only once
// the next record confirms it.
func (s Stream[K, V]) EventTime(timeOf func(V) time.Time, delay time.Duration, options ...TimeOption) Stream[K, V] {
	o := NewOperator(s.builder, Spec{Kind: "EventTime", Settings: []string{Setting("delay", delay)}})
	o.node.AssignsTime = true
	o.Require(timeOf != nil, "the function is nil")
	o.Require(delay >= 0 && delay%time.Millisecond == 0, "delay is %v; want whole milliseconds, zero or more", delay)
	in, out := o.AddInput(s), o.AddOutput[K, V]("records")
	o.OnOpen(func(ctx *Context) {
		clock := newPartitionClock(ctx.op.Scope, delay.Milliseconds(), options)
		ctx.op.Advance, ctx.op.Checkpoint = clock.advance, clock
		emitter := out.Open(ctx)
		in.Open(ctx, func(r *Record[K, V]) error {
			// Changing the record and changing it back saves a copy of its value.
			stamp, watermark := r.Time, r.Watermark
			err := clock.observe(timeOf(r.Value), &r.Meta)
			if err == nil {
				emitter.Forward(r)
			}
			r.Time, r.Watermark = stamp, watermark
			return err
		})
	})
	return out.Stream()
}

// A partitionClock keeps the watermark of one source partition.
type partitionClock struct {
	scope                      *flow.Scope
	delay                      int64
	undatedIsLate, followClock bool

	clockReading
	undo     []clockReading
	lastSeen uint64 // for Journal.Settled

	// The reading when it last changed, and the wall time of that.
	moved   clockReading
	movedAt int64
}

type clockReading struct {
	greatest  int64
	watermark int64 // kept apart from greatest, so that a longer delay cannot take it back
	suspect   int64 // the previous record's time, if it awaits confirmation
}

func newPartitionClock(scope *flow.Scope, delay int64, options []TimeOption) *partitionClock {
	c := &partitionClock{scope: scope, delay: delay, clockReading: clockReading{NoTime, NoTime, NoTime}, undo: make([]clockReading, 0, 1)}
	for _, option := range options {
		c.undatedIsLate = c.undatedIsLate || option == UndatedIsLate
		c.followClock = c.followClock || option == FollowClock
	}
	return c
}

// observe replaces meta's Kafka timestamp with the event time.
func (c *partitionClock) observe(at time.Time, meta *Meta) error {
	stamp := meta.Time
	if stamp <= 0 {
		stamp = c.scope.Now // the producer set none
	}
	meta.Time, meta.Watermark = at.UnixMilli(), c.watermark
	// Compared in seconds first, because milliseconds overflow for absurd times.
	if seconds := at.Unix(); seconds <= zeroTimeSeconds || seconds > Never/2000 || meta.Time-impossibleLead > stamp {
		meta.Time = NoTime
		return c.undated(at, stamp)
	}

	next := c.clockReading
	next.suspect = NoTime
	if c.suspect != NoTime && c.suspicious(meta.Time, stamp, next.greatest) {
		next.greatest = max(next.greatest, min(c.suspect, meta.Time))
	}
	if c.suspicious(meta.Time, stamp, next.greatest) {
		next.suspect = meta.Time
	} else {
		next.greatest = max(next.greatest, meta.Time)
	}
	if next == c.clockReading {
		return nil
	}
	if next.greatest != NoTime {
		next.watermark = max(next.watermark, next.greatest-c.delay)
	}
	c.scope.SourceTime = max(c.scope.SourceTime, next.watermark)
	if c.scope.Journal.Settled(&c.lastSeen) {
		c.undo = c.undo[:0]
	}
	c.scope.Journal.Record(c, uint64(len(c.undo)))
	c.undo, c.clockReading = append(c.undo, c.clockReading), next
	return nil
}

var zeroTimeSeconds = time.Time{}.Unix()

func (c *partitionClock) suspicious(at, stamp, greatest int64) bool {
	return at-suspiciousLead > max(stamp, greatest)
}

func (c *partitionClock) undated(at time.Time, stamp int64) error {
	switch {
	case c.undatedIsLate:
		return nil
	case at.IsZero():
		return errors.New("the record has no event time")
	case at.Unix() < zeroTimeSeconds:
		return errors.New("the event time is before the year 1")
	}
	return fmt.Errorf("event time %s is over a day ahead of the record's Kafka timestamp %s; check its unit and the producer's clock",
		at.UTC().Format(time.RFC3339), time.UnixMilli(stamp).UTC().Format(time.RFC3339))
}

// Undo takes back one observation.
func (c *partitionClock) Undo(mark uint64) { c.clockReading = c.undo[mark] }

// advance gets Idle from the source whenever the partition is caught up.
func (c *partitionClock) advance(p flow.Progress) flow.Progress {
	if c.movedAt == 0 || c.greatest != c.moved.greatest {
		c.moved, c.movedAt = c.clockReading, c.scope.Now
	}
	silence := c.scope.Observed - c.movedAt
	switch {
	case p.State != flow.Idle:
	case silence < c.scope.IdleTimeout:
		p.State, p.Empty = flow.Active, c.greatest == NoTime && c.suspect == NoTime
	case c.followClock && c.moved.watermark != NoTime:
		// In whole seconds, to commit no more often than that.
		c.watermark = max(c.watermark, c.moved.watermark+silence-silence%1000)
	}
	c.scope.SourceTime = max(c.scope.SourceTime, c.watermark)
	p.Watermark, p.Greatest, p.Hold = c.watermark, c.greatest, Never
	if c.greatest == NoTime {
		p.Greatest = c.suspect
	}
	return p
}

// Save writes varint(greatest) | varint(watermark) | varint(suspect).
func (c *partitionClock) Save(dst []byte) []byte {
	return binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, c.greatest), c.watermark), c.suspect)
}

// Load is the inverse of Save.
func (c *partitionClock) Load(data []byte) error {
	in := flow.Reader{Data: data}
	c.clockReading = clockReading{in.Varint(), in.Varint(), in.Varint()}
	return in.Err
}

package processors

import (
	"strconv"

	"github.com/millrace-go/millrace/topology"
)

// The values of a late record's "reason" header.
const (
	ReasonLate      = "late"
	ReasonUnmatched = "unmatched"
)

// LateHeaders returns the names of the headers on a late record: "origin" is its input
// record as "topic:partition:offset"; "window" is "[start,end)", or "none" if it has no
// time; "watermark" is what had closed that window; "reason" is [ReasonLate] or
// [ReasonUnmatched].
func LateHeaders() []string { return []string{"origin", "window", "watermark", "reason"} }

// emitLate sends r to a late output. The window is zero for a record without a time.
func emitLate[K, V any](ctx *topology.Context, out *topology.Emitter[K, V], r *topology.Record[K, V], window Window, reason string) {
	windowText, watermark, meta := "none", r.Watermark, r.Meta
	if window != (Window{}) {
		windowText, watermark = window.String(), max(watermark, window.End)
	}
	watermarkText := "none"
	if watermark != topology.NoTime {
		watermarkText = strconv.FormatInt(watermark, 10)
	}
	if reason == ReasonUnmatched {
		meta = window.resultMeta(&meta)
	}
	meta = meta.WithoutHeaders(LateHeaders()...)
	meta.Headers = append(meta.Headers,
		topology.Header{Key: "origin", Value: []byte(ctx.OriginText(r.Origin))},
		topology.Header{Key: "window", Value: []byte(windowText)},
		topology.Header{Key: "watermark", Value: []byte(watermarkText)},
		topology.Header{Key: "reason", Value: []byte(reason)},
	)
	ctx.CountLate()
	out.Emit(r.Key, r.Value, &meta)
}

// emitWindowless accounts for a record that no window holds: it has no time, or lies
// between hopping windows that leave gaps. The latter is filtered, unless it is behind its
// watermark by more than lateness.
func emitWindowless[K, V any](ctx *topology.Context, out *topology.Emitter[K, V], r *topology.Record[K, V], lateness int64) {
	if r.Time == topology.NoTime || r.Time+lateness < r.Watermark {
		emitLate(ctx, out, r, Window{}, ReasonLate)
	} else {
		ctx.CountFiltered()
	}
}

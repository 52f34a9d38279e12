package task

import (
	"encoding/binary"
	"time"

	"github.com/millrace-go/millrace/internal/flow"
)

const (
	// A topic that is read back keeps its records this long after they were read.
	keptAfterReading = int64(7 * 24 * time.Hour / time.Millisecond)
	markInterval     = int64(24 * time.Hour / time.Millisecond)
)

// A readHistory notes, once a day, how far an input has been read.
type readHistory struct {
	input   *Input
	expired int64
	marks   []readMark
}

type readMark struct{ at, offset int64 }

// Save brings the history up to date, and writes varint(expired) | { varint(at) | varint(offset) }.
func (h *readHistory) Save(dst []byte) []byte {
	now, last := h.input.task.scope.Now, readMark{offset: h.expired}
	if len(h.marks) > 0 {
		last = h.marks[len(h.marks)-1]
	}
	if h.input.Offset > last.offset && now-last.at >= markInterval {
		h.marks = append(h.marks, readMark{now, h.input.Offset})
	}
	for len(h.marks) > 0 && now-h.marks[0].at >= keptAfterReading {
		h.expired, h.marks = h.marks[0].offset, h.marks[1:]
	}
	dst = binary.AppendVarint(dst, h.expired)
	for _, mark := range h.marks {
		dst = binary.AppendVarint(binary.AppendVarint(dst, mark.at), mark.offset)
	}
	return dst
}

// Load is the inverse of Save.
func (h *readHistory) Load(data []byte) error {
	fields := flow.Reader{Data: data}
	for h.expired, h.marks = fields.Varint(), nil; fields.More(); {
		h.marks = append(h.marks, readMark{fields.Varint(), fields.Varint()})
	}
	return fields.Err
}

func (in *Input) expendable() int64 {
	switch {
	case in.IsShuffle():
		return in.Offset
	case in.history != nil:
		return in.history.expired
	}
	return 0
}

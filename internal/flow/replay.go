package flow

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A dead letter without a "replay" header holds its original record. Otherwise that header is one
// of these, or "repartition:<topic>:<row in base64>" for a row that failed behind a shuffle.
const (
	// ReplayRow marks one row of the original.
	ReplayRow = "row"
	// ReplayNever marks a result or a timer, which no input can bring back.
	ReplayNever = "never"

	// ReplayTo, with an operator's name after it, marks an original that the topic's other readers have had.
	ReplayTo = "to:"

	replayRepartition = "repartition:"
)

// A record of a replay topic is the original, in the partition of the same number, with the
// dead letter's "origin" and "replay" headers and these.
const (
	// LetterHeader is the dead letter's own place, as an origin.
	LetterHeader = "dead-letter"
	// OnlyHeader is the one row to replay.
	OnlyHeader = "dead-letter-row"
)

// IsDeadLetterHeader reports whether a header is the engine's, on a dead letter or its replay.
func IsDeadLetterHeader(name string) bool {
	switch name {
	case "origin", "operator", "cause", "replay", "truncated", LetterHeader, OnlyHeader:
		return true
	}
	return false
}

// Header returns the value of a record's last header called name.
func Header(r *kgo.Record, name string) string {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// ParseOrigin is the inverse of OriginText.
func ParseOrigin(text string) (topic string, partition int32, offset int64, err error) {
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		p, partitionErr := strconv.ParseUint(parts[1], 10, 31)
		o, offsetErr := strconv.ParseUint(parts[2], 10, 63)
		if partitionErr == nil && offsetErr == nil {
			return parts[0], int32(p), int64(o), nil
		}
	}
	return "", 0, 0, fmt.Errorf("%q is not topic:partition:offset", text)
}

// ReplayOfRow returns the "replay" header of a record that is not an original.
func (s *Scope) ReplayOfRow(outermost bool) string {
	if s.Row == nil || !outermost {
		return ReplayNever
	}
	return replayRepartition + s.RowTopic + ":" + base64.StdEncoding.EncodeToString(s.Row)
}

// ParseRepartitioned reads a "replay" header that ReplayOfRow made.
func ParseRepartitioned(header string) (topic string, row []byte, ok bool) {
	rest, ok := strings.CutPrefix(header, replayRepartition)
	topic, encoded, _ := strings.Cut(rest, ":")
	row, err := base64.StdEncoding.DecodeString(encoded)
	return topic, row, ok && err == nil
}

// A Replay says which rows of a replayed record count.
type Replay struct {
	// Only is the one row to replay, or nil for all.
	Only []byte
	// To is the one operator to replay to, or empty for all.
	To string
	// LaterChange returns the value of the last record that has changed a row since.
	LaterChange func(by *Operator, id []byte) (value []byte, found bool)
}

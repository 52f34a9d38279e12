package flow

import (
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
)

// A SourceID stands for an input topic in stored and shuffled rows. It comes from
// the topic's declared name, so it survives changes to the topology.
type SourceID uint32

// SourceIDOf returns the ID of the topic declared as name.
func SourceIDOf(name string) SourceID { return SourceID(crc32.ChecksumIEEE([]byte(name))) }

// OriginText renders the value of an "origin" header.
func OriginText(topic string, partition int32, offset int64) string {
	return topic + ":" + strconv.Itoa(int(partition)) + ":" + strconv.FormatInt(offset, 10)
}

// A Subject is what a dead letter shows of the record that failed.
type Subject struct {
	Key, Value []byte
	Headers    []kgo.RecordHeader
	Origin     string
	// Replay is the value of the "replay" header, or empty if the subject is the original.
	Replay string
}

// Original returns the input record in hand, as it came.
func (s *Scope) Original() Subject {
	m := s.Message
	subject := Subject{Key: m.Key, Value: m.Value, Headers: m.Headers, Origin: OriginText(m.Topic, m.Partition, m.Offset)}
	if s.Replay != nil && s.Replay.Only != nil {
		subject.Value, subject.Replay = s.Replay.Only, ReplayRow
	} else if s.Replay != nil && s.Replay.To != "" {
		subject.Replay = ReplayTo + s.Replay.To
	}
	return subject
}

// A StopError stops the service instead of making a dead letter.
type StopError struct{ Err error }

func (e StopError) Error() string { return e.Err.Error() }
func (e StopError) Unwrap() error { return e.Err }

type attempts struct {
	root    *Operator // made the outermost attempt; nil outside any
	failure error
	culprit *Operator
	neutral bool // the innermost attempt proves nothing about the input's health
}

// Failed reports whether the record in hand is lost already, so that further work
// on it is wasted.
func (s *Scope) Failed() bool { return s.attempts.failure != nil }

// Attempting reports whether a record is in hand.
func (s *Scope) Attempting() bool { return s.attempts.root != nil }

// Fail marks the record in hand as failed; the first cause wins. With no record in
// hand there is nothing to undo or blame, and the service stops.
func (o *Operator) Fail(err error) {
	s := o.Scope
	_, stop := errors.AsType[StopError](err)
	stop = stop || errors.Is(err, codec.ErrMisconfigured)
	if s.Fatal == nil && (stop || !s.Attempting() || errors.Is(err, changelog.ErrUnreadable) || errors.Is(err, codec.ErrUnavailable)) {
		s.Fatal = fmt.Errorf("%s: %w", o.Name, err)
		if s.Message != nil {
			s.Fatal = fmt.Errorf("%w (at %s)", s.Fatal, s.Original().Origin)
		}
	}
	if s.attempts.failure == nil {
		s.attempts.failure, s.attempts.culprit = err, o
	}
}

// Skip counts an input record that holds nothing for this topology. It neither
// extends nor ends a run of dead letters.
func (o *Operator) Skip() {
	o.Count(Skipped)
	o.Scope.attempts.neutral = true
}

// Attempt runs work on one record. If it fails or panics, all that it did is undone
// and subject goes to the dead-letter topic. Attempts nest: a row of a message can
// fail alone.
func (o *Operator) Attempt(work func(), subject func() Subject) bool {
	s, a := o.Scope, &o.Scope.attempts
	if s.Failed() {
		return false
	}
	outermost := a.root == nil
	if outermost {
		a.root = o
	}
	savepoint := s.Journal.Begin()
	a.neutral = false
	o.Protect(work)
	succeeded := !s.Failed()
	switch {
	case s.Fatal != nil:
		if outermost && (o.Consume != nil || o.Receive != nil) && errors.Is(s.Fatal, codec.ErrUnavailable) {
			// An input can simply be read again. Anything else needs the task rebuilt.
			s.Journal.Rollback(savepoint)
			o.Warning, s.Stalled, s.Fatal, a.failure = fmt.Errorf("records wait: %w", s.Fatal), true, nil, nil
		}
	case !succeeded:
		s.Journal.Rollback(savepoint)
		s.deadLetter(subject())
	case !a.neutral:
		a.root.Streak = 0
	}
	a.neutral = true
	s.Journal.End()
	if outermost {
		a.root = nil
	}
	return succeeded
}

// Protect runs work as this operator, and turns a panic into a failure.
func (o *Operator) Protect(work func()) {
	s := o.Scope
	caller := s.Running
	defer func() {
		if value := recover(); value != nil {
			s.Running.Fail(PanicError(value))
		}
		s.Running = caller
	}()
	s.Running = o
	work()
}

// PanicError describes a recovered panic by its value and the line that raised it.
// The deferred function that recovered must call it directly.
func PanicError(value any) error {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Errorf("panic at %s:%d: %v", frame.File[strings.LastIndexByte(frame.File, '/')+1:], frame.Line, value)
		}
	}
}

const maxCauseBytes = 1000

func (s *Scope) deadLetter(subject Subject) {
	a := &s.attempts
	cause := a.failure.Error()
	if len(cause) > maxCauseBytes {
		cause = strings.ToValidUTF8(cause[:maxCauseBytes], "") + "..."
	}
	own := []kgo.RecordHeader{
		{Key: "origin", Value: []byte(subject.Origin)},
		{Key: "operator", Value: []byte(a.culprit.Name)},
		{Key: "cause", Value: []byte(cause)},
	}
	if subject.Replay != "" {
		own = append(own, kgo.RecordHeader{Key: "replay", Value: []byte(subject.Replay)})
	}
	kept := slices.DeleteFunc(slices.Clone(subject.Headers), func(h kgo.RecordHeader) bool {
		return IsDeadLetterHeader(h.Key)
	})
	letter := kgo.Record{Partition: ByKey, Key: subject.Key, Value: subject.Value, Headers: append(kept, own...)}
	if limit := s.DeadLetters.Limit; RecordSize(&letter) > limit {
		// The origin header still leads to the whole record.
		if len(subject.Replay) > limit/4 || subject.Replay == ReplayRow {
			own[len(own)-1].Value = []byte(ReplayNever)
		}
		letter.Headers = slices.Concat(own, []kgo.RecordHeader{{Key: "truncated", Value: []byte(strconv.Itoa(len(letter.Value)))}})
		letter.Key = letter.Key[:min(len(letter.Key), limit/4)]
		letter.Value = letter.Value[:min(len(letter.Value), limit/4)]
	}
	s.Send(s.DeadLetters, &letter)
	a.culprit.Count(DeadLettered)
	a.root.Streak++
	a.root.LastFailure = a.culprit.Name + ": " + cause + " (at " + subject.Origin + ")"
	a.failure, a.culprit = nil, nil
}

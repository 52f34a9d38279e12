package driver

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/recordbatch"
	"github.com/millrace-go/millrace/internal/task"
)

// A Sample is the beginning of a committed late record or dead letter.
type Sample struct {
	At                time.Time
	Topic, Key, Value string
	// Headers are those that the engine set.
	Headers map[string]string
}

const (
	maxSamples     = 20
	maxSampleBytes = 2000
)

// unconfirmed is what was seen of the commit in flight, to be shown only if that succeeds.
type unconfirmed struct {
	late, dead []Sample
	queries    []*pendingQuery
}

// observe must directly follow Host.Commit.
func (l *loop) observe() {
	l.evaluateQueries()
	l.unconfirmed.late, l.unconfirmed.dead = l.packer.samples.take()
}

// A sampler keeps the first late records and dead letters of a commit.
type sampler struct {
	deadLetters string // the topic
	late, dead  []Sample
}

func (s *sampler) consider(out *flow.Outgoing, body []byte) {
	if out.To.Topic == s.deadLetters {
		s.dead = addSample(s.dead, out, body, "origin", "operator", "cause")
	} else if out.Late {
		s.late = addSample(s.late, out, body, "origin", "window", "watermark", "reason")
	}
}

// take returns the samples newest first.
func (s *sampler) take() (late, dead []Sample) {
	late, dead, s.late, s.dead = s.late, s.dead, nil, nil
	slices.Reverse(late)
	slices.Reverse(dead)
	return late, dead
}

// addSample passes over a record that lacks one of the headers.
func addSample(samples []Sample, out *flow.Outgoing, body []byte, headers ...string) []Sample {
	if len(samples) == maxSamples {
		return samples
	}
	var r kgo.Record
	recordbatch.ReadBody(body, &r)
	own := map[string]string{}
	for _, h := range r.Headers {
		if slices.Contains(headers, h.Key) {
			own[h.Key] = beginning(h.Value)
		}
	}
	if len(own) < len(headers) {
		return samples
	}
	return append(samples, Sample{time.Now(), out.To.Topic, beginning(r.Key), beginning(r.Value), own})
}

func beginning(data []byte) string {
	if len(data) > maxSampleBytes {
		return string(data[:maxSampleBytes]) + "…"
	}
	return string(data)
}

// confirm follows a commit that succeeded.
func (l *loop) confirm(commit task.Commit) {
	seen := l.unconfirmed
	l.unconfirmed = unconfirmed{}
	recent := func(newer, older []Sample) []Sample {
		all := slices.Concat(newer, older) // a copy, since readers share older
		return all[:min(len(all), maxSamples)]
	}
	l.monitor.update(func(s *Status) {
		if len(commit.Offsets) > 0 {
			s.Commits++
			s.CommitTime += time.Since(l.beganAt)
		}
		for node, counts := range commit.Counts {
			counts.Add(s.Counts[node])
			s.Counts[node] = counts
		}
		s.Late, s.DeadLetters = recent(seen.late, s.Late), recent(seen.dead, s.DeadLetters)
	})
	for _, q := range seen.queries {
		q.done <- nil
	}
}

// retract follows a commit that failed or was given up. Its queries wait for the next.
func (l *loop) retract() {
	for _, q := range l.unconfirmed.queries {
		q.page = Page{}
	}
	l.queries, l.unconfirmed = append(l.unconfirmed.queries, l.queries...), unconfirmed{}
}

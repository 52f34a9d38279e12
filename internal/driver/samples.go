package driver

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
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
func (l *loop) observe(commit task.Commit) {
	l.evaluateQueries()
	total, deadLetters := Status{History: History{Counts: commit.Counts}}.Total(), l.env.Plan.DeadLetters()
	l.unconfirmed.dead = sample(commit.Records, total[flow.DeadLettered], []string{"origin", "operator", "cause"},
		func(r *kgo.Record) bool { return r.Topic == deadLetters })
	l.unconfirmed.late = sample(commit.Records, total[flow.Late], []string{"origin", "window", "watermark", "reason"},
		func(r *kgo.Record) bool { return len(r.Headers) >= 4 && r.Topic != deadLetters })
}

// sample copies, newest first, some of the count records that match and have all the headers.
func sample(records []*kgo.Record, count int64, headers []string, matches func(*kgo.Record) bool) (samples []Sample) {
	for i := len(records) - 1; i >= 0 && int64(len(samples)) < min(count, maxSamples); i-- {
		r := records[i]
		if !matches(r) {
			continue
		}
		var own map[string]string
		for _, h := range r.Headers {
			if slices.Contains(headers, h.Key) {
				if own == nil {
					own = map[string]string{}
				}
				own[h.Key] = beginning(h.Value)
			}
		}
		if len(own) == len(headers) {
			samples = append(samples, Sample{time.Now(), r.Topic, beginning(r.Key), beginning(r.Value), own})
		}
	}
	return samples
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

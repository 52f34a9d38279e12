package driver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// chores is the state of the loop's periodic work.
type chores struct {
	statusAt, reportAt, surveyAt, sweepAt, restoreReportAt time.Time
	warnedAt                                               map[*graph.Node]time.Time
	purgeable                                              kadm.Offsets
	askedForAwaited                                        bool
}

const (
	statusInterval = 100 * time.Millisecond
	surveyInterval = 5 * time.Second
	reportInterval = 30 * time.Second
	sweepInterval  = 30 * time.Minute
)

func due(last *time.Time, interval time.Duration) bool {
	if time.Since(*last) < interval {
		return false
	}
	*last = time.Now()
	return true
}

func (l *loop) doChores() {
	if !due(&l.statusAt, statusInterval) {
		return
	}
	l.offerCopies()
	l.publishStatus()
	l.reportRestores()
	for node, warning := range l.host.TakeWarnings() {
		if at := l.warnedAt[node]; due(&at, reportInterval) {
			l.warnedAt[node] = at
			l.log.Warn(warning.Error(), zap.String("operator", node.Label()))
		}
	}
	if due(&l.reportAt, reportInterval) {
		l.report()
	}
	if due(&l.sweepAt, sweepInterval) {
		l.sweepDisk()
	}
	if due(&l.surveyAt, surveyInterval) {
		l.refreshViews()
		env, purgeable := l.env, l.purgeable
		l.purgeable = nil
		l.async(l.ctx, func(ctx context.Context) func() error {
			ctx, cancel := context.WithTimeout(ctx, surveyInterval)
			defer cancel()
			l.cluster.purge(ctx, purgeable)
			if l.cluster.grown(ctx, env) && env.Drain == 0 {
				return func() error { return fmt.Errorf("a topic has gained partitions; %w", errStartOver) }
			}
			return func() error { return nil }
		})
	}
}

// notePurgeable remembers which records are done with. Nothing else removes those of
// repartition topics, or of topics that the service created to read back.
func (l *loop) notePurgeable(committed []task.Offset) {
	for _, offset := range committed {
		if offset.Expendable > 0 && l.layout.stored.Topics[offset.Topic].Purged {
			l.purgeable.Add(kadm.Offset{Topic: offset.Topic, Partition: offset.Index, At: offset.Expendable})
		}
	}
}

// purge may fail: the next one covers the same records.
func (c *cluster) purge(ctx context.Context, below kadm.Offsets) {
	if len(below) == 0 {
		return
	}
	results, err := c.admin.DeleteRecords(ctx, below)
	if err := cmp.Or(err, results.Error()); isLasting(err) {
		c.log.Warn("cannot purge internal topics, which will grow; allow the service to delete their records", zap.Error(err))
	}
}

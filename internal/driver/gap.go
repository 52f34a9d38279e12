package driver

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

// handleGap deals with an offset that its partition does not hold. Nothing is skipped in silence.
func (l *loop) handleGap(c *cursor, gap outOfRangeError) error {
	if l.abandonReread(c) {
		return nil
	}
	if err := l.awaitSave(); err != nil {
		return err
	}
	if mark, found := l.disk.Mark(gap.Topic, gap.Index); found {
		l.log.Warn("the disk does not match its changelog; restoring from the start", zap.Stringer("changelog", gap.Partition))
		l.disk.Drop(mark)
		return l.restart()
	}
	ctx, cancel := context.WithTimeout(l.ctx, connectTimeout)
	defer cancel()
	starts, err := l.cluster.offsets(ctx, logStart, []task.Partition{gap.Partition})
	if err != nil {
		return gap
	}
	start := starts[gap.Partition]
	missing, ours := start-gap.offset, l.layout.stored.Topics[gap.Topic].Internal
	switch {
	case missing <= 0:
		return fmt.Errorf("%s ends before offset %d, which the service has reached, so it has lost records; reset the service", gap.Partition, gap.offset)
	case ours && l.fetcher.has(c) && l.purgedAt[gap.Partition] != gap.offset+1:
		// An instance that was frozen can wake to find that its successor has read on and purged.
		// The restored position tells: if it is the same again, the records are really gone.
		l.purgedAt[gap.Partition] = gap.offset + 1
		return l.restart()
	case ours:
		return fmt.Errorf("%d records of internal topic %s, from offset %d, have been deleted; reset the service", missing, gap.Partition, gap.offset)
	case !l.config.SkipMissing:
		return fmt.Errorf("%d records of %s, from offset %d, were deleted before they were read; lengthen the topic's retention, then pass --skip-missing to go on without them, or reset the service", missing, gap.Partition, gap.offset)
	}
	l.log.Warn("skipping records that were deleted before they were read", zap.Stringer("partition", gap.Partition), zap.Int64("records", missing))
	l.fetcher.skip(c, start)
	l.restorer.skip(c, start)
	return nil
}

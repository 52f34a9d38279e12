package processors

import (
	"github.com/tidwall/btree"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A windowClock decides when one task's windows close, and remembers that they have.
// Windows are known by their ends.
type windowClock struct {
	grid grid
	// closed is stored: every window that ends at or before it takes no more records.
	closed      int64
	closedTable *changelog.Table[struct{}, int64]
	// ahead has the later windows that a drain closed. They held only wrongly dated
	// records, and taking closed that far would make everything after the drain late.
	ahead    changelog.OrderedTable[int64, struct{}]
	anyAhead bool
	// pending has the windows that hold records, closed or not.
	pending    btree.Set[int64]
	lastOpened int64
}

func newWindowClock(log *changelog.Log, windows Windows) *windowClock {
	return &windowClock{
		grid: windows.grid(), closed: topology.NoTime, lastOpened: topology.NoTime,
		closedTable: changelog.NewTable[struct{}, int64](log, "closed"),
		ahead:       changelog.NewOrderedTable[int64, struct{}](log, "ahead"),
	}
}

// load reads the restored state, once. A record can come before the first advance, from an
// operator upstream that advances first.
func (c *windowClock) load(byWindow ...*changelog.Buffer) {
	if closed, found := c.closedTable.Get(struct{}{}); found {
		c.closed = closed
	}
	c.pruneAhead()
	for _, buffer := range byWindow {
		for _, end := range buffer.Buckets() {
			c.pending.Insert(end)
		}
	}
}

func (c *windowClock) isClosed(end int64) bool {
	if end <= c.closed || !c.anyAhead {
		return end <= c.closed
	}
	_, closed := c.ahead.Get(end)
	return closed
}

// isDone reports whether a window is closed and all its results are out.
func (c *windowClock) isDone(end int64) bool { return c.isClosed(end) && !c.pending.Contains(end) }

// open notes that a window holds a record.
func (c *windowClock) open(end int64) {
	if end != c.lastOpened {
		c.lastOpened = end
		c.pending.Insert(end)
	}
}

// advance closes the windows that progress has reached. The caller then emits them.
func (c *windowClock) advance(p topology.Progress) {
	closed := c.closed
	if p.Watermark != topology.NoTime {
		closed = max(closed, c.grid.endBy(p.Watermark))
	}
	c.pending.Descend(p.Horizon, func(end int64) bool {
		closed = max(closed, end)
		return false
	})
	if p.Drained && p.Greatest != topology.NoTime {
		closed = max(closed, c.grid.lastEnd(p.Greatest))
	}
	if closed != c.closed {
		c.closed = closed
		c.closedTable.Put(struct{}{}, closed)
		c.pruneAhead()
	}
	if p.Drained {
		c.pending.Ascend(closed+1, func(end int64) bool {
			c.ahead.Put(end, struct{}{})
			c.anyAhead = true
			return true
		})
	}
}

func (c *windowClock) pruneAhead() {
	c.anyAhead = false
	for end := range c.ahead.All() {
		if c.anyAhead = end > c.closed; c.anyAhead {
			return
		}
		c.ahead.Delete(end)
	}
}

// next returns the earliest closed window whose results are not all out.
func (c *windowClock) next() (end int64, ok bool) {
	end, ok = c.pending.Min()
	return end, ok && c.isClosed(end)
}

// emitted notes that all of a window's results are out.
func (c *windowClock) emitted(end int64) { c.pending.Delete(end) }

func (c *windowClock) standing() topology.Standing {
	standing := topology.Standing{Reached: c.closed, Hold: topology.Never}
	if end, ok := c.pending.Min(); ok {
		standing.Hold = end - 1
	}
	return standing
}

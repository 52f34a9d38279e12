package driver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A Query asks some tasks for a table's committed entries. Keys and values are in stored form.
type Query struct {
	Operator, Table string
	Partitions      []int32
	// From is the least key, and To, unless it is nil, the first beyond the range.
	From, To []byte
	// Exact asks for From alone.
	Exact bool
	Limit int
}

// MaxQueryLimit bounds the entries of one Page, and MaxPageBytes their size but for the last.
const (
	MaxQueryLimit = 1000
	MaxPageBytes  = 4 << 20
)

// Check refuses a query that is not bounded.
func (q Query) Check() error {
	if q.Limit < 1 || q.Limit > MaxQueryLimit {
		return fmt.Errorf("the limit is %d; want 1 to %d", q.Limit, MaxQueryLimit)
	}
	return nil
}

// A Page is entries in key order.
type Page struct {
	Entries []Entry
	// Next is the first key that was left out, or nil if none was.
	Next []byte
}

// An Entry is a key and its value in one task.
type Entry struct {
	Key, Value []byte
	Partition  int32
}

// Merge adds a page of other tasks, and keeps the first limit entries within MaxPageBytes. Tasks
// may share a key, and then its entries stay together, since Next could not tell them apart.
func (p *Page) Merge(other Page, limit int) {
	if other.Next != nil && (p.Next == nil || bytes.Compare(other.Next, p.Next) < 0) {
		p.Next = other.Next
	}
	p.Entries = append(p.Entries, other.Entries...)
	slices.SortFunc(p.Entries, func(a, b Entry) int {
		return cmp.Or(bytes.Compare(a.Key, b.Key), cmp.Compare(a.Partition, b.Partition))
	})
	size := 0
	for i, e := range p.Entries {
		if p.Next != nil && bytes.Compare(e.Key, p.Next) >= 0 {
			p.Entries = p.Entries[:i]
			return
		}
		if (i >= limit || size >= MaxPageBytes) && !bytes.Equal(e.Key, p.Entries[i-1].Key) {
			p.Entries, p.Next = p.Entries[:i], e.Key
			return
		}
		size += len(e.Key) + len(e.Value)
	}
}

// ErrUnavailable marks a query that may succeed if it is tried again.
var ErrUnavailable = errors.New("the state is not available now")

// A pendingQuery is evaluated as a commit begins, when the tables hold exactly that commit, and
// answered once the commit has succeeded.
type pendingQuery struct {
	Query
	ctx  context.Context
	page Page
	done chan error
}

// maxPendingQueries bounds the time and memory that queries add to one commit.
const maxPendingQueries = 256

// Query answers from the tasks of this instance alone. It may be called from any goroutine.
func (d *Driver) Query(ctx context.Context, q Query) (Page, error) {
	if err := q.Check(); err != nil {
		return Page{}, err
	}
	if _, err := d.Table(q.Operator, q.Table); err != nil {
		return Page{}, err
	}
	stopped := fmt.Errorf("%w: the instance is not running", ErrUnavailable)
	l := d.monitor.loop.Load()
	if l == nil {
		return Page{}, stopped
	}
	q.Partitions = slices.Compact(slices.Sorted(slices.Values(q.Partitions)))
	pending := &pendingQuery{Query: q, ctx: ctx, done: make(chan error, 1)}
	for inbox := l.replies; ; inbox = nil {
		select {
		case inbox <- func() error { l.queueQuery(pending); return nil }:
		case err := <-pending.done:
			if err != nil {
				return Page{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
			}
			return pending.page, nil
		case <-l.ctx.Done():
			return Page{}, stopped
		case <-ctx.Done():
			return Page{}, fmt.Errorf("%w: no commit came in time: %w", ErrUnavailable, ctx.Err())
		}
	}
}

func (l *loop) queueQuery(q *pendingQuery) {
	l.queries = slices.DeleteFunc(l.queries, func(old *pendingQuery) bool { return old.ctx.Err() != nil })
	if len(l.queries) >= maxPendingQueries {
		q.done <- errors.New("too many queries are waiting")
		return
	}
	l.queries = append(l.queries, q)
}

// queryCommitInterval keeps queries from breaking a backlog into small commits.
const queryCommitInterval = 200 * time.Millisecond

// queryDue reports whether waiting queries call for a commit.
func (l *loop) queryDue(load task.Load) bool {
	if len(l.queries) == 0 || load.Failing {
		return false
	}
	// Otherwise changes commit promptly anyway.
	return !load.Changed || time.Since(l.beganAt) >= queryCommitInterval
}

// queryBudget is how long queries may keep the tasks waiting at one commit, once one is done.
const queryBudget = 50 * time.Millisecond

// evaluateQueries must directly follow Host.Commit.
func (l *loop) evaluateQueries() {
	for began := time.Now(); len(l.queries) > 0 && time.Since(began) < queryBudget; l.queries = l.queries[1:] {
		q := l.queries[0]
		if err := l.evaluate(q); err != nil {
			q.done <- err
		} else {
			l.unconfirmed.queries = append(l.unconfirmed.queries, q)
		}
	}
}

func (l *loop) evaluate(q *pendingQuery) error {
	if err := q.ctx.Err(); err != nil {
		return err
	}
	for _, partition := range q.Partitions {
		log, err := l.runningLog(q.Operator, partition)
		if err != nil {
			return err
		}
		keys, size := [][]byte{q.From}, 0
		if !q.Exact {
			keys = log.Keys(q.Table, q.From, q.To, q.Limit+1)
		}
		var page Page
		for i, key := range keys {
			if key = append([]byte{}, key...); i == q.Limit || size >= MaxPageBytes {
				page.Next = key
				break
			}
			if value, found := log.Peek(q.Table, key); found {
				page.Entries, size = append(page.Entries, Entry{key, value, partition}), size+len(key)+len(value)
			}
		}
		q.page.Merge(page, q.Limit)
	}
	return l.disk.Err()
}

func (l *loop) runningLog(operator string, partition int32) (*changelog.Log, error) {
	node := statefulNode(l.env.Plan, operator)
	s := l.slots[task.ID{Stage: l.env.Plan.StageOf(node).Index, Partition: partition}]
	switch {
	case s == nil || !s.owned || l.membership == nil || l.membership.lost.Load():
		return nil, fmt.Errorf("partition %d is not on the instance that was asked", partition)
	case !s.Started():
		return nil, fmt.Errorf("partition %d is being restored", partition)
	}
	logs := s.Changelogs()
	return logs[slices.IndexFunc(logs, func(c task.Changelog) bool { return c.Node == node })].Log, nil
}

func statefulNode(plan *graph.Plan, name string) *graph.Node {
	return plan.Nodes[slices.IndexFunc(plan.Nodes, func(n *graph.Node) bool { return n.Stateful && n.Name == name })]
}

package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/recordbatch"
	"github.com/millrace-go/millrace/internal/task"
)

// A packer is the tasks' spool. It compresses their records as they come, into the batches of the
// next transaction.
type packer struct {
	compressor kgo.Compressor
	bytes      atomic.Int64

	mu      sync.Mutex
	lanes   [][]*lane // by destination and partition
	used    []*lane
	samples sampler
}

// A lane is what one transaction writes to one partition.
type lane struct {
	task.Partition
	batches []*recordbatch.Batch
	open    recordbatch.Builder
	// written counts the batches that the broker has taken, and next is the offset after them.
	written int
	next    int64
}

// Bytes implements task.Spool.
func (p *packer) Bytes() int { return int(p.bytes.Load()) }

// Add implements task.Spool. A full batch takes its place under the lock, and is compressed outside it.
func (p *packer) Add(outbox *flow.Outbox) {
	type job struct {
		records recordbatch.Builder
		into    *recordbatch.Batch
	}
	var jobs []job
	now, growth := time.Now().UnixMilli(), 0

	p.mu.Lock()
	for out, body := range outbox.All() {
		l := p.lane(out.To, out.Partition)
		before := l.open.Size()
		if before > 0 && before+len(body)+recordbatch.MaxFraming > min(recordbatch.FullSize, out.To.Limit) {
			jobs = append(jobs, job{l.open.Cut(), new(recordbatch.Batch)})
			l.batches = append(l.batches, jobs[len(jobs)-1].into)
		}
		if out.Time == 0 {
			l.open.Add(now, body)
		} else {
			l.open.Add(out.Time, body)
		}
		growth += l.open.Size() - before
		p.samples.consider(out, body)
	}
	p.mu.Unlock()

	for _, j := range jobs {
		*j.into = j.records.Finish(p.compressor)
		growth += len(j.into.Data)
	}
	p.bytes.Add(int64(growth))
}

func (p *packer) lane(to *flow.Destination, partition int32) *lane {
	for len(p.lanes) <= to.Index {
		p.lanes = append(p.lanes, nil)
	}
	if p.lanes[to.Index] == nil {
		p.lanes[to.Index] = make([]*lane, to.Partitions)
	}
	l := &p.lanes[to.Index][partition]
	if *l == nil {
		*l = &lane{Topic: to.Topic, Index: partition}
		p.used = append(p.used, *l)
	}
	return *l
}

// take empties the packer, while no task runs. Each lane's last batch is still open.
func (p *packer) take() []*lane {
	lanes := p.used
	for _, partitions := range p.lanes {
		clear(partitions)
	}
	p.used = nil
	p.bytes.Store(0)
	return lanes
}

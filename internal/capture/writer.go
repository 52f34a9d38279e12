package capture

import (
	"bytes"
	"context"
	"time"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/replica"
)

const (
	// commitInterval is how long a transaction stays open while there is a backlog.
	commitInterval = 200 * time.Millisecond
	// quietInterval is how often the position is saved while only other tables change.
	quietInterval = 10 * time.Second
)

// A writer takes the reader's changes into Kafka transactions.
type writer struct {
	*kafka
	ctx     context.Context
	outputs map[string]*output // by table

	state       *replica.State
	saved       *saved
	revision    int // of the state, as saved
	committedAt time.Time

	// format is that of the table of the last change.
	format *format
	output *output
	// known is what the topic holds of the table whose snapshot is being taken.
	known map[string]*knownRow

	key, oldKey, before, after, value []byte
	arena                             []byte
}

type output struct {
	topic      string
	partitions int32
	format     *format
}

func (w *writer) choose(t *replica.Table) {
	if w.format.describes(t) {
		return
	}
	if w.output = w.outputs[t.String()]; !w.output.format.describes(t) {
		w.output.format = newFormat(w.config.Name, t)
	}
	w.format = w.output.format
}

func (w *writer) Change(c *replica.Change) error {
	w.choose(c.Table)
	f := w.format
	w.before, w.after = f.appendRow(w.before[:0], c.Before), f.appendRow(w.after[:0], c.After)
	w.oldKey, w.key = f.appendKey(w.oldKey[:0], c.Before), f.appendKey(w.key[:0], c.After)
	switch {
	case c.Op == replica.Truncated:
		return w.truncate(c)
	case c.Op == replica.Deleted:
		return w.delete(c, w.oldKey, w.before)
	case c.Op == replica.Scanned && len(w.known) > 0:
		return w.reconcile(c)
	case c.Op == replica.Updated && !bytes.Equal(w.oldKey, w.key): // the two keys may be on different partitions
		if err := w.delete(c, w.oldKey, w.before); err != nil {
			return err
		}
		return w.event(c, replica.Inserted, w.key, null, w.after)
	}
	return w.event(c, c.Op, w.key, w.before, w.after)
}

func (w *writer) event(c *replica.Change, op replica.Op, key, before, after []byte) error {
	w.value = w.format.appendEvent(w.value[:0], c, op, before, after)
	return w.send(key, w.value)
}

func (w *writer) delete(c *replica.Change, key, row []byte) error {
	if err := w.event(c, replica.Deleted, key, row, null); err != nil || len(key) == 0 {
		return err
	}
	return w.send(key, nil) // lets compaction drop the key
}

// truncate tells every partition, as nothing orders them. A compacted topic wants a key.
func (w *writer) truncate(c *replica.Change) error {
	value := w.format.appendEvent(nil, c, c.Op, null, null)
	for partition := range w.output.partitions {
		if err := w.produce(w.ctx, &kgo.Record{Topic: w.output.topic, Partition: partition, Key: []byte("{}"), Value: value}); err != nil {
			return err
		}
	}
	return nil
}

// byKey places keys as the Java client does. For a record with a key it keeps no state.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

func (w *writer) send(key, value []byte) error {
	r := &kgo.Record{Topic: w.output.topic, Key: w.keep(key), Value: w.keep(value)}
	if r.Key != nil && w.output.partitions > 1 {
		r.Partition = int32(byKey.Partition(r, int(w.output.partitions)))
	}
	return w.produce(w.ctx, r)
}

// keep copies data to memory that many records share. Empty data is null.
func (w *writer) keep(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	if len(data) > cap(w.arena)-len(w.arena) {
		w.arena = make([]byte, 0, max(256<<10, len(data)))
	}
	w.arena = append(w.arena, data...)
	return w.arena[len(w.arena)-len(data):]
}

func (w *writer) Commit(idle bool) error {
	at, revised := w.state.At, w.state.Revision != w.revision
	if w.began.IsZero() {
		if moved := at.File != w.saved.at.File || at != w.saved.at && time.Since(w.committedAt) >= quietInterval; !moved && !revised {
			return nil
		}
	} else if !idle && time.Since(w.began) < commitInterval {
		return nil
	}
	next := saved{at, w.saved.routes, w.saved.encoded}
	position, err := json.Marshal(at)
	if err == nil && revised {
		if err = next.encodeRoutes(); err == nil {
			err = w.produce(w.ctx, &kgo.Record{Topic: w.positionTopic(), Key: []byte(routesKey), Value: next.encoded})
		}
	}
	if err == nil {
		err = w.produce(w.ctx, &kgo.Record{Topic: w.positionTopic(), Key: []byte(positionKey), Value: position})
	}
	if err == nil {
		err = w.commit(w.ctx)
	}
	if err == nil {
		*w.saved, w.revision, w.committedAt = next, w.state.Revision, time.Now()
	}
	return err
}

func (w *writer) Current(current bool) error {
	if current {
		w.config.Server.Log.Info("caught up", zap.Stringer("at", w.state.At.Position))
	}
	return nil
}

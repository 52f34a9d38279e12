package cdc

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// Read returns one table's changes from a topic of change events. All changes to one row must
// share a partition. The stream has no key: re-key it by the column that you need.
//
// A row that cannot be read is a dead letter, and spares the other rows of its message. Other
// tables' rows and messages without rows are skipped and counted. [ErrLostChanges] stops the
// service. Unless the table names its database, rows from a second one are dead letters.
//
// Bare rows and snapshot rows come without their earlier values, so they are remembered by
// key, in state called name. The next change to such a row gets Before from there, and the
// tombstone of a bare row becomes a delete, as often as it is sent. That of a row which was
// never seen is a delete marked KeyOnly. Rows are remembered by partition, so a topic of bare rows
// that gains partitions stops the service.
func Read[T any](b *topology.Builder, topic, name string, table Table[T]) topology.Stream[struct{}, Change[T]] {
	messages := topology.ReadBytes(b, topic)
	o := topology.NewOperator(b, topology.Spec{
		Kind: "Changes", Name: name, Stateful: true,
	})
	_, err := NewDecoder(table)
	o.Check(errors.Join(err, changelog.Check[string, remembered[T]]()))
	in, out := o.AddInput(messages), o.AddOutput[struct{}, Change[T]]("changes")
	database := new(atomic.Pointer[string])
	o.OnOpen(func(ctx *topology.Context) {
		table := table
		table.Shared = table.Shared || ctx.SharedInput()
		decoder, err := NewDecoder(table)
		if err != nil {
			ctx.Fail(err)
		}
		s := &source[T]{
			ctx: ctx, table: table, partitions: ctx.PartitionsOf(topic), decoder: decoder, out: out.Open(ctx), database: database,
			rows:       changelog.NewTable[string, remembered[T]](ctx.State(), "rows"),
			notesTable: changelog.NewTable[struct{}, partitionNotes](ctx.State(), "notes"),
		}
		in.Open(ctx, s.handle)
		ctx.OnStart(s.load)
		ctx.OnIdentify(s.identify)
		ctx.OnFlush(s.save)
	})
	return out.Stream()
}

// A remembered row is the last version of one whose next change may not bring it along.
type remembered[T any] struct {
	Row  T
	Bare bool
	// A bare row outlives its delete, which a capture tool that starts again may repeat.
	// Deleted says that it has had one, and Announced that this came as a row: its tombstone
	// is then no second change.
	Deleted, Announced bool
}

// partitionNotes is what a partition has shown about itself.
type partitionNotes struct {
	Database string
	// Enveloped says that tombstones here only follow deletes that were already read.
	Enveloped bool
	// Remembers spares the other partitions a table read for each row.
	Remembers bool
	// BareAmong is how many partitions the topic had when this one first held a bare row.
	BareAmong int
}

type source[T any] struct {
	ctx        *topology.Context
	table      Table[T]
	partitions int
	decoder    *Decoder[T]
	// spare reads later changes during a replay, while decoder holds the rows in hand.
	spare *Decoder[T]
	out   *topology.Emitter[struct{}, Change[T]]
	rows  *changelog.Table[string, remembered[T]]
	key   []byte
	// database is the first that any partition of this instance saw.
	database *atomic.Pointer[string]

	notes, saved partitionNotes
	notesTable   *changelog.Table[struct{}, partitionNotes]
}

func (s *source[T]) load() {
	s.notes, _ = s.notesTable.Get(struct{}{})
	s.saved = s.notes
	if err := s.checkDatabase(s.notes.Database); err != nil {
		s.ctx.Fail(topology.Stop(err))
	}
	if was := s.notes.BareAmong; was != 0 && was != s.partitions {
		s.ctx.Fail(topology.Stop(fmt.Errorf("the topic of table %s has grown from %d partitions to %d, which parts bare rows from their earlier versions; "+
			"capture the table again into a new topic, and reset the service", s.table.Name, was, s.partitions)))
	}
}

func (s *source[T]) save() {
	if s.notes != s.saved {
		s.notesTable.Put(struct{}{}, s.notes)
		s.saved = s.notes
	}
}

func (s *source[T]) checkDatabase(name string) error {
	if name == "" {
		return nil
	}
	if s.database.Load() == nil {
		s.database.CompareAndSwap(nil, new(name))
	}
	if first := *s.database.Load(); first != name {
		return fmt.Errorf("table %s is in two databases, %s and %s; name the one to read, as in %s.%s", s.table.Name, first, name, first, s.table.Name)
	}
	s.notes.Database = name
	return nil
}

func (s *source[T]) handle(message *topology.Record[[]byte, []byte]) error {
	rows, err := s.decoder.Decode(message.Value)
	switch {
	case errors.Is(err, ErrLostChanges):
		return topology.Stop(err)
	case err != nil:
		return err
	case s.decoder.Tombstone():
		return s.tombstone(message)
	}
	s.notes.Enveloped = s.decoder.Enveloped() || s.notes.Enveloped && len(rows) == 0
	if len(rows) == 0 {
		s.ctx.CountSkipped()
		return nil
	}
	if err := s.checkDatabase(s.decoder.Database()); err != nil {
		return err
	}
	for i := range rows {
		row := &rows[i]
		if s.ctx.Replaying() && !s.ctx.ReplaysRow(row.Raw) {
			continue
		}
		s.ctx.AttemptRow(row.Raw, func() error {
			if row.Err == nil && (!s.ctx.Replaying() || s.amend(row, &message.Meta)) {
				s.remember(row)
				s.out.Emit(struct{}{}, row.Change, &message.Meta)
			}
			return row.Err
		})
	}
	return nil
}

func (s *source[T]) keyOf(row *T) string {
	s.key = s.decoder.AppendKey(s.key[:0], row)
	return string(s.key)
}

// remember completes a change from the row's last version, and keeps the new one if the next
// change may need it.
func (s *source[T]) remember(row *Row[T]) {
	change := &row.Change
	deleted := change.Op == Delete
	keep := row.Bare || row.Snapshot && !deleted
	change.Blind = !change.HasBefore && (keep || change.KeyOnly || change.Op == Update)
	if s.notes.Remembers = s.notes.Remembers || keep; !s.notes.Remembers {
		return
	}
	if row.Bare {
		s.notes.BareAmong = s.partitions
	}
	key := s.keyOf(&change.Row)
	last, found := s.rows.Get(key)
	switch {
	case !found:
	case deleted && row.Bare:
		change.Row = last.Row // the producer may have blanked all but the key
		change.Blind = false
	case !deleted && !last.Deleted && !change.HasBefore:
		change.Before, change.HasBefore, change.Blind = last.Row, true, false
	}
	if keep {
		s.rows.Put(key, remembered[T]{Row: change.Row, Bare: row.Bare, Deleted: deleted, Announced: deleted})
	} else if found {
		s.rows.Delete(key)
	}
}

func (s *source[T]) tombstone(message *topology.Record[[]byte, []byte]) error {
	var keyed T
	ours, err := s.decoder.DecodeKey(message.Key, &keyed)
	if err != nil && !s.notes.Enveloped {
		return err
	}
	if !ours {
		s.ctx.CountSkipped()
		return nil
	}
	key := s.keyOf(&keyed)
	if s.ctx.Replaying() && s.ctx.PassOver([]byte(key)) {
		return nil
	}
	last, _ := s.rows.Get(key)
	if last.Announced || !last.Bare && s.notes.Enveloped {
		s.ctx.CountSkipped()
		return nil
	}
	s.ctx.AttemptRow(nil, func() error {
		change := Change[T]{Op: Delete, Row: keyed, KeyOnly: true, Blind: !last.Bare}
		if last.Bare {
			change.Row, change.KeyOnly, last.Deleted = last.Row, false, true
			s.rows.Put(key, last)
		}
		s.out.Emit(struct{}{}, change, &message.Meta)
		return nil
	})
	return nil
}

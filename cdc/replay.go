package cdc

import (
	"bytes"

	"github.com/millrace-go/millrace/topology"
)

// identify names the rows that a record changes. A change of key changes two.
func (s *source[T]) identify(key, value []byte, found func(id []byte)) {
	rows, _ := s.decoder.Decode(value) // what cannot be read has changed nothing
	if s.decoder.Tombstone() {
		var keyed T
		if ours, err := s.decoder.DecodeKey(key, &keyed); ours && err == nil && !s.notes.Enveloped {
			found(s.decoder.AppendKey(nil, &keyed))
		}
	}
	for i := range rows {
		if change := &rows[i].Change; rows[i].Err == nil {
			if found(s.decoder.AppendKey(nil, &change.Row)); change.HasBefore {
				found(s.decoder.AppendKey(nil, &change.Before))
			}
		}
	}
}

// amend fits a dead letter's change to what has happened since, and reports whether any of it is
// left to emit. Leaving an outdated change out is not enough: no later one shows the version that
// it replaced, so readers that key the row by another column would keep that version for good.
func (s *source[T]) amend(row *Row[T], meta *topology.Meta) bool {
	change := &row.Change
	id := s.decoder.AppendKey(nil, &change.Row)
	_, outdated := s.ctx.LaterChange(id)
	replaced, hasReplaced := change.Before, change.HasBefore
	if change.Op == Delete {
		replaced, hasReplaced = change.Row, !change.KeyOnly && !row.Bare
	}
	if !hasReplaced {
		if outdated {
			s.ctx.CountFiltered()
		}
		return !outdated
	}
	replacedID := s.decoder.AppendKey(nil, &replaced)
	message, changed := s.ctx.LaterChange(replacedID)
	if !changed && !outdated {
		return true
	}
	if current, exists := s.rowAfter(message, replacedID); changed && exists {
		s.out.Emit(struct{}{}, Change[T]{Op: Update, Before: replaced, HasBefore: true, Row: current}, meta)
	} else {
		s.out.Emit(struct{}{}, Change[T]{Op: Delete, Row: replaced}, meta)
	}
	// What is left is the new key of a row that had taken one.
	*change = Change[T]{Op: Insert, Row: change.Row}
	return !outdated
}

// rowAfter returns a row as a message leaves it.
func (s *source[T]) rowAfter(message, id []byte) (current T, exists bool) {
	if s.spare == nil {
		s.spare, _ = NewDecoder(s.table) // as the first was made
	}
	rows, _ := s.spare.Decode(message)
	for i := range rows {
		switch change := &rows[i].Change; {
		case rows[i].Err != nil:
		case bytes.Equal(s.spare.AppendKey(nil, &change.Row), id):
			current, exists = change.Row, change.Op != Delete
		case change.HasBefore && bytes.Equal(s.spare.AppendKey(nil, &change.Before), id):
			exists = false
		}
	}
	return current, exists
}

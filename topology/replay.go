package topology

import "bytes"

// OnIdentify is for an operator that reads a source directly, and whose records are versions of
// rows. identify names the rows that a record changes, without any effect. Before dead letters are
// replayed, it is shown the input that came after them, so that [Context.PassOver] can keep an old
// version from overriding a newer one.
func (c *Context) OnIdentify(identify func(key, value []byte, found func(id []byte))) {
	c.op.Identify = identify
}

// Replaying reports whether the input record in hand is a dead letter that is being replayed.
func (c *Context) Replaying() bool { return c.op.Scope.Replay != nil }

// PassOver reports whether to leave out a row of the record being replayed: because another row
// of it was the dead letter, or because the row has changed since, which is counted as filtered.
// row is as given to [Context.AttemptRow].
func (c *Context) PassOver(id, row []byte) bool {
	replay := c.op.Scope.Replay
	if replay.Only != nil && !bytes.Equal(replay.Only, row) {
		return true
	}
	superseded := replay.Superseded(c.op, id)
	if superseded {
		c.CountFiltered()
	}
	return superseded
}

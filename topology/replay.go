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

// ReplaysRow reports whether a row of the record being replayed was the dead letter, or a part of
// it. row is as given to [Context.AttemptRow].
func (c *Context) ReplaysRow(row []byte) bool {
	only := c.op.Scope.Replay.Only
	return only == nil || bytes.Equal(only, row)
}

// LaterChange returns the value of the last input record that has changed a row since the record
// being replayed. The id is as from [Context.OnIdentify].
func (c *Context) LaterChange(id []byte) (value []byte, found bool) {
	return c.op.Scope.Replay.LaterChange(c.op, id)
}

// PassOver reports whether to leave out the record being replayed, which is a version of one row:
// because the dead letter was only a part of it, or because the row has changed since, which is
// counted as filtered.
func (c *Context) PassOver(id []byte) bool {
	if !c.ReplaysRow(nil) {
		return true
	}
	_, changed := c.LaterChange(id)
	if changed {
		c.CountFiltered()
	}
	return changed
}

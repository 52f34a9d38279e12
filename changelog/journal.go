package changelog

// An Undoer can take back a change, given the mark that it journalled for it.
type Undoer interface {
	Undo(mark uint64)
}

// A Journal lists the changes made for the record in hand, so that a record that
// fails leaves nothing behind. The zero value is ready to use.
type Journal struct {
	entries []journalEntry
	depth   int
	epoch   uint64 // counts outermost scopes
}

type journalEntry struct {
	target Undoer
	mark   uint64
}

// Begin opens a scope, which may nest, and returns its savepoint.
func (j *Journal) Begin() (savepoint int) {
	if j.depth == 0 {
		j.epoch++
	}
	if j.entries == nil {
		j.entries = make([]journalEntry, 0, 32) // whole cache lines, which no other task shares
	}
	j.depth++
	return len(j.entries)
}

// Record notes a change. Outside a scope changes are final.
func (j *Journal) Record(target Undoer, mark uint64) {
	if j.depth > 0 {
		j.entries = append(j.entries, journalEntry{target, mark})
	}
}

// Rollback undoes the changes since savepoint, newest first. The scope stays open.
func (j *Journal) Rollback(savepoint int) {
	for i := len(j.entries) - 1; i >= savepoint; i-- {
		j.entries[i].target.Undo(j.entries[i].mark)
	}
	j.entries = j.entries[:savepoint]
}

// End closes the innermost scope. Closing the outermost makes its changes final.
func (j *Journal) End() {
	j.depth--
	if j.depth == 0 {
		j.entries = j.entries[:0]
	}
}

// Settled reports whether all of an Undoer's earlier changes are final, so that it
// may move or forget what their marks refer to. The Undoer calls it before each
// change, with a variable that it keeps for this purpose alone.
func (j *Journal) Settled(lastSeen *uint64) bool {
	settled := j.depth == 0 || *lastSeen != j.epoch
	*lastSeen = j.epoch
	return settled
}

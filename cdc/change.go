// Package cdc reads MySQL change events into the caller's own struct.
//
// A [Decoder] takes the JSON of Canal, Debezium (with or without a schema, in an
// envelope or unwrapped) and Maxwell, and tells them apart by their shape.
// Decimals stay exact, ids keep all 64 bits, and times are read in the
// configured zone, never the host's. [Table] says how fields map to columns.
package cdc

import (
	"fmt"
	"slices"
)

// An Op is what happened to a row.
type Op uint8

// The operations. Snapshot rows and bare rows are inserts.
const (
	Insert Op = iota
	Update
	Delete
)

var opNames = [...]string{"insert", "update", "delete"}

// String returns "insert", "update" or "delete".
func (o Op) String() string {
	if int(o) < len(opNames) {
		return opNames[o]
	}
	return fmt.Sprintf("Op(%d)", uint8(o))
}

// AppendText appends [Op.String] to dst.
func (o Op) AppendText(dst []byte) ([]byte, error) {
	if int(o) >= len(opNames) {
		return dst, fmt.Errorf("%v is not insert, update or delete", o)
	}
	return append(dst, opNames[o]...), nil
}

// AppendJSON implements codec.JSONAppender.
func (o Op) AppendJSON(dst []byte) ([]byte, error) {
	dst, err := o.AppendText(append(dst, '"'))
	return append(dst, '"'), err
}

// MarshalText returns [Op.String].
func (o Op) MarshalText() ([]byte, error) { return o.AppendText(nil) }

// UnmarshalText reads "insert", "update" or "delete".
func (o *Op) UnmarshalText(text []byte) error {
	i := slices.Index(opNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("op %q is not insert, update or delete", text)
	}
	*o = Op(i)
	return nil
}

// A Change is one insert, update or delete of one row.
type Change[T any] struct {
	Op Op
	// Row is the row after the change or, for a delete, as it was.
	Row T
	// Before is the whole row before an update, if HasBefore is set. It is not
	// set when the producer sent no earlier values, or ones that T cannot hold:
	// the update that repairs a bad row is itself good.
	Before    T
	HasBefore bool
	// KeyOnly marks a delete of which only the key columns are known.
	KeyOnly bool
	// Blind is set by [Read] if the change may replace a version of the row that it
	// does not show: for a KeyOnly delete, an update without Before, and the first
	// bare or snapshot row of a key.
	Blind bool
}

// A Row is one row of a message: a change, or the reason why it is unreadable.
type Row[T any] struct {
	Change Change[T]
	// Raw is this row's JSON if the message has several rows, else nil. Unlike
	// Change, it is part of the message's memory.
	Raw []byte
	// Err names the column, the value and the cause. With it, Change holds only Op.
	Err error
	// Bare is set for a row that came without an envelope, and so has no
	// before-image. Snapshot is set for one that came from a table scan.
	Bare, Snapshot bool
}

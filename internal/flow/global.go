package flow

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
)

// A Global is one instance's copy of a global table. It is changed only while no task runs, so
// tasks read it without locks.
type Global struct {
	// Log holds the rows. Clearing the table replaces it.
	Log *changelog.Log
	// Table is the typed view of Log; package topology casts it.
	Table any
	// Current says that the table is loaded and keeping up. Tasks that use it wait until it is.
	Current bool

	// Fold applies records of the table's topic.
	Fold func([]*kgo.Record) error
	// Follow feeds a table that has no topic, until ctx ends. It runs on its own goroutine, and
	// makes each change through apply, which returns once the change is made or ctx has ended.
	Follow func(ctx context.Context, apply func(change func() error) error) error
}

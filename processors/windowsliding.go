package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// slidingStacks totals a key's sliding windows in constant amortized time, by the two-stack
// method. It relies on windows closing in order, and on no row joining a closed one.
//
// A key's rows are split at a time. Each row before it has the total from itself up to the
// split, and those after it have one running total. A window is one of each. Once windows
// start past the split, it moves to the end of the current one.
type slidingStacks[K comparable, V, A any] struct {
	rows     changelog.OrderedTable[rowKey[K], V]
	fold     windowFold[V, A]
	suffixes *changelog.Table[rowKey[K], A]
	backs    *changelog.Table[K, slidingBack[A]]
}

// A slidingBack is the total of the rows from Split up to End.
type slidingBack[A any] struct {
	Split, End int64
	Total      A
	HasTotal   bool
	Origin     topology.Origin // of the last row before End
}

func newSlidingStacks[K comparable, V, A any](log *changelog.Log, rows changelog.OrderedTable[rowKey[K], V], fold windowFold[V, A]) *slidingStacks[K, V, A] {
	return &slidingStacks[K, V, A]{rows, fold, changelog.NewTable[rowKey[K], A](log, ".suffixes"), changelog.NewTable[K, slidingBack[A]](log, ".backs")}
}

// total sets the value of a window that closes.
func (t *slidingStacks[K, V, A]) total(ctx *topology.Context, s slot[K], state *slotState[A]) {
	back, found := t.backs.Get(s.Key)
	if !found || s.Start >= back.Split || s.End < back.End {
		back = t.split(ctx, s)
	}
	for row, value := range rowsBefore(t.rows, rowsAt(s.Key, back.End), s.End) {
		if t.add(ctx, row, value, &back.Total, &back.HasTotal) {
			back.Origin = row.Origin
		}
	}
	back.End = s.End
	subject := topology.Record[K, Window]{Key: s.Key, Value: s.window(), Meta: s.window().summaryMeta(back.Origin)}
	topology.Attempt(ctx, &subject, func() error {
		total, hasTotal := back.Total, back.HasTotal
		for row := range rowsBefore(t.rows, rowsAt(s.Key, s.Start), back.Split) {
			if total, _ = t.suffixes.Get(row); hasTotal {
				total = t.fold.merge(total, back.Total)
			}
			hasTotal = true
			break
		}
		if hasTotal {
			t.backs.Put(s.Key, back)
		} else {
			t.backs.Delete(s.Key) // a key's last window is always empty
		}
		state.Value, state.HasValue, state.Origin = total, hasTotal, back.Origin
		return nil
	})
}

func (t *slidingStacks[K, V, A]) split(ctx *topology.Context, s slot[K]) slidingBack[A] {
	back := slidingBack[A]{Split: s.End, End: s.End}
	var suffix A
	var hasSuffix bool
	for row, value := range t.rows.DownFrom(rowsAt(s.Key, s.End)) {
		if row.Key != s.Key || row.Time < s.Start {
			break
		}
		if !hasSuffix {
			back.Origin = row.Origin
		}
		if t.add(ctx, row, value, &suffix, &hasSuffix) {
			t.suffixes.Put(row, suffix)
		}
	}
	return back
}

// add folds in a row, or else makes it a dead letter and forgets it.
func (t *slidingStacks[K, V, A]) add(ctx *topology.Context, row rowKey[K], value V, total *A, hasTotal *bool) bool {
	r := topology.Record[K, V]{Key: row.Key, Value: value, Meta: topology.Meta{Origin: row.Origin}}
	added := attemptFold(ctx, t.fold, &r, total, hasTotal)
	if !added {
		t.rows.Delete(row)
		t.suffixes.Delete(row)
	}
	return added
}

package changelog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestOrderAgreesWithASortedSliceAsPagesSplitAndEmpty(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, longest := range []int{1, 200, MaxKeyBytes - 10} {
		o, sorted := newOrder(), []string{}
		for step := range 6000 {
			n := random.IntN(1500)
			key := fmt.Sprint(n) + strings.Repeat("x", n*n%longest)
			if n == 0 {
				key = ""
			}
			i, present := slices.BinarySearch(sorted, key)
			if below, found := o.below([]byte(key)); found != (i > 0) || found && string(below) != sorted[i-1] {
				t.Fatalf("step %d: below %.9q is %.9q, %v", step, key, below, found)
			}
			var next []string
			for found := range o.from([]byte(key)) {
				if next = append(next, string(found)); len(next) == 3 {
					break
				}
			}
			if !slices.Equal(next, sorted[i:min(i+3, len(sorted))]) {
				t.Fatalf("step %d: from %.9q come %.9q", step, key, next)
			}
			switch growing := step/1500%2 == 0; {
			case growing && !present:
				o.insert([]byte(key))
				sorted = slices.Insert(sorted, i, key)
			case !growing && i < len(sorted):
				o.remove([]byte(sorted[i]))
				sorted = slices.Delete(sorted, i, i+1)
			}
		}
		if most := len(sorted) + 1; o.pages.Len() > most {
			t.Errorf("%d keys take %d pages", len(sorted), o.pages.Len())
		}
	}
}

func TestSnapshotIsSortedWhereverItsKeysFirstDiffer(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	log := NewLog(new(Journal), func(err error) { t.Fatal(err) })
	table, distinct := NewTable[string, int](log, "t"), map[string]bool{}
	for range 5000 {
		key := strings.Repeat("\x02", random.IntN(3)*random.IntN(12)) + fmt.Sprintf("%b", random.IntN(1<<random.IntN(12)))
		table.Put(key, 1)
		distinct[key] = true
	}
	log.Flush(func(_, _ []byte) {})
	var keys []string
	for key := range log.Snapshot().Sorted() {
		keys = append(keys, string(key))
	}
	if !slices.IsSorted(keys) || len(slices.Compact(keys)) != len(distinct) {
		t.Errorf("%d keys came, sorted: %v; want %d", len(keys), slices.IsSorted(keys), len(distinct))
	}
}

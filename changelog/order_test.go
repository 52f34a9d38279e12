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

package driver

import (
	"testing"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/topology"
)

func TestRecordIsFilteredInTheTotalOnlyIfNoBranchKeepsIt(t *testing.T) {
	r := newFakeRig(t)
	r.newTally(1, 1).add(6)
	service := r.drain(func(b *topology.Builder) {
		all := topology.Read(b, numbers)
		all.Filter(func(_ string, n int64) bool { return n%2 == 0 }).To(echoes)
		all.Filter(func(_ string, n int64) bool { return n%3 == 0 }).To(echoes)
		all.Discard()
	})
	if total := service.Status().Total(); total[flow.Filtered] != 2 {
		t.Errorf("%d records count as filtered; want the numbers 1 and 5", total[flow.Filtered])
	}
}

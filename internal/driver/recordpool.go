package driver

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A recordLease lends kgo the Record structs of one fetch, which for small records are most of what
// it allocates. The bytes that they point to are never reused, so user code that keeps some comes to
// no harm.
type recordLease []*[]kgo.Record

// recordPools is by the power of two of a slice's capacity.
var recordPools [bits.UintSize]sync.Pool

// GetRecords implements kgo.PoolRecords.
func (l *recordLease) GetRecords(n int) []kgo.Record {
	if n < 64 {
		return nil // kgo allocates
	}
	class := bits.Len(uint(n - 1))
	records, pooled := recordPools[class].Get().(*[]kgo.Record)
	if !pooled {
		records = new(make([]kgo.Record, 1<<class))
	}
	*records, *l = (*records)[:n], append(*l, records)
	return (*records)[:n:n]
}

// PutRecords implements kgo.PoolRecords. They go back in release instead.
func (*recordLease) PutRecords([]kgo.Record) {}

func (l *recordLease) release() {
	for _, records := range *l {
		clear(*records)
		recordPools[bits.Len(uint(cap(*records)-1))].Put(records)
	}
}

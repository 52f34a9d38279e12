package disk

import (
	"runtime"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/changelog"
)

func TestASaveOpensWholeHoweverItIsSharedOut(t *testing.T) {
	const cores = 4
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	value := strings.Repeat("v", leastShareBytes/8)
	newTable := func() (*changelog.Log, *changelog.Table[int, string]) {
		log := changelog.NewLog(new(changelog.Journal), func(err error) { t.Fatal(err) })
		return log, changelog.NewTable[int, string](log, "t")
	}
	for _, test := range []struct {
		entries []int // by partition
		shares  int
	}{
		{[]int{0, 0}, 1},
		{[]int{1, 1, 1}, 1},
		{[]int{0, 40, 0}, 1},
		{[]int{6, 0, 6, 0}, 2},
		{[]int{5, 5, 5, 5, 5, 5, 5, 5}, cores},
	} {
		var parts []Part
		for partition, entries := range test.entries {
			log, table := newTable()
			for key := range entries {
				table.Put(key, value)
			}
			log.Flush(func(_, _ []byte) {})
			parts = append(parts, Part{Topic: "state", Partition: int32(partition), Next: int64(entries + 1), Snapshot: log.Snapshot()})
		}
		if shares := len(split(parts, cores)); shares != test.shares {
			t.Errorf("%v: %d shares; want %d", test.entries, shares, test.shares)
		}
		dir := t.TempDir()
		db := Open(dir, 1<<20, zap.NewNop())
		db.Save(parts)
		if db.Close(); db.Err() != nil {
			t.Fatalf("%v: %v", test.entries, db.Err())
		}

		db = Open(dir, 1<<20, zap.NewNop())
		for partition, entries := range test.entries {
			if mark, _ := db.Mark("state", int32(partition)); mark.Next != int64(entries+1) {
				t.Errorf("%v: partition %d has the mark %+v", test.entries, partition, mark)
			}
			log, table := newTable()
			view := db.View("state", int32(partition))
			log.Attach(view, true, 0)
			for key := range entries + 1 {
				if got, _ := table.Get(key); (got == value) != (key < entries) {
					t.Errorf("%v: key %d of partition %d has %d bytes", test.entries, key, partition, len(got))
				}
			}
			view.Close()
		}
		db.Refresh()
		db.Close()
	}
}

package changelog_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/changelog"
)

func TestAppendEqualsGetAndPutThroughRollbacksCommitsAndEvictions(t *testing.T) {
	word := rapid.Map(rapid.SampledFrom([]int{0, 1, 7, 60, 3000, 100_000}), func(n int) string { return strings.Repeat("x", n) })
	rapid.Check(t, func(t *rapid.T) {
		s, topic, want := restore(t, nil), compacted{}, map[int][]string{}
		lists := changelog.NewTable[int, []string](s.log, "lists")
		s.log.Attach(s.disk, false, 0)
		for range 60 {
			before, savepoint := maps.Clone(want), s.journal.Begin()
			for range rapid.IntRange(1, 6).Draw(t, "changes") {
				key, words := rapid.IntRange(0, 2).Draw(t, "key"), rapid.SliceOfN(word, 0, 2).Draw(t, "words")
				if _, existed := want[key]; len(want[key]) > 6 {
					lists.Put(key, words)
					want[key] = words
				} else if want[key] = slices.Concat(want[key], words); changelog.Append(lists, key, words...) > 0 != existed {
					t.Fatalf("Append is wrong about whether key %d existed", key)
				}
			}
			if rapid.Bool().Draw(t, "fails") {
				s.journal.Rollback(savepoint)
				want = before
			}
			if s.journal.End(); rapid.IntRange(0, 4).Draw(t, "commits") == 0 {
				s.log.Flush(topic.write)
				snapshot := s.log.Snapshot()
				s.disk.Save(snapshot)
				snapshot.Saved()
				s.log.Evict(rapid.SampledFrom([]int{0, 1 << 30}).Draw(t, "least"))
			}
		}
		s.log.Flush(topic.write)
		log := changelog.NewLog(new(changelog.Journal), func(err error) { t.Fatal(err) })
		restored := changelog.NewTable[int, []string](log, "lists")
		for key, value := range topic {
			if err := log.Restore([]byte(key), value); err != nil {
				t.Fatal(err)
			}
		}
		for key := range 3 {
			for _, table := range []*changelog.Table[int, []string]{lists, restored} {
				if got, _ := table.Get(key); !slices.Equal(got, want[key]) {
					t.Fatalf("key %d has %.5q; want %.5q", key, got, want[key])
				}
			}
		}
	})
}

package changelog_test

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/disk/disktest"
)

// A compacted is what a changelog partition holds after compaction.
type compacted map[string][]byte

func (c compacted) write(key, value []byte) {
	if value == nil {
		delete(c, string(key))
	} else {
		c[string(key)] = bytes.Clone(value)
	}
}

func merged(older, newer compacted) compacted {
	both := compacted{}
	maps.Copy(both, older)
	maps.Copy(both, newer)
	return both
}

type state struct {
	journal changelog.Journal
	log     *changelog.Log
	table   changelog.OrderedTable[int, string]
	buffer  *changelog.Buffer
	disk    *disktest.Disk
	saving  changelog.Snapshot
}

func restore(t interface{ Fatal(...any) }, from compacted) *state {
	return restoreOnto(t, new(disktest.Disk), 0, from)
}

func restoreOnto(t interface{ Fatal(...any) }, disk *disktest.Disk, preload int, from compacted) *state {
	s := &state{disk: disk}
	s.log = changelog.NewLog(&s.journal, func(err error) { t.Fatal(err) })
	s.table, s.buffer = changelog.NewOrderedTable[int, string](s.log, "t"), changelog.NewBuffer(s.log, "b")
	s.log.Attach(disk, true, preload)
	for key, value := range from {
		if err := s.log.Restore([]byte(key), value); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

type model struct {
	table  map[int]string
	buffer map[int64][]string
}

func (m model) clone() model {
	clone := model{maps.Clone(m.table), maps.Clone(m.buffer)}
	for bucket, rows := range clone.buffer {
		clone.buffer[bucket] = slices.Clip(rows)
	}
	return clone
}

func TestStateEqualsAMapThroughRollbacksCommitsEvictionsAndRestores(t *testing.T) {
	keys, buckets := rapid.IntRange(-20, 20), rapid.Int64Range(-2, 2)
	// Large values fill chunks, and so bring on compaction and rows that straddle segments.
	values := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.StringN(0, 3, 3).Draw(t, "text"), rapid.SampledFrom([]int{1, 50, 100_000}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		topic, now := compacted{}, model{map[int]string{}, map[int64][]string{}}
		s, committed := restore(t, topic), now.clone()
		// The change records, tombstones too, that are being saved, and those after them.
		saving, tail := compacted(nil), compacted{}
		t.Repeat(map[string]func(*rapid.T){
			"record": func(t *rapid.T) {
				before, savepoint := now.clone(), s.journal.Begin()
				for range rapid.IntRange(1, 8).Draw(t, "changes") {
					switch key, value := keys.Draw(t, "key"), values.Draw(t, "value"); rapid.IntRange(0, 3).Draw(t, "kind") {
					case 0:
						s.table.Delete(key)
						delete(now.table, key)
					case 1:
						bucket := buckets.Draw(t, "bucket")
						s.buffer.Append(bucket, []byte(value))
						now.buffer[bucket] = append(now.buffer[bucket], value)
					default:
						s.table.Put(key, value)
						now.table[key] = value
					}
				}
				if rapid.Bool().Draw(t, "fails") {
					s.journal.Rollback(savepoint)
					now = before
				}
				s.journal.End()
			},
			"drop": func(t *rapid.T) {
				bucket := buckets.Draw(t, "bucket")
				s.buffer.Drop(bucket)
				delete(now.buffer, bucket)
			},
			"commit": func(t *rapid.T) {
				s.log.Flush(func(key, value []byte) {
					topic.write(key, value)
					tail[string(key)] = bytes.Clone(value)
				})
				if committed = now.clone(); s.saving == nil && rapid.Bool().Draw(t, "snapshot") {
					s.saving, saving, tail = append(changelog.Snapshot{}, s.log.Snapshot()...), merged(saving, tail), compacted{}
				}
			},
			"save and evict": func(t *rapid.T) {
				if s.saving != nil {
					s.disk.Save(s.saving)
					s.saving.Saved()
					s.saving, saving = nil, nil
				}
				s.log.Evict(rapid.SampledFrom([]int{0, 1 << 30}).Draw(t, "least"))
			},
			"restart with the disk": func(t *rapid.T) {
				tail, saving = merged(saving, tail), nil
				s, now = restoreOnto(t, s.disk, rapid.SampledFrom([]int{0, 1 << 30}).Draw(t, "preload"), tail), committed.clone()
			},
			"restart without it": func(t *rapid.T) { s, now, tail, saving = restore(t, topic), committed.clone(), maps.Clone(topic), nil },
			// Reading fills the cache, so it is a step of its own and not a check after each.
			"read":   func(t *rapid.T) { s.expect(t, now, keys.Draw(t, "probe"), true) },
			"glance": func(t *rapid.T) { s.expect(t, now, keys.Draw(t, "probe"), false) },
		})
	})
}

func (s *state) expect(t *rapid.T, want model, probe int, all bool) {
	if !all {
		sorted := slices.Sorted(maps.Keys(want.table))
		at, _ := slices.BinarySearch(sorted, probe)
		var up, down []int
		for key := range s.table.From(probe) {
			up = append(up, key)
			break
		}
		for key := range s.table.DownFrom(probe - 1) {
			down = append(down, key)
			break
		}
		if got, want := slices.Concat(down, up), sorted[max(at-1, 0):min(at+1, len(sorted))]; !slices.Equal(got, want) {
			t.Fatalf("the keys around %d are %v; want %v", probe, got, want)
		}
		return
	}
	var up, down []int
	for key, value := range s.table.From(probe) {
		if up = append(up, key); value != want.table[key] {
			t.Fatalf("key %d has the wrong value", key)
		}
	}
	for key := range s.table.DownFrom(probe - 1) {
		down = slices.Insert(down, 0, key)
	}
	if all, wantAll := slices.Concat(down, up), slices.Sorted(maps.Keys(want.table)); !slices.Equal(all, wantAll) {
		t.Fatalf("keys are %v; want %v", all, wantAll)
	}
	wantValue, wantFound := want.table[probe]
	if value, found := s.table.Get(probe); value != wantValue || found != wantFound {
		t.Fatalf("Get(%d) found %v; want %v", probe, found, wantFound)
	}
	if got, wantBuckets := s.buffer.Buckets(), slices.Sorted(maps.Keys(want.buffer)); !slices.Equal(got, wantBuckets) {
		t.Fatalf("buckets are %v; want %v", got, wantBuckets)
	}
	for bucket, rows := range want.buffer {
		if !slices.EqualFunc(slices.Collect(s.buffer.Rows(bucket)), rows, func(a []byte, b string) bool { return string(a) == b }) {
			t.Fatalf("bucket %d has the wrong rows", bucket)
		}
	}
}

func TestOnlyWhatOutlivesACommitIsLogged(t *testing.T) {
	s, records := restore(t, nil), 0
	s.table.Put(1, "gone")
	s.table.Delete(1)
	s.buffer.Append(0, []byte("gone"))
	s.buffer.Drop(0)
	for i := range 100 {
		s.table.Put(2, strings.Repeat("x", i))
	}
	s.log.Flush(func(_, _ []byte) { records++ })
	s.table.Put(2, strings.Repeat("x", 99))
	s.log.Flush(func(_, _ []byte) { records++ })
	if records != 1 {
		t.Errorf("%d change records; want 1", records)
	}
}

func TestOversizedEntryFailsByNameAndChangesNothing(t *testing.T) {
	var failure error
	log := changelog.NewLog(new(changelog.Journal), func(err error) { failure = err })
	table := changelog.NewTable[int, string](log, "baskets")
	table.Put(1, "small")
	table.Put(1, strings.Repeat("x", 2<<20))
	if value, _ := table.Get(1); value != "small" || failure == nil || !strings.Contains(failure.Error(), `"baskets"`) {
		t.Errorf("value is %.10q and the failure %v; want the old value and a failure that names the table", value, failure)
	}
}

func TestStateOfAnotherTypeIsUnreadableRatherThanMisread(t *testing.T) {
	var failure error
	topic, written := compacted{}, restore(t, nil)
	written.table.Put(1, "text")
	written.log.Flush(topic.write)

	log := changelog.NewLog(new(changelog.Journal), func(err error) { failure = err })
	table := changelog.NewTable[int, float64](log, "t")
	for key, value := range topic {
		if err := log.Restore([]byte(key), value); err != nil {
			t.Fatal(err)
		}
	}
	if _, found := table.Get(1); found || !errors.Is(failure, changelog.ErrUnreadable) {
		t.Errorf("found is %v and the failure %v; want ErrUnreadable", found, failure)
	}
}

// Eviction keeps a chunk that is nearly all unsaved, along with its few entries that must go.
func TestEvictionAroundFullChunksKeepsValuesAndLogsOnlyChanges(t *testing.T) {
	const keys, saved = 3000, 270 // the saved ones end just inside a full chunk
	s, want := restore(t, nil), map[int]string{}
	put := func(key int, fill string) {
		want[key] = strings.Repeat(fill, 1000)
		s.table.Put(key, want[key])
	}
	flush := func() (logged int) {
		s.log.Flush(func(_, _ []byte) { logged++ })
		return logged
	}
	for key := range keys {
		if put(key, "a"); key == saved {
			flush()
			s.disk.Save(s.log.Snapshot())
		} else if key == keys/2 {
			flush()
		}
	}
	changed := keys - keys/2 - 1
	for key := 0; key <= keys/2; key += 50 {
		put(key, "bb")
		changed++
	}
	s.log.Evict(0)
	if logged := flush(); logged != changed {
		t.Fatalf("logged %d changes; want %d", logged, changed)
	}
	for key := range keys { // which leaves enough garbage for a compaction
		put(key, "c")
	}
	s.log.Compact()
	if !maps.Equal(maps.Collect(s.table.All()), want) {
		t.Fatal("the table differs")
	}
}

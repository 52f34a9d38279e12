package changelog_test

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/changelog"
)

type mapDisk map[string][]byte

func (d mapDisk) Get(key []byte) ([]byte, bool) {
	value, found := d[string(key)]
	return bytes.Clone(value), found
}

func (d mapDisk) Seek(from []byte) ([]byte, bool) {
	keys := slices.Sorted(maps.Keys(d))
	if i, _ := slices.BinarySearch(keys, string(from)); i < len(keys) {
		return []byte(keys[i]), true
	}
	return nil, false
}

func (mapDisk) SeekBelow([]byte) ([]byte, bool) { panic("queries only ascend") }

func TestKeysListsARangeAcrossMemoryAndDisk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, disk, model := changelog.NewLog(new(changelog.Journal), func(err error) { t.Fatal(err) }), mapDisk{}, map[int]bool{}
		var table *changelog.Table[int, int]
		if rapid.Bool().Draw(t, "ordered") {
			table = changelog.NewOrderedTable[int, int](log, "t").Table
		} else {
			table = changelog.NewTable[int, int](log, "t")
		}
		log.Attach(disk, false, 0)
		form, keys := log.Forms()["t"], rapid.IntRange(-20, 20)
		stored := func(key int) []byte {
			data, err := form.ParseKey(strconv.Itoa(key))
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				for _, key := range rapid.SliceOf(keys).Draw(t, "keys") {
					table.Put(key, key)
					model[key] = true
				}
			},
			"delete": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				table.Delete(key)
				delete(model, key)
			},
			"evict": func(*rapid.T) {
				log.Flush(func(_, _ []byte) {})
				snapshot := log.Snapshot()
				for key, value := range snapshot.Sorted() {
					if disk[string(key)] = bytes.Clone(value); value == nil {
						delete(disk, string(key))
					}
				}
				snapshot.Saved()
				log.Evict(0)
			},
			"": func(t *rapid.T) {
				from, to, limit := keys.Draw(t, "from"), keys.Draw(t, "to"), rapid.IntRange(1, 8).Draw(t, "limit")
				var want [][]byte
				for key := from; key < to && len(want) < limit; key++ {
					if model[key] {
						want = append(want, stored(key))
					}
				}
				if got := log.Keys("t", stored(from), stored(to), limit); !slices.EqualFunc(got, want, bytes.Equal) {
					t.Fatalf("got %x; want %x", got, want)
				}
			},
		})
	})
}

package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/topology"
)

// A parcel's Version differs in every change.
type parcel struct {
	ID      int64 `cdc:"id,key" json:"id"`
	Shelf   int64 `cdc:"shelf" json:"shelf"`
	Version int64 `cdc:"version" json:"version"`
}

func (p parcel) place() string { return fmt.Sprint(p.Shelf, "/", p.ID) }

// shelving writes each parcel's version under its place, and 0 under a place that it leaves. Until
// it is fixed, it fails on a third of the changes.
func shelving(fixed bool) func(*topology.Builder) {
	place := func(_ struct{}, c cdc.Change[parcel], emit func(parcel)) error {
		if !fixed && (c.Row.Version+int64(c.Op))%3 == 0 {
			return errors.New("not yet")
		}
		if c.HasBefore {
			emit(parcel{ID: c.Before.ID, Shelf: c.Before.Shelf})
		}
		if c.Op == cdc.Delete {
			c.Row.Version = 0
		}
		emit(c.Row)
		return nil
	}
	return func(b *topology.Builder) {
		cdc.Read(b, "parcels", "rows", cdc.Table[parcel]{Name: "parcels"}).FlatMap(place).
			Rekey(parcel.place).Map(func(_ string, p parcel) int64 { return p.Version }).To(echoes)
	}
}

// parcelHistory inserts, moves, renumbers and deletes parcels. It returns Debezium's events, and the
// versions by place in the end.
func parcelHistory(random *rand.Rand) (events []string, final map[string]string) {
	const ids, shelves, changes = 150, 3, 700
	table := map[int64]parcel{}
	for version := range int64(changes) {
		next := parcel{random.Int64N(ids), random.Int64N(shelves), version + 1}
		old, exists := table[next.ID]
		op, before, after := "u", &old, &next
		switch otherID := random.Int64N(ids); {
		case !exists:
			op, before = "c", nil
		case random.IntN(4) == 0:
			op, after = "d", nil
		case table[otherID].Version == 0:
			next.ID = otherID
		}
		if before != nil {
			delete(table, old.ID)
		}
		if after != nil {
			table[next.ID] = next
		}
		images, _ := json.Marshal(map[string]*parcel{"before": before, "after": after})
		events = append(events, fmt.Sprintf(`{"op":%q,"source":{"db":"shop","table":"parcels"},%s`, op, images[1:]))
	}
	final = map[string]string{}
	for _, p := range table {
		final[p.place()] = strconv.FormatInt(p.Version, 10)
	}
	return events, final
}

func TestReplayInAnyOrderEndsAtTheTableHoweverItIsKeyed(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newFakeRig(t), rand.New(rand.NewPCG(seed, 0))
			events, want := parcelHistory(random)
			r.create("parcels", 1)
			r.send("parcels", 0, events...)
			r.drain(shelving(false))
			for _, chosen := range []func(*DeadLetter) bool{
				func(*DeadLetter) bool { return random.IntN(2) == 0 },
				func(*DeadLetter) bool { return true },
			} {
				sent, err := r.letterBox().Replay(t.Context(), chosen)
				if r.must(err); len(sent) == 0 {
					t.Fatal("nothing was replayed")
				}
			}
			r.drain(shelving(true))
			got := r.latest("echoes")
			maps.DeleteFunc(got, func(_, version string) bool { return version == "0" })
			if !maps.Equal(got, want) {
				t.Errorf("the shelves hold\n%v; want\n%v", got, want)
			}
		})
	}
}

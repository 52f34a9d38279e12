package processors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// A lookupDatabase answers lookups from its rows, unless it is down.
type lookupDatabase struct {
	rows    intRows
	broken  brokenKeys
	down    bool
	batches [][]int64
}

type brokenKeys map[int64]error

func (b brokenKeys) Error() string              { return "some rows are broken" }
func (b brokenKeys) KeyErrors() map[int64]error { return b }

func (db *lookupDatabase) find(_ context.Context, keys []int64) (intRows, error) {
	if db.down {
		return nil, errors.New("connection refused")
	}
	db.batches = append(db.batches, slices.Clone(keys))
	found := intRows{}
	for _, key := range keys {
		if row, exists := db.rows[key]; exists {
			found[key] = row
		}
	}
	if db.broken != nil {
		return found, fmt.Errorf("query: %w", db.broken)
	}
	return found, nil
}

func (db *lookupDatabase) declare(b *topology.Builder) {
	processors.Lookup(topology.Read(b, intsA), "op", db.find, 4*time.Second).Map(joinedText).To(textOut)
	topology.Read(b, intsB).To(intsOut)
}

func TestLookupAsksForDistinctKeysInBatches(t *testing.T) {
	db := &lookupDatabase{rows: intRows{}}
	c := topologytest.New(t, db.declare, topologytest.Options{})
	for key := range int64(2500) {
		db.rows[key] = key
		c.Send(intsA, key, 1, 2)
	}
	c.Run()
	var sizes []int
	for _, batch := range db.batches {
		sizes = append(sizes, len(batch))
	}
	expectDeepEqual(t, "batch sizes", sizes, []int{1000, 1000, 500})
	expectDeepEqual(t, "results", len(c.Values(textOut)), 5000)
}

func TestLookupEmitsEachRecordOnceInItsKeysOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		db := &lookupDatabase{rows: intRows{0: 100, 1: 101}}
		c, want := topologytest.New(t, db.declare, drawUnruly(t, "a")), map[int64][]string{}
		for i, key := range rapid.SliceOfN(rapid.Int64Range(0, 3), 0, 40).Draw(t, "keys") {
			c.Send(intsA, key, int64(i))
			want[key] = append(want[key], fmt.Sprint(i, db.rows[key], key < 2))
			if i%10 == 9 {
				db.down = rapid.Bool().Draw(t, "down")
				c.Advance(200 * time.Millisecond)
			}
		}
		db.down = false
		c.Drain()
		expectDeepEqual(t, "results", valuesByKey(c, textOut), want)
		expectDeepEqual(t, "state", c.StateSizes("op"), map[string]int{})
	})
}

func TestMissHoldsBackOnlyItsKeyAndARowInsertedLaterIsFound(t *testing.T) {
	db := &lookupDatabase{rows: intRows{3: 30}}
	c := topologytest.New(t, db.declare, topologytest.Options{})
	for key := range int64(3) {
		c.Send(intsA, key+1, key+1)
	}
	c.Advance(2 * time.Second)
	expectDeepEqual(t, "at first", c.Values(textOut), []string{"3 30 true"})
	db.rows[1] = 10
	c.Advance(time.Second)
	expectDeepEqual(t, "after the insert", c.Values(textOut), []string{"3 30 true", "1 10 true"})
	c.Advance(2 * time.Second)
	expectDeepEqual(t, "out of patience", c.Values(textOut), []string{"3 30 true", "1 10 true", "2 0 false"})
}

func TestLookupOutageIsWaitedOutAcrossARestartWhileOtherStagesFlow(t *testing.T) {
	db := &lookupDatabase{rows: intRows{1: 10}, down: true}
	c := topologytest.New(t, db.declare, topologytest.Options{})
	c.Send(intsA, 1, 1, 2)
	c.Advance(time.Hour)
	c.Restart()
	c.Send(intsA, 1, 3)
	c.Send(intsB, 1, 7)
	c.Advance(time.Minute)
	expectDeepEqual(t, "other stage", c.Values(intsOut), []int64{7})
	expectDeepEqual(t, "results and dead letters", len(c.Values(textOut))+len(c.DeadLetters()), 0)
	db.down = false
	c.Advance(3 * time.Second)
	expectDeepEqual(t, "results", c.Values(textOut), []string{"1 10 true", "2 10 true", "3 10 true"})
}

func TestLookupKeepsWaitingRecordsWhenItIsFedBeforeItsFirstAdvance(t *testing.T) {
	db, extra := &lookupDatabase{rows: intRows{1: 10}, down: true}, false
	c := topologytest.New(t, func(b *topology.Builder) {
		o := topology.NewOperator(b, topology.Spec{Kind: "Feed"})
		in, out := o.AddInput(topology.Read(b, intsA)), o.AddOutput[int64, int64]("records")
		o.OnOpen(func(ctx *topology.Context) {
			emitter := out.Open(ctx)
			in.Open(ctx, func(r *topology.Record[int64, int64]) error { emitter.Forward(r); return nil })
			ctx.OnAdvance(func(topology.Progress) topology.Standing {
				if extra {
					extra = false
					emitter.Emit(1, 2, &topology.Meta{})
				}
				return topology.Standing{Reached: topology.NoTime, Hold: topology.Never}
			})
		})
		processors.Lookup(out.Stream(), "op", db.find, 0).Map(joinedText).To(textOut)
	}, topologytest.Options{})
	c.Send(intsA, 1, 1)
	c.Run()
	c.Restart()
	db.down, extra = false, true
	c.Run()
	expectDeepEqual(t, "results", c.Values(textOut), []string{"1 10 true", "2 10 true"})
}

func TestKeyErrorsMakeDeadLettersOfTheirKeysAlone(t *testing.T) {
	db := &lookupDatabase{rows: intRows{1: 10}, broken: brokenKeys{2: errors.New("bad money")}}
	c := topologytest.New(t, db.declare, topologytest.Options{})
	c.Send(intsA, 1, 1)
	c.Send(intsA, 2, 2)
	c.Run()
	expectDeepEqual(t, "results", c.Values(textOut), []string{"1 10 true"})
	expectDeepEqual(t, "dead letters", len(c.DeadLetters()), 1)
	expectDeepEqual(t, "headers", c.DeadLetters()[0].Headers, map[string]string{"replay": "never", "origin": "a:0:1", "operator": "op", "cause": "bad money"})
}

func TestRecordsWaitingForALookupHoldBackAWindowDownstream(t *testing.T) {
	db := &lookupDatabase{rows: intRows{2: 20}}
	c := topologytest.New(t, func(b *topology.Builder) {
		found := processors.Lookup(readTimedInts(b, 0), "op", db.find, time.Hour)
		all := found.Map(func(_ int64, j intJoined) int64 { return j.Left }).Rekey(func(int64) int64 { return 0 })
		countBySecond(all).Map(func(_ int64, w processors.Windowed[int64]) string { return fmt.Sprint(w.Start, w.Value) }).To(textOut)
	}, topologytest.Options{})
	c.Send(intsA, 1, 1100)
	c.Send(intsA, 2, 1200, 5000)
	c.Advance(time.Minute) // long enough to be idle
	expectDeepEqual(t, "while one waits", c.Values(textOut), nil)
	db.rows[1] = 10
	c.Advance(10 * time.Minute)
	expectDeepEqual(t, "counts", c.Values(textOut), []string{"1000 2", "5000 1"})
}

func TestLookupStopsReadingWhileTooManyRecordsWait(t *testing.T) {
	db := &lookupDatabase{rows: intRows{1: 10}, down: true}
	c := topologytest.New(t, db.declare, topologytest.Options{})
	c.Send(intsA, 1, make([]int64, 25_000)...)
	c.Advance(time.Second)
	expectDeepEqual(t, "waiting", c.StateSizes("op")["waiting"], 20_000)
	db.down = false
	c.Advance(3 * time.Second)
	expectDeepEqual(t, "results", len(c.Values(textOut)), 25_000)
}

func TestLookupErrorWrappedByStopStopsTheService(t *testing.T) {
	denied := errors.New("access denied")
	c := topologytest.New(t, func(b *topology.Builder) {
		find := func(context.Context, []int64) (intRows, error) { return nil, topology.Stop(denied) }
		processors.Lookup(topology.Read(b, intsA), "op", find, 0).Discard()
	}, topologytest.Options{})
	c.Send(intsA, 1, 1)
	if err := c.Stopped(); !errors.Is(err, denied) {
		t.Errorf("it stopped with %v; want %v", err, denied)
	}
}

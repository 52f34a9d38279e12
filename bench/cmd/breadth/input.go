package main

import (
	"encoding/hex"
	"iter"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"time"
)

// An event is a row of the input, or a result. Every input's Amount is 1, so totals count rows.
type event struct {
	ID     int64  `json:"id" cdc:"id,key"`
	Key    string `json:"key" cdc:"name"`
	At     int64  `json:"at"`
	Amount int64  `json:"amount"`
	Note   string `json:"note"`
}

func (e event) key() string     { return e.Key }
func (e event) time() time.Time { return time.UnixMilli(e.At) }

// isLeft puts half of the rows on each side of a join.
func (e event) isLeft() bool { return e.ID%2 == 0 }

// Times are in milliseconds. No row is late.
const (
	partitions = 2
	firstTime  = 1_600_000_000_000
	disorder   = 50
)

// An input is seeded rows with uniformly drawn keys.
type input struct {
	Seed                  uint64
	Rows, Keys, NoteBytes int
	// Rate is the rows in a second of event time.
	Rate int64
}

func keyName(n int) string { return "k" + strconv.Itoa(n) }

// events yields each row with its partition, which follows from its key.
func (in input) events() iter.Seq2[int, event] {
	return func(yield func(int, event) bool) {
		random, note := rand.New(rand.NewPCG(in.Seed, 0)), make([]byte, in.NoteBytes/2)
		for id := range int64(in.Rows) {
			for i := range note {
				note[i] = byte(random.Uint32())
			}
			key := random.IntN(in.Keys)
			if !yield(key%partitions, event{id, keyName(key), firstTime + id*1000/in.Rate + random.Int64N(disorder), 1, hex.EncodeToString(note)}) {
				return
			}
		}
	}
}

// A history is the sorted times of one key's rows.
type history struct{ all, lefts, rights []int64 }

// An expectation is a plain calculation of what one key adds to a case's total.
type expectation func(history) int

func (in input) histories() map[string]*history {
	histories := map[string]*history{}
	for _, e := range in.events() {
		h := histories[e.Key]
		if h == nil {
			h = new(history)
			histories[e.Key] = h
		}
		if h.all = append(h.all, e.At); e.isLeft() {
			h.lefts = append(h.lefts, e.At)
		} else {
			h.rights = append(h.rights, e.At)
		}
	}
	for _, h := range histories {
		slices.Sort(h.all)
		slices.Sort(h.lefts)
		slices.Sort(h.rights)
	}
	return histories
}

func eachRow(h history) int   { return len(h.all) }
func eachLeft(h history) int  { return len(h.lefts) }
func eachKey(history) int     { return 1 }
func bothSides(h history) int { return min(len(h.lefts), len(h.rights), 1) }

func eachHop(h history) int { return len(h.all) * hops }

func eachFullBatch(h history) int { return len(h.all) / batch * batch }

// within counts the times from first to last.
func within(times []int64, first, last int64) int {
	return sort.Search(len(times), func(i int) bool { return times[i] > last }) - sort.Search(len(times), func(i int) bool { return times[i] >= first })
}

func inSlidingWindows(h history) (total int) {
	starts := map[int64]bool{}
	for _, at := range h.all {
		starts[at-near], starts[at+1] = true, true
	}
	for start := range starts {
		total += within(h.all, start, start+near)
	}
	return total
}

// eachSilence counts the rows after which a key is silent for a while.
func eachSilence(h history) (total int) {
	for i, at := range h.all {
		if i == len(h.all)-1 || h.all[i+1] >= at+near {
			total++
		}
	}
	return total
}

// A reach is the times of the other side that a row meets.
type reach func(at int64) (first, last int64)

func sameWindow(at int64) (first, last int64) { return at - at%window, at - at%window + window - 1 }
func soonAfter(at int64) (first, last int64)  { return at, at + near }
func justBefore(at int64) (first, last int64) { return at - near, at }

// meetings adds up what weigh makes of each row's number of matches.
func meetings(rows, others []int64, meets reach, weigh func(matches int) int) (total int) {
	for _, at := range rows {
		first, last := meets(at)
		total += weigh(within(others, first, last))
	}
	return total
}

func innerPairs(ofLeft reach) expectation {
	return func(h history) int { return meetings(h.lefts, h.rights, ofLeft, func(n int) int { return n }) }
}

func fullPairs(ofLeft, ofRight reach) expectation {
	return func(h history) int {
		return meetings(h.lefts, h.rights, ofLeft, func(n int) int { return max(n, 1) }) + meetings(h.rights, h.lefts, ofRight, func(n int) int { return max(1-n, 0) })
	}
}

package workload

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// An event is something that happened to a key, and reached Kafka at once or long after.
type event struct {
	time, sent int64
	key, kind  int32
}

func (e event) delayed() bool { return e.sent != e.time }

func windowEnd(time int64) int64 { return time - time%window + window }

// newEvents spreads events evenly over whole windows, at about perSecond.
func newEvents(random *rand.Rand, rows, perSecond int, keys *rand.Zipf) []event {
	span := int64(max(1, rows/perSecond*1000/window)) * window
	events := make([]event, rows)
	for i := range events {
		events[i] = event{time: start + int64(i)*span/int64(rows), key: int32(keys.Uint64())}
		if events[i].sent = events[i].time; random.Float64() < lateShare {
			events[i].sent += minLag + random.Int64N(minLag)
		}
	}
	return events
}

func sortBySending(events []event) {
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.sent, b.sent) })
}

// roundRobin places a record without regard to its key, so that every engine must re-key.
func roundRobin(i int) int32 { return int32(i % Partitions) }

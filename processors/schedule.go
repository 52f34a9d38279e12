package processors

import (
	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// An appointment is a key's place in a schedule.
type appointment[K any] struct {
	At  int64
	Key K
}

// A schedule holds keys in the order that they fall due, each with a value. Unlike in a
// [timeQueue], a key is there once for a time, and can be taken out early.
type schedule[K, V any] struct {
	table changelog.OrderedTable[appointment[K], V]
	// earliest is a lower bound, which spares a search while nothing is due. It rises only
	// with no record in hand, so a rollback cannot break it.
	earliest int64
}

func newSchedule[K, V any](log *changelog.Log, name string) *schedule[K, V] {
	return &schedule[K, V]{changelog.NewOrderedTable[appointment[K], V](log, name), topology.NoTime}
}

func (s *schedule[K, V]) add(at int64, key K, value V) {
	s.table.Put(appointment[K]{at, key}, value)
	s.earliest = min(s.earliest, at)
}

func (s *schedule[K, V]) remove(at int64, key K) { s.table.Delete(appointment[K]{at, key}) }

// hasBetween reports whether anything is due from first to last. K's zero value must be its least.
func (s *schedule[K, V]) hasBetween(first, last int64) bool {
	if s.earliest > last {
		return false
	}
	for next := range s.table.From(appointment[K]{At: first}) {
		return next.At <= last
	}
	return false
}

// due returns the first appointment, if that is at or before now.
func (s *schedule[K, V]) due(now int64) (first appointment[K], value V, found bool) {
	if s.earliest > now || s.earliest == topology.Never {
		return first, value, false
	}
	return s.search(now)
}

func (s *schedule[K, V]) search(now int64) (first appointment[K], value V, found bool) {
	s.earliest = topology.Never
	for first, value = range s.table.All() {
		s.earliest, found = first.At, first.At <= now
		break
	}
	return first, value, found
}

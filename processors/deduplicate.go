package processors

import "github.com/millrace-go/millrace/topology"

// Deduplicate passes on the first record of each key and id, and drops and counts those
// that repeat it within the TTL. A repeat does not extend the TTL.
//
// With an [EventTimeTTL], first means first in event time, so records wait for the
// watermark and a replay keeps the same ones. With a [WallClockTTL] they pass at once.
//
// It keeps state, and repartitions a stream that is not partitioned yet.
func Deduplicate[K comparable, V any, ID comparable](stream topology.Stream[K, V], name string, idOf func(V) ID, within TTL) topology.Stream[K, V] {
	return processAs(stream, topology.Spec{Kind: "Deduplicate", Name: name}, func(k *Keyed[K, V]) Handlers[V] {
		k.require(idOf != nil, "the function is nil")
		seen := k.NewMap[ID, struct{}]("seen", within)
		return Handlers[V]{OnRecord: func(value V) error {
			id := idOf(value)
			if _, repeated := seen.Get(id); repeated {
				k.CountFiltered()
				return nil
			}
			seen.Put(id, struct{}{})
			k.Emit(value)
			return nil
		}}
	})
}

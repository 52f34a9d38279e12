// Package processors has the operators that change a stream's types: maps, windows,
// joins, aggregates, lookups and keyed processors. Each takes the stream first. Those
// that keep the types are methods of topology.Stream.
//
// An operator that owns state or a topic takes a name, from which its internal topics
// are named. Keep the name to keep the state.
package processors

// Package processors has the operators that keep or read state: windows, joins, aggregates,
// tables, lookups and keyed processors. Each takes the stream first. Those without state, such
// as Map and KeyBy, are methods of topology.Stream.
//
// An operator that owns state or a topic takes a name, from which its internal topics
// are named. Keep the name to keep the state.
package processors

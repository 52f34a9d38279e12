package main

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/codec"
	p "github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

type (
	stream   = topology.Stream[string, event]
	table    = p.Table[string, event]
	keyed    = p.Keyed[string, event]
	handlers = p.Handlers[event]
)

var (
	events  = topology.NewTopic("events", codec.String, codec.JSON[event]())
	results = topology.NewTopic("results", codec.String, codec.JSON[event]())
)

// With 1,000 keys, a key has ten rows in a window, and two that are near a time.
const (
	window = 1000
	near   = 200
	hops   = 5
	batch  = 10
)

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

var (
	tumbling = p.Tumbling(millis(window))
	hopping  = p.Hopping(millis(hops*window), millis(window))
	session  = p.Session(millis(near))
	sliding  = p.Sliding(millis(near))
)

// floor is the case that the others are ranked against.
var floor = plain("PassThrough", eachRow, func(s stream) stream { return s })

var operatorCases = []benchCase{
	plain("Maps", eachRow, func(s stream) stream {
		s = s.Map(unchanged).TryMap(func(_ string, e event) (event, error) { return e, nil })
		s = s.MapRecord(func(r topology.Record[string, event]) (event, error) { return r.Value, nil })
		return s.FlatMap(func(_ string, e event, emit func(event)) error { emit(e); return nil })
	}),
	{name: "Filters", want: eachLeft, declare: func(b *topology.Builder, _ *site) {
		left, right := sides(topology.Read(b, events).Peek(func(string, event) {}))
		left.Merge(right).Filter(isLeft).Route(func(string, event) topology.Topic[string, event] { return results }, results)
	}},
	plain("Headers", eachRow, func(s stream) stream {
		return s.RemoveHeaders("trace").SetHeader("trace", func(_ string, e event) string { return e.Key })
	}),
	rekeyed("KeyBy", eachRow, func(s stream) stream { return s.KeyBy("op", event.key) }),
	latest(rekeyed("Aggregate", eachRow, func(s stream) stream { return p.Aggregate(s, "op", add) })),
	latest(rekeyed("Reduce", eachRow, func(s stream) stream { return p.Reduce(s, "op", add) })),
	latest(rekeyed("Total", eachRow, func(s stream) stream { return p.Total(s, "op", add) })),

	count("Count", eachRow, tumbling),
	count("CountHopping", eachHop, hopping),
	count("CountSession", eachRow, session),
	count("CountSliding", inSlidingWindows, sliding),
	count("CountEveryN", eachFullBatch, p.EveryN(batch)),
	count("CountUpdates", eachRow, tumbling.Updates()),
	count("CountLateness", eachRow, tumbling.AllowLateness(millis(window))),
	timed("WindowTotal", eachRow, func(s stream) stream {
		return finals(p.WindowTotal(s, "op", tumbling, func(e event) event { return e }, add))
	}),
	timed("WindowAggregate", eachRow, func(s stream) stream { return finals(p.WindowAggregate(s, "op", tumbling, add)) }),
	reduce("WindowReduce", eachRow, tumbling),
	reduce("WindowReduceHopping", eachHop, hopping),
	reduce("WindowReduceSession", eachRow, session),
	reduce("WindowReduceSliding", inSlidingWindows, sliding),
	timed("WindowApply", eachRow, func(s stream) stream {
		return onTime(p.WindowApply(s, "op", tumbling, func(k *keyed) func(p.Window, []event) error {
			return func(_ p.Window, rows []event) error { k.Emit(amount(len(rows))); return nil }
		}))
	}),
	{name: "TopN", want: eachRow, declare: func(b *topology.Builder, _ *site) {
		counts := onTime(p.Count(readTimed(b), "counts", tumbling))
		// A group is the keys that differ in their last digit, so all of them are ranked.
		top := onTime(p.TopN(counts, "op", 10, func(key string, _ int64) string { return key[:len(key)-1] }, cmp.Compare))
		top.Map(func(_ string, w p.Windowed[[]p.Ranked[string, int64]]) (total event) {
			for _, place := range w.Value {
				total.Amount += place.Value
			}
			return total
		}).To(results)
	}},

	joined("Join", innerPairs(sameWindow), func(l, r stream) stream { return pairs(p.Join(l, r, "op", tumbling)) }),
	joined("FullJoin", fullPairs(sameWindow, sameWindow), func(l, r stream) stream { return pairs(p.FullJoin(l, r, "op", tumbling)) }),
	joined("JoinNewest", eachLeft, func(l, r stream) stream {
		matched, unmatched, lateLeft, lateRight := p.JoinNewest(l, r, "op", tumbling, nil)
		return pairs(matched, lateLeft, lateRight).Merge(unmatched)
	}),
	joined("CoGroup", eachRow, func(l, r stream) stream {
		groups, lateLeft, lateRight := p.CoGroup(l, r, "op", tumbling)
		return onTime(groups, lateLeft.Merge(lateRight)).Map(func(_ string, w p.Windowed[p.Grouped[event, event]]) event {
			return amount(len(w.Value.Lefts) + len(w.Value.Rights))
		})
	}),
	joined("IntervalJoin", innerPairs(soonAfter), func(l, r stream) stream { return pairs(p.IntervalJoin(l, r, "op", 0, millis(near))) }),
	joined("IntervalFullJoin", fullPairs(soonAfter, justBefore), func(l, r stream) stream {
		return pairs(p.IntervalFullJoin(l, r, "op", 0, millis(near)))
	}),
	rekeyed("Lookup", eachRow, func(s stream) stream { return matches(p.Lookup(s, "op", findAll, 0)) }),

	latest(rekeyed("Process", eachRow, func(s stream) stream { return p.Process(s, "op", counter()) })),
	latest(timed("ProcessTTL", eachRow, func(s stream) stream { return p.Process(s, "op", counter(p.EventTimeTTL(time.Hour))) })),
	timed("ProcessTimers", eachSilence, func(s stream) stream { return p.Process(s, "op", alarm) }),
	rekeyed("ProcessOrderedMap", eachRow, func(s stream) stream { return p.Process(s, "op", predecessor) }),
	timed("Deduplicate", eachRow, func(s stream) stream {
		return p.Deduplicate(s, "op", func(e event) int64 { return e.ID }, p.EventTimeTTL(millis(window)))
	}),

	{name: "ReadTable", want: eachRow, needsKafkaRecords: true, declare: func(b *topology.Builder, _ *site) {
		p.ReadTable(b, events).Filter(func(string, event) bool { return true }).Map(unchanged).To(results)
	}},
	latest(rekeyed("Regroup", eachKey, func(s stream) stream {
		subtract := func(total, e event) event { return amount(total.Amount - e.Amount) }
		return rows(p.Regroup(p.ToTable(s), "op", func(_ string, e event) string { return keyName(int(e.ID % 100)) }, add, subtract))
	})),
	untimedJoin("JoinTable", eachLeft, func(l stream, r table) stream { return ones(p.LeftJoinTable(l, r, "op")) }),
	joined("JoinTableAsOf", eachLeft, func(l, r stream) stream {
		return ones(onTime(p.LeftJoinTableAsOf(l, p.ToTable(r), "op", millis(window))))
	}),
	latest(untimedJoin("JoinTables", bothSides, func(l stream, r table) stream { return leftRows(p.JoinTables(p.ToTable(l), r, "op")) })),
	latest(untimedJoin("JoinForeignKey", bothSides, func(l stream, r table) stream {
		return leftRows(p.JoinForeignKey(p.ToTable(l), r, "op", func(e event) (string, bool) { return e.Key, true }))
	})),
	{name: "JoinGlobal", want: eachRow, declare: func(b *topology.Builder, at *site) {
		global := topology.NewGlobalTable(b, "global", func(_ context.Context, feed topology.TableFeed[string, event]) error {
			return cmp.Or(feed.Edit(func(edit *topology.TableEditor[string, event]) {
				for n := range at.Input.Keys {
					edit.Put(keyName(n), amount(1))
				}
			}), feed.SetCurrent(true))
		})
		matches(p.JoinGlobal(topology.Read(b, events), global, event.key)).To(results)
	}},
}

func plain(name string, want expectation, operator func(stream) stream) benchCase {
	return benchCase{name: name, want: want, declare: func(b *topology.Builder, _ *site) { operator(topology.Read(b, events)).To(results) }}
}

// rekeyed takes keys from the values, since the lines that local reads have none.
func rekeyed(name string, want expectation, operator func(stream) stream) benchCase {
	return plain(name, want, func(s stream) stream { return operator(s.Rekey(event.key)) })
}

func readTimed(b *topology.Builder) stream {
	return topology.Read(b, events).EventTime(event.time, millis(2*disorder)).Rekey(event.key)
}

func timed(name string, want expectation, operator func(stream) stream) benchCase {
	return benchCase{name: name, want: want, declare: func(b *topology.Builder, _ *site) { operator(readTimed(b)).To(results) }}
}

func count(name string, want expectation, windows p.Windows) benchCase {
	return timed(name, want, func(s stream) stream {
		counts := onTime(p.Count(s, "op", windows)).Filter(isFinal)
		return counts.Map(func(_ string, w p.Windowed[int64]) event { return amount(w.Value) })
	})
}

func reduce(name string, want expectation, windows p.Windows) benchCase {
	return timed(name, want, func(s stream) stream { return finals(p.WindowReduce(s, "op", windows, add)) })
}

func joined(name string, want expectation, join func(l, r stream) stream) benchCase {
	return timed(name, want, func(s stream) stream { return join(sides(s)) })
}

func untimedJoin(name string, want expectation, join func(stream, table) stream) benchCase {
	return rekeyed(name, want, func(s stream) stream {
		left, right := sides(s)
		return join(left, p.ToTable(right))
	})
}

func latest(c benchCase) benchCase {
	c.total = lastAmounts
	return c
}

func amount[N int | int64](n N) event               { return event{Amount: int64(n)} }
func unchanged(_ string, e event) event             { return e }
func isLeft(_ string, e event) bool                 { return e.isLeft() }
func isFinal[V any](_ string, w p.Windowed[V]) bool { return !w.Running }
func sides(s stream) (left, right stream)           { return s.Branch(isLeft) }

// add keeps the rest of the newer row, so large rows make large state.
func add(total, e event) event {
	e.Amount += total.Amount
	return e
}

func onTime[V, L any](s topology.Stream[string, V], late topology.Stream[string, L]) topology.Stream[string, V] {
	late.Discard()
	return s
}

func finals(s topology.Stream[string, p.Windowed[event]], late stream) stream {
	return onTime(s, late).Map(func(_ string, w p.Windowed[event]) event { return w.Value })
}

func ones[V any](s topology.Stream[string, V]) stream {
	return s.Map(func(string, V) event { return amount(1) })
}

func pairs[V any](s topology.Stream[string, V], lateLeft, lateRight stream) stream {
	return ones(onTime(s, lateLeft.Merge(lateRight)))
}

// matches gives the rows that were found, and no amount for a miss.
func matches(s topology.Stream[string, p.Joined[event, event]]) stream {
	return s.Map(func(_ string, j p.Joined[event, event]) event { return j.Right })
}

// rows gives no amount for a deleted row.
func rows(t table) stream {
	return t.Changes().Map(func(_ string, change p.Change[event]) event { return change.Value })
}

func leftRows(t p.Table[string, p.Joined[event, event]]) stream {
	return rows(t.Map(func(_ string, j p.Joined[event, event]) event { return j.Left }))
}

func findAll(_ context.Context, keys []string) (map[string]event, error) {
	found := make(map[string]event, len(keys))
	for _, key := range keys {
		found[key] = amount(1)
	}
	return found, nil
}

func counter(ttl ...p.TTL) func(*keyed) handlers {
	return func(k *keyed) handlers {
		state := k.NewValue[event]("total", ttl...)
		return handlers{OnRecord: func(e event) error {
			total, _ := state.Get()
			total = add(total, e)
			state.Set(total)
			k.Emit(total)
			return nil
		}}
	}
}

// alarm moves a key's timer with each row, and reports when the key has gone silent.
func alarm(k *keyed) handlers {
	timer := k.NewValue[int64]("timer")
	return handlers{
		OnRecord: func(event) error {
			if at, found := timer.Get(); found {
				k.CancelTimer(at)
			}
			timer.Set(k.SetTimerAfter(millis(near)))
			return nil
		},
		OnTimer:    func(int64) error { timer.Clear(); k.Emit(amount(1)); return nil },
		DrainUntil: func(int64) int64 { return topology.Never },
	}
}

// predecessor keeps every row, and emits the one before it in time.
func predecessor(k *keyed) handlers {
	history := k.NewOrderedMap[int64, event]("history")
	return handlers{OnRecord: func(e event) error {
		before := e
		for _, before = range history.DownFrom(e.At) {
			break
		}
		history.Put(e.At, e)
		k.Emit(before)
		return nil
	}}
}

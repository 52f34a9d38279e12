package processors

import (
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A TTL is how long an entry of state lives after it was last written. From then on it
// reads as absent, and it is deleted whether or not its key comes again. The span may change
// between deployments, but state cannot gain or lose a TTL, or change its clock.
type TTL struct {
	span time.Duration
	wall bool
}

// EventTimeTTL counts in event time, so a replay gives the same results.
func EventTimeTTL(span time.Duration) TTL { return TTL{span: span} }

// WallClockTTL counts by the wall clock, also while the service is down.
func WallClockTTL(span time.Duration) TTL { return TTL{span: span, wall: true} }

// A leased value expires. It is listed for an earlier time if it has been renewed since,
// which makes renewing cheap.
type leased[V any] struct {
	Value           V
	Expires, Listed int64
}

// leasedName keeps state with a TTL from being read as state without, and the reverse.
func leasedName(name string) string { return name + ".ttl" }

// expiring is a table of a keyed processor: plain without a TTL, and else the rest.
type expiring[K, V any] struct {
	plain *changelog.Table[K, V]

	leases *changelog.Table[K, leased[V]]
	list   *schedule[K, struct{}]
	span   int64
	now    func() int64
}

func newExpiring[K, V any, P comparable, Out any](k *Keyed[P, Out], name string, ttls []TTL) *expiring[K, V] {
	k.requireSetup("state", name)
	if len(ttls) == 0 {
		return &expiring[K, V]{plain: changelog.NewTable[K, V](k.log, name)}
	}
	return newLeases(k, name, changelog.NewTable[K, leased[V]](k.log, leasedName(name)), ttls)
}

func newLeases[K, V any, P comparable, Out any](k *Keyed[P, Out], name string, leases *changelog.Table[K, leased[V]], ttls []TTL) *expiring[K, V] {
	ttl := ttls[0]
	k.require(len(ttls) == 1, "state %q has %d TTLs; want one", name, len(ttls))
	k.require(ttl.span >= time.Millisecond, "the TTL of state %q is %v; want at least 1ms", name, ttl.span)
	e := &expiring[K, V]{
		leases: leases, list: newSchedule[K, struct{}](k.log, name+".expiry"),
		span: ttl.span.Milliseconds(), now: func() int64 { return max(k.meta.Time, k.watermark) },
	}
	clock, passed := "event-time", func() int64 { return k.watermark }
	if ttl.wall {
		e.now = func() int64 { return k.ctx.Now() }
		clock, passed = "wall-clock", e.now
	}
	// The span can change without harm, but stored leases are of one clock.
	k.settings = append(k.settings, topology.Setting(leasedName(name), clock))
	k.hasEventTTL = k.hasEventTTL || !ttl.wall
	k.sweepers = append(k.sweepers, func() bool { return e.sweep(k.ctx, passed()) })
	return e
}

func (e *expiring[K, V]) get(key K) (value V, found bool) {
	if e.plain != nil {
		return e.plain.Get(key)
	}
	if held, found := e.leases.Get(key); found && held.Expires > e.now() {
		return held.Value, true
	}
	return value, false
}

func (e *expiring[K, V]) put(key K, value V) {
	if e.plain != nil {
		e.plain.Put(key, value)
		return
	}
	expires := e.now() + e.span
	held, found := e.leases.Get(key)
	if !found {
		held.Expires, held.Listed = expires, expires
		e.list.add(expires, key, struct{}{})
	}
	e.leases.Put(key, leased[V]{value, max(held.Expires, expires), held.Listed})
}

func (e *expiring[K, V]) delete(key K) {
	if e.plain != nil {
		e.plain.Delete(key)
	} else if held, found := e.leases.Get(key); found {
		e.list.remove(held.Listed, key)
		e.leases.Delete(key)
	}
}

// sweep deletes what has expired by now, and reports whether it got through.
func (e *expiring[K, V]) sweep(ctx *topology.Context, now int64) (done bool) {
	for {
		listed, _, due := e.list.due(now)
		if !due || ctx.Yield() {
			return !due
		}
		e.list.remove(listed.At, listed.Key)
		if held, found := e.leases.Get(listed.Key); found && held.Expires > now {
			held.Listed = held.Expires
			e.leases.Put(listed.Key, held)
			e.list.add(held.Listed, listed.Key, struct{}{})
		} else {
			e.leases.Delete(listed.Key)
		}
	}
}

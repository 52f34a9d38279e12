package processors

import (
	"time"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/topology"
)

// A TTL is how long an entry of state lives after it was last written. From then on it
// reads as absent, and it is deleted whether or not its key comes again.
type TTL struct {
	span time.Duration
	wall bool
}

// EventTimeTTL counts in event time, so a replay gives the same results.
func EventTimeTTL(span time.Duration) TTL { return TTL{span: span} }

// WallClockTTL counts by the wall clock, also while the service is down.
func WallClockTTL(span time.Duration) TTL { return TTL{span: span, wall: true} }

// A lease is when an entry expires. It is listed for an earlier time if it has been renewed
// since, which makes renewing cheap.
type lease struct {
	Expires, Listed int64
}

// expiring is a table of a keyed processor, with or without a TTL.
type expiring[K, V any] struct {
	table *changelog.Table[K, V]
	// leases is nil without a TTL. An entry from before the TTL was added has no lease.
	leases *changelog.Table[K, lease]
	list   *schedule[K, struct{}]
	span   int64
	now    func() int64
}

func newExpiring[P comparable, Out, K, V any](k *Keyed[P, Out], name string, table *changelog.Table[K, V], ttls []TTL) *expiring[K, V] {
	e := &expiring[K, V]{table: table}
	if len(ttls) == 0 || !k.supports("state with a TTL") {
		return e
	}
	ttl := ttls[0]
	k.require(len(ttls) == 1, "state %q has %d TTLs; want one", name, len(ttls))
	k.require(ttl.span >= time.Millisecond, "the TTL of state %q is %v; want at least 1ms", name, ttl.span)
	// The span can change without harm, but stored leases are of one clock.
	k.settings = append(k.settings, topology.Setting(name+".wall-clock", ttl.wall))
	k.hasEventTTL = k.hasEventTTL || !ttl.wall
	e.leases, e.list = changelog.NewTable[K, lease](k.log, name+".leases"), newSchedule[K, struct{}](k.log, name+".expiry")
	e.span, e.now = ttl.span.Milliseconds(), func() int64 { return max(k.meta.Time, k.watermark) }
	passed := func() int64 { return k.watermark }
	if ttl.wall {
		e.now = func() int64 { return k.ctx.Now() }
		passed = e.now
	}
	k.sweepers = append(k.sweepers, func() bool { return e.sweep(k.ctx, passed()) })
	return e
}

func (e *expiring[K, V]) expired(key K) bool {
	if e.leases == nil {
		return false
	}
	held, found := e.leases.Get(key)
	return found && held.Expires <= e.now()
}

func (e *expiring[K, V]) get(key K) (value V, found bool) {
	if e.expired(key) {
		return value, false
	}
	return e.table.Get(key)
}

func (e *expiring[K, V]) put(key K, value V) {
	e.table.Put(key, value)
	if e.leases == nil {
		return
	}
	expires := e.now() + e.span
	held, found := e.leases.Get(key)
	if !found {
		held = lease{expires, expires}
		e.list.add(expires, key, struct{}{})
	}
	e.leases.Put(key, lease{max(held.Expires, expires), held.Listed})
}

func (e *expiring[K, V]) delete(key K) {
	e.table.Delete(key)
	if e.leases == nil {
		return
	}
	if held, found := e.leases.Get(key); found {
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
		if held, _ := e.leases.Get(listed.Key); held.Expires > now {
			e.leases.Put(listed.Key, lease{held.Expires, held.Expires})
			e.list.add(held.Expires, listed.Key, struct{}{})
		} else {
			e.table.Delete(listed.Key)
			e.leases.Delete(listed.Key)
		}
	}
}

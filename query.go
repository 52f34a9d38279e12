package millrace

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/console"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/topology"
)

// HTTP says how an instance serves its probes, metrics, console and queries. With the zero value
// it serves none, and other instances cannot query its share of the state.
type HTTP struct {
	// Listener is a TCP listener, which [Instance.Run] closes.
	Listener net.Listener
	// Advertise is the HOST:PORT, or https://HOST:PORT, at which the other instances reach
	// Listener. The default is its address, or this host's own for a wildcard.
	Advertise string
	// Token, if set, is asked of whoever wants to see data, and must be the same on all
	// instances. Without one, a listener beyond loopback serves only probes and metrics.
	Token string
}

// An Instance is [Run] with HTTP endpoints, and state that can be queried.
type Instance struct {
	driver *driver.Driver
	server *console.Server
}

// NewInstance checks the settings. It does not contact the cluster.
func NewInstance(t *topology.Topology, config Config, http HTTP) (*Instance, error) {
	d, err := driver.New(t.Graph(), driver.Config(config))
	if err != nil {
		return nil, err
	}
	server, err := console.New(console.Options{Listener: http.Listener, Advertise: http.Advertise, Token: http.Token, Log: config.Logger})
	if err != nil {
		return nil, err
	}
	server.Watch(d)
	return &Instance{d, server}, nil
}

// Run is as the function [Run]. Call it once.
func (i *Instance) Run(ctx context.Context) error {
	defer i.server.Start()()
	return i.driver.Run(ctx)
}

// ErrUnavailable marks a query that waited in vain, for up to eight seconds, for a rebalance, a
// restore, a commit or another instance. It may succeed later.
var ErrUnavailable = driver.ErrUnavailable

// A State reads one table of an operator, across all instances. It sees only what is committed,
// and all that was committed before the call. Its methods may be called from any goroutine, but
// not from the topology's own functions, which a commit waits for.
type State[K, V any] struct {
	server *console.Server
	table  driver.Table
}

// OpenState finds a table. That of Aggregate, Reduce and Total is "totals". A keyed processor's
// value state has its own name, and so has its map state, with changelog.GroupKey for a key. With
// a TTL the name ends in ".ttl", and V is a struct whose field Value holds the value. V may leave
// out fields of the stored type.
func (i *Instance) OpenState[K, V any](operator, table string) (State[K, V], error) {
	found, err := i.driver.Table(operator, table)
	if err != nil {
		return State[K, V]{}, err
	}
	if err = changelog.Check[K, V](); err == nil {
		err = codec.ShapeOf[K, V]().Reads(found.Shape())
	}
	if err != nil {
		return State[K, V]{}, fmt.Errorf("these are not the types of table %v: %w", found, err)
	}
	return State[K, V]{i.server, found}, nil
}

// An Entry is a key with its value.
type Entry[K, V any] struct {
	Key   K
	Value V
}

func storedKey[K any](key *K) (stored []byte) {
	if key != nil {
		stored, _ = codec.Key[K]().Append(nil, key) // OpenState has checked K
	}
	return stored
}

// Get returns key's value.
func (s State[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	entry, found, err := s.server.Get(ctx, s.table, storedKey(&key))
	if found {
		err = codec.Binary[V]().Decode(entry.Value, &value)
	}
	return value, found && err == nil, err
}

// Range returns, in the order of codec.Key, the first limit entries whose keys are not below
// from and are below to. A nil bound is no bound.
//
// Entries are read a thousand at a time, and each instance commits for itself, so they are not
// one snapshot. Each read of a table that is not ordered looks at all of its keys in memory.
func (s State[K, V]) Range(ctx context.Context, from, to *K, limit int) ([]Entry[K, V], error) {
	var entries []Entry[K, V]
	for next, end := storedKey(from), storedKey(to); ; {
		page, err := s.server.Range(ctx, s.table, next, end, min(limit-len(entries), driver.MaxQueryLimit))
		if err != nil {
			return nil, err
		}
		for _, stored := range page.Entries {
			var entry Entry[K, V]
			if err := errors.Join(codec.Key[K]().Decode(stored.Key, &entry.Key), codec.Binary[V]().Decode(stored.Value, &entry.Value)); err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
		if next = page.Next; next == nil || len(entries) >= limit {
			return entries[:min(len(entries), limit)], nil
		}
	}
}

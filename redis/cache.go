package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

const (
	defaultCacheTimeout = 500 * time.Millisecond
	// After a failure, Redis is left alone for this long.
	bypassFor = 5 * time.Second
)

// CacheOptions configure [Cache].
type CacheOptions struct {
	// Scope says whose rows these are: the application id with its namespace, the database, the
	// table, and any setting that changes how a row reads. Caches share entries only if their
	// scopes and Go types are equal. It is required, and must hold no secret.
	Scope []string
	// TTL is how long a row may be used after the source was asked for it. It is required.
	TTL time.Duration
	// Timeout is how long Redis may take to answer. The default is half a second.
	Timeout time.Duration
	// Warn, if set, is told once of each outage. It may be called from any goroutine.
	Warn func(error)
}

// Cache returns source with Redis in front of it. Only rows that were found are cached. If Redis
// fails or is slow, all calls go straight to source for five seconds, so errors are source's alone.
func Cache[K comparable, V any](client *Client, source topology.Lookup[K, V], options CacheOptions) (topology.Lookup[K, V], error) {
	c := &cache[K, V]{client: client, source: source, CacheOptions: options, keys: codec.Key[K](), values: codec.Binary[V]()}
	if err := errors.Join(codec.Check(c.keys), codec.Check(c.values)); err != nil {
		return nil, err
	}
	if len(c.Scope) == 0 || c.TTL < time.Millisecond || c.Timeout < 0 {
		return nil, errors.New("a Redis cache needs a Scope, a TTL of at least 1ms, and a Timeout that is not negative")
	}
	c.Timeout = cmp.Or(c.Timeout, defaultCacheTimeout)
	c.prefix = fmt.Sprintf("millrace:cache:%.12x:", sha256.Sum256(fmt.Appendf(nil, "%q %v", c.Scope, codec.ShapeOf[K, V]())))
	return c.find, nil
}

type cache[K comparable, V any] struct {
	CacheOptions
	client *Client
	source topology.Lookup[K, V]
	keys   codec.Codec[K]
	values codec.Codec[V]
	prefix string
	// bypassUntil is nil while Redis works.
	bypassUntil atomic.Pointer[time.Time]
}

func (c *cache[K, V]) find(ctx context.Context, keys []K) (map[K]V, error) {
	if len(keys) == 0 || c.bypassed() {
		return c.source(ctx, keys)
	}
	cached, missing, err := c.read(ctx, keys)
	if err != nil {
		c.failed(ctx, err)
		return c.source(ctx, keys)
	}
	if len(missing) == 0 {
		return cached, nil
	}
	asked := time.Now()
	found, err := c.source(ctx, missing)
	if _, partial := errors.AsType[topology.KeyErrors[K]](err); err != nil && !partial {
		return nil, err
	}
	if err := c.write(ctx, found, c.TTL-time.Since(asked)); err != nil {
		c.failed(ctx, err)
	} else {
		c.bypassUntil.Store(nil)
	}
	maps.Copy(cached, found)
	return cached, err
}

// bypassed lets one call through when the time is up, to see whether Redis is back.
func (c *cache[K, V]) bypassed() bool {
	until := c.bypassUntil.Load()
	return until != nil && (time.Now().Before(*until) || !c.bypassUntil.CompareAndSwap(until, new(time.Now().Add(bypassFor))))
}

func (c *cache[K, V]) failed(ctx context.Context, err error) {
	if ctx.Err() == nil && c.bypassUntil.Swap(new(time.Now().Add(bypassFor))) == nil && c.Warn != nil {
		c.Warn(fmt.Errorf("lookups go without their cache until it works: %w", c.client.explain(err)))
	}
}

func (c *cache[K, V]) name(key *K) (string, error) {
	name, err := c.keys.Append(append(make([]byte, 0, 64), c.prefix...), key)
	return string(name), err
}

// read takes an entry that it cannot decode for an absent one.
func (c *cache[K, V]) read(ctx context.Context, keys []K) (cached map[K]V, missing []K, err error) {
	names := make([]string, len(keys))
	for i := range keys {
		if names[i], err = c.name(&keys[i]); err != nil {
			return nil, nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	entries, err := c.client.pool.MGet(ctx, names...).Result()
	if err != nil {
		return nil, nil, err
	}
	cached = make(map[K]V, len(keys))
	var row V
	for i, entry := range entries {
		if data, ok := entry.(string); ok && c.values.Decode([]byte(data), &row) == nil {
			cached[keys[i]] = row
		} else {
			missing = append(missing, keys[i])
		}
	}
	if len(missing) == 0 {
		c.bypassUntil.Store(nil)
	}
	return cached, missing, nil
}

func (c *cache[K, V]) write(ctx context.Context, rows map[K]V, life time.Duration) error {
	if life < time.Millisecond {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	pipeline := c.client.pool.Pipeline()
	for key, row := range rows {
		name, keyErr := c.name(&key)
		data, valueErr := c.values.Append(nil, &row)
		if keyErr == nil && valueErr == nil {
			pipeline.Set(ctx, name, data, life)
		}
	}
	_, err := pipeline.Exec(ctx)
	return err
}

package registry

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/codec"
)

const (
	// patience is how long after a fetch began a caller waits for it. Callers run inside a task,
	// which has to commit.
	patience = 500 * time.Millisecond
	// fetchTimeout covers all the requests of a fetch.
	fetchTimeout = 30 * time.Second
	// A failure stands for failureLife, which spares the registry a request for each record.
	failureLife = 500 * time.Millisecond
	// A refusal that came after its caller gave up stands until the caller is back, or a slow
	// registry would never get it across.
	lateRefusalLife = time.Minute
)

// A cache holds what was fetched for each key, for good: a schema's id never changes. A hit takes no lock.
type cache[K comparable, V any] struct {
	fetch func(context.Context, K) (V, error)
	known atomic.Pointer[map[K]V] // replaced, never changed

	mutex   sync.Mutex
	fetches map[K]*fetch[V] // under way, or ended a moment ago
}

type fetch[V any] struct {
	deadline time.Time
	done     chan struct{}
	value    V
	err      error
}

func newCache[K comparable, V any](get func(context.Context, K) (V, error)) *cache[K, V] {
	c := &cache[K, V]{fetch: get, fetches: map[K]*fetch[V]{}}
	c.known.Store(&map[K]V{})
	return c
}

func (c *cache[K, V]) get(key K) (V, error) {
	value, found := (*c.known.Load())[key]
	if found {
		return value, nil
	}
	f := c.join(key)
	select {
	case <-f.done:
	case <-time.After(time.Until(f.deadline)):
	}
	select {
	case <-f.done:
		return f.value, f.err
	default:
		return value, unavailable("no answer yet")
	}
}

// join returns the fetch for key, and starts it if there is none.
func (c *cache[K, V]) join(key K) *fetch[V] {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	f := c.fetches[key]
	if f == nil {
		f = &fetch[V]{deadline: time.Now().Add(patience), done: make(chan struct{})}
		c.fetches[key] = f
		go c.run(key, f)
	}
	return f
}

func (c *cache[K, V]) run(key K, f *fetch[V]) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	f.value, f.err = c.fetch(ctx, key)
	close(f.done)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	life := failureLife
	if f.err == nil {
		known := maps.Clone(*c.known.Load())
		known[key] = f.value
		c.known.Store(&known)
	} else if time.Now().After(f.deadline) && !errors.Is(f.err, codec.ErrUnavailable) {
		life = lateRefusalLife
	}
	time.AfterFunc(life, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		delete(c.fetches, key)
	})
}

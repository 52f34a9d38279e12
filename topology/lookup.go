package topology

import "context"

// A Lookup finds rows in another system. It gets distinct keys, and may be called
// from several goroutines at once. A key that is absent from the result is a miss. An
// error is taken for an outage, and the call is repeated until it succeeds, unless it is
// wrapped by [Stop] or is a [KeyErrors].
type Lookup[K comparable, V any] = func(ctx context.Context, keys []K) (map[K]V, error)

// KeyErrors is an error with which a [Lookup] says that only some keys failed, and for
// good. Their records become dead letters, and the rest of the result stands.
type KeyErrors[K comparable] interface {
	error
	KeyErrors() map[K]error
}

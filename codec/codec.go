package codec

import "errors"

// A Codec is the byte format of one type. It is safe for concurrent use.
type Codec[T any] interface {
	// Name identifies the format in a topology's description.
	Name() string
	// Append adds the encoding of value to dst. It keeps neither.
	Append(dst []byte, value *T) ([]byte, error)
	// Decode overwrites all of value. The result shares no memory with data, nor
	// with what value held before. Data is nil for Kafka's null.
	Decode(data []byte, value *T) error
}

// ErrNull stands for Kafka's null. Append returns it to have null written, and
// Decode returns it for nil data when the type has no way to say null.
var ErrNull = errors.New("null")

// ErrUnavailable is wrapped in an error to say that the codec depends on a system that is down,
// such as a schema registry. The record is not to blame: it waits, and is tried again.
var ErrUnavailable = errors.New("unavailable")

// ErrMisconfigured is wrapped in an error to say that the codec cannot work until a setting is
// changed, such as a password. The record is not to blame: the service stops, uncommitted.
var ErrMisconfigured = errors.New("misconfigured")

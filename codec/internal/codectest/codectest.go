// Package codectest has what the tests of the heavier codecs share.
package codectest

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/registry"
)

// Registry starts a fake registry on loopback.
func Registry(t testing.TB) (*srfake.Registry, *registry.Client) {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return fake, registry.New(fake.URL())
}

// Persist repeats call while it meets an outage, as the engine does. On a busy machine even a
// healthy registry can be too slow for one call.
func Persist(call func() error) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := call(); !errors.Is(err, codec.ErrUnavailable) || time.Now().After(deadline) {
			return err
		}
	}
}

// TryEncode returns the encoding of value.
func TryEncode[T any](c codec.Codec[T], value T) (data []byte, err error) {
	err = Persist(func() (err error) {
		data, err = c.Append(nil, &value)
		return err
	})
	return data, err
}

// TryDecode overwrites its copy of data afterwards, to expose a result that shares it.
func TryDecode[T any](c codec.Codec[T], data []byte) (value T, err error) {
	scratch := bytes.Clone(data)
	err = Persist(func() error { return c.Decode(scratch, &value) })
	clear(scratch)
	return value, err
}

// Encode is TryEncode that fails the test.
func Encode[T any](t rapid.TB, c codec.Codec[T], value T) []byte {
	t.Helper()
	data, err := TryEncode(c, value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Decode is TryDecode that fails the test.
func Decode[T any](t rapid.TB, c codec.Codec[T], data []byte) T {
	t.Helper()
	value, err := TryDecode(c, data)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// WantBadRecord checks that decoding data fails as a dead letter would, with text in its cause.
func WantBadRecord[T any](t rapid.TB, c codec.Codec[T], data, text string) {
	t.Helper()
	_, err := TryDecode(c, []byte(data))
	if err == nil || errors.Is(err, codec.ErrUnavailable) || errors.Is(err, codec.ErrMisconfigured) || !strings.Contains(err.Error(), text) {
		t.Errorf("decoding %q gave %v; want a bad record with %q", data, err, text)
	}
}

// Benchmark measures Append and Decode, once any schema is cached.
func Benchmark[T any](b *testing.B, c codec.Codec[T], value T) {
	data := Encode(b, c, value)
	decoded := Decode(b, c, data)
	b.Run("Append", func(b *testing.B) {
		b.ReportAllocs()
		buffer := make([]byte, 0, 4096)
		for b.Loop() {
			_, _ = c.Append(buffer, &value)
		}
		b.ReportMetric(float64(len(data)), "bytes")
	})
	b.Run("Decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_ = c.Decode(data, &decoded)
		}
	})
}

// A Field is the record of the benchmarks. It has a twin in the generated google.protobuf.Field.
type Field struct {
	Kind, Number  int32
	Name, TypeURL string
	Packed        bool
}

// Sample is the value that every benchmark uses.
var Sample = Field{11, 1001, "created_at", "shop.example/Order", true}

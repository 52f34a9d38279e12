package codec_test

import (
	"reflect"
	"strings"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
)

func encode[T any](t rapid.TB, c codec.Codec[T], value T) []byte {
	t.Helper()
	const before = "kept"
	data, err := c.Append([]byte(before), &value)
	if err != nil || !strings.HasPrefix(string(data), before) {
		t.Fatalf("Append(%+v) = %q, %v", value, data, err)
	}
	return data[len(before):]
}

// decode overwrites its input afterwards, to expose a result that shares it.
func decode[T any](t rapid.TB, c codec.Codec[T], data []byte) (value T) {
	t.Helper()
	scratch := append([]byte{}, data...)
	if err := c.Decode(scratch, &value); err != nil {
		t.Fatalf("Decode(%q): %v", data, err)
	}
	clear(scratch)
	return value
}

func roundTrip[T any](t rapid.TB, c codec.Codec[T], values ...T) {
	t.Helper()
	for _, value := range values {
		wantEqual(t, decode(t, c, encode(t, c, value)), value)
	}
}

func wantEqual[T any](t rapid.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func wantError(t rapid.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

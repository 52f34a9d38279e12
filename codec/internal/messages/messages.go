// Package messages lets codec.Binary hand generated Protobuf messages to package protobuf without
// importing it, so that other programs do not link Protobuf.
package messages

import "reflect"

// Append and Decode take a pointer to a message. They are nil until package protobuf is initialised.
var (
	Append func(dst []byte, message any) ([]byte, error)
	Decode func(data []byte, message any) error
)

// IsGenerated reports whether a struct type is a generated message. It goes by the first field,
// since a struct that merely embeds a message has its methods too.
func IsGenerated(t reflect.Type) bool {
	if t.NumField() == 0 {
		return false
	}
	first := t.Field(0).Type
	return first.Name() == "MessageState" && first.PkgPath() == "google.golang.org/protobuf/internal/impl"
}

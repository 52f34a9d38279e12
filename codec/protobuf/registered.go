package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/jhump/protoreflect/v2/protoprint"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/registry"
)

// Registered is [Plain] through a schema registry. Writing registers M's .proto file under subject,
// and each file that it imports under its path. Reading takes any version of the file, but a record
// that holds another of its messages is an error.
func Registered[M proto.Message](subject registry.Subject) codec.Codec[M] {
	body := newPlain[M]()
	format := registry.Format[M]{Type: sr.TypeProtobuf, Err: body.err}
	if body.err != nil {
		return registry.NewCodec(subject, format)
	}
	outermost, path := locate(body.message.Descriptor())
	prefix := appendPath(nil, path)
	format.Schema, format.Err = schemaOf(outermost.ParentFile())
	format.Append = func(dst []byte, value *M) ([]byte, error) { return body.Append(append(dst, prefix...), value) }
	format.Reader = func(schema string, _ func() ([]string, error)) (registry.Decoder[M], error) {
		index, err := findMessage(schema, string(outermost.Name()))
		return func(payload []byte, value *M) error {
			first, depth, rest := cutPath(payload)
			if depth == 0 {
				return errors.New("the message indexes after the schema's id are corrupt")
			}
			// Clients number nested messages differently, so only the outermost is compared.
			if first != int64(index) || depth != int64(len(path)) {
				return fmt.Errorf("the record holds another message of its schema than %s", body.message.Descriptor().FullName())
			}
			return body.Decode(rest, value)
		}, err
	}
	return registry.NewCodec(subject, format)
}

// locate returns the indexes that lead to a message in its file's text, where the entries of maps
// are not messages.
func locate(message protoreflect.MessageDescriptor) (outermost protoreflect.MessageDescriptor, path []int) {
	parent, nested := message.Parent().(protoreflect.MessageDescriptor)
	if !nested {
		return message, []int{message.Index()}
	}
	index := 0
	for i := range message.Index() {
		if !parent.Messages().Get(i).IsMapEntry() {
			index++
		}
	}
	outermost, path = locate(parent)
	return outermost, append(path, index)
}

// appendPath writes the number of indexes and then each, as zigzag varints. A lone zero byte stands
// for the file's first message.
func appendPath(dst []byte, path []int) []byte {
	if slices.Equal(path, []int{0}) {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range path {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

// cutPath undoes appendPath. The depth is 0 if the path is corrupt.
func cutPath(data []byte) (first, depth int64, rest []byte) {
	depth, size := binary.Varint(data)
	if size <= 0 || depth < 0 {
		return 0, 0, nil
	}
	rest = data[size:]
	for i := range depth {
		index, size := binary.Varint(rest)
		if size <= 0 {
			return 0, 0, nil
		}
		if rest = rest[size:]; i == 0 {
			first = index
		}
	}
	return first, max(depth, 1), rest
}

// schemaOf leaves out the well-known imports, which registries have built in.
func schemaOf(file protoreflect.FileDescriptor) (schema registry.Schema, err error) {
	schema.Name = file.Path()
	if schema.Text, err = new(protoprint.Printer).PrintProtoToString(file); err != nil {
		return schema, err
	}
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); !strings.HasPrefix(imported.Path(), "google/protobuf/") {
			inner, err := schemaOf(imported.FileDescriptor)
			if err != nil {
				return schema, err
			}
			schema.Imports = append(schema.Imports, inner)
		}
	}
	return schema, nil
}

// findMessage returns the index of a top-level message in the text of a .proto file.
func findMessage(text, name string) (index int, err error) {
	file, err := parser.Parse("schema", strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return 0, err
	}
	for _, declared := range file.Decls {
		if message, ok := declared.(*ast.MessageNode); ok {
			if message.Name.Val == name {
				return index, nil
			}
			index++
		}
	}
	return 0, fmt.Errorf("it has no message %s", name)
}

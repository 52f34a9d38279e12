package codec_test

import (
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-go/millrace/codec"
)

// This package's tests must not import codec/protobuf.
func TestBinaryNamesTheImportThatAProtobufMessageNeeds(t *testing.T) {
	type row struct{ At *timestamppb.Timestamp }
	wantError(t, codec.Check(codec.Binary[row]()), "field At", `import _ "github.com/millrace-go/millrace/codec/protobuf"`)
}

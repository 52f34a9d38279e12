package codec_test

import (
	"testing"

	"github.com/millrace-go/millrace/codec"
)

func TestAShapeAcceptsTheChangesThatBinaryReads(t *testing.T) {
	type before = pair[uint32, pair[string, *bool]]
	type after = pair[int64, *pair[string, bool]]
	data := encode(t, codec.Binary[before](), before{7, pair[string, *bool]{"text", new(true)}})
	wantEqual(t, decode(t, codec.Binary[after](), data), after{7, &pair[string, bool]{"text", true}})

	wantEqual(t, codec.ShapeOf[string, after]().Reads(codec.ShapeOf[string, before]()), nil)
	wantError(t, codec.ShapeOf[string, before]().Reads(codec.ShapeOf[string, after]()), "was int and is now uint")
	wantError(t, codec.ShapeOf[string, *string]().Reads(codec.ShapeOf[string, *bool]()), "was bool and is now string")
}

package topology_test

import (
	"bytes"
	"testing"

	"github.com/millrace-go/millrace/topology"
)

func FuzzRecordCodec(f *testing.F) {
	type value struct {
		Name  string
		Sizes []int64
	}
	type record = topology.Record[string, value]
	rows := topology.RecordCodec[string, value]()
	seed, err := rows.Append(nil, &record{Key: "key", Value: value{"name", []int64{1, -2}},
		Time: 5000, Watermark: topology.NoTime, Origin: topology.Origin{Partition: 3, Offset: 9}, Headers: []topology.Header{{Key: "h", Value: []byte("v")}}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second record
		if rows.Decode(data, &first) != nil {
			return
		}
		written, err := rows.Append(nil, &first)
		if err == nil {
			err = rows.Decode(written, &second)
		}
		if again, _ := rows.Append(nil, &second); err != nil || !bytes.Equal(again, written) || first.Compare(&second.Meta) != 0 {
			t.Fatalf("%+v came back as %+v, with the error %v", first, second, err)
		}
	})
}

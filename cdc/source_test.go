package cdc_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func TestReadCompletesChangesFromTheRowsItRemembers(t *testing.T) {
	type item struct {
		ID    int64  `cdc:"id,key"`
		Shelf string `cdc:"shelf"`
	}
	const tombstone = ""
	bare := func(shelf string) string { return fmt.Sprintf(`{"id":1,"shelf":%q}`, shelf) }
	event := func(op, image, shelf string) string {
		return fmt.Sprintf(`{"op":%q,%q:%s,"source":{"db":"shop","table":"item"}}`, op, image, bare(shelf))
	}
	out := topology.NewTopic("changes", codec.String, codec.String)
	declare := func(b *topology.Builder) {
		changes := cdc.Read(b, "item", "rows", cdc.Table[item]{Name: "item"}).Rekey(func(cdc.Change[item]) string { return "all" })
		changes.Map(func(_ string, c cdc.Change[item]) string {
			switch {
			case c.KeyOnly:
				return fmt.Sprint(c.Op, " of key ", c.Row.ID)
			case c.HasBefore:
				return fmt.Sprint(c.Op, " ", c.Row.Shelf, " after ", c.Before.Shelf)
			}
			return fmt.Sprint(c.Op, " ", c.Row.Shelf)
		}).To(out)
	}
	for name, c := range map[string]struct{ values, want []string }{
		"bare rows":              {[]string{bare("a"), bare("b"), tombstone, bare("c")}, []string{"insert a", "insert b after a", "delete b", "insert c"}},
		"unknown row":            {[]string{tombstone}, []string{"delete of key 1"}},
		"repeated snapshot":      {[]string{event("r", "after", "a"), event("r", "after", "b")}, []string{"insert a", "insert b after a"}},
		"tombstone after delete": {[]string{event("r", "after", "a"), event("d", "before", "a"), tombstone}, []string{"insert a", "delete a"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := topologytest.New(t, declare, topologytest.Options{})
			for _, value := range c.values {
				var data []byte
				if value != tombstone {
					data = []byte(value)
				}
				cluster.SendBytes("item", 0, []byte(`{"id":1}`), data)
				cluster.Run()
				cluster.Restart()
			}
			if got := cluster.Values(out); !slices.Equal(got, c.want) {
				t.Errorf("got %q; want %q", got, c.want)
			}
		})
	}
}

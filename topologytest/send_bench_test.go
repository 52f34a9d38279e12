package topologytest_test

import (
	"testing"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func BenchmarkSend(b *testing.B) {
	topic := topology.NewTopic("in", codec.String, codec.Int64)
	c := topologytest.New(b, func(b *topology.Builder) { topology.Read(b, topic).Discard() }, topologytest.Options{})
	for b.Loop() {
		c.Send(topic, "key", 1)
	}
}

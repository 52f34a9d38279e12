package topology_test

import (
	"fmt"
	"log"

	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// exampleT stands in for a test's *testing.T.
type exampleT struct{}

func (exampleT) Helper()                           {}
func (exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

// run sends the numbers 1 to 4 through a topology.
func run(declare func(*topology.Builder)) *topologytest.Cluster {
	c := topologytest.New(exampleT{}, declare, topologytest.Options{})
	topologytest.Send(c, numbers, "k", 1, 2, 3, 4)
	c.Run()
	return c
}

func ExampleStream_Filter() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).Filter(func(_ string, n int64) bool { return n%2 == 0 }).To(results)
	})
	fmt.Println(topologytest.Values(c, results))
	// Output: [2 4]
}

func ExampleStream_Peek() {
	run(func(b *topology.Builder) {
		topology.Read(b, numbers).Peek(func(key string, n int64) { fmt.Print(key, n, " ") }).Discard()
	})
	// Output: k1 k2 k3 k4
}

func ExampleStream_Merge() {
	c := run(func(b *topology.Builder) {
		all := topology.Read(b, numbers)
		small, large := all.Filter(func(_ string, n int64) bool { return n < 2 }), all.Filter(func(_ string, n int64) bool { return n > 3 })
		small.Merge(large).To(results)
	})
	fmt.Println(topologytest.Values(c, results))
	// Output: [1 4]
}

func ExampleStream_Route() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).Route(func(_ string, n int64) topology.Topic[string, int64] {
			if n > 3 {
				return copies
			}
			return results
		}, results, copies)
	})
	fmt.Println(topologytest.Values(c, results), topologytest.Values(c, copies))
	// Output: [1 2 3] [4]
}

// An operator of your own, on the API that the library's are written on.
func ExampleNewOperator() {
	c := run(func(b *topology.Builder) {
		o := topology.NewOperator(b, topology.Spec{Kind: "Square", KeepsKeys: true})
		in, out := topology.AddInput(o, topology.Read(b, numbers)), topology.AddOutput[string, int64](o, "squares")
		o.OnOpen(func(ctx *topology.Context) {
			emitter := out.Open(ctx)
			in.Open(ctx, func(r *topology.Record[string, int64]) error {
				emitter.Emit(r.Key, r.Value*r.Value, &r.Meta)
				return nil
			})
		})
		out.Stream().To(results)
	})
	fmt.Println(topologytest.Values(c, results))
	// Output: [1 4 9 16]
}

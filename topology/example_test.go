package topology_test

import (
	"errors"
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
	c.Send(numbers, "k", 1, 2, 3, 4)
	c.Run()
	return c
}

func ExampleStream_Filter() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).Filter(func(_ string, n int64) bool { return n%2 == 0 }).To(results)
	})
	fmt.Println(c.Values(results))
	// Output: [2 4]
}

func ExampleStream_Peek() {
	run(func(b *topology.Builder) {
		topology.Read(b, numbers).Peek(func(key string, n int64) { fmt.Print(key, n, " ") }).Discard()
	})
	// Output: k1 k2 k3 k4
}

func printAll[K, V any](stream topology.Stream[K, V]) {
	stream.Peek(func(key K, value V) { fmt.Printf("%v:%v ", key, value) }).Discard()
}

func ExampleStream_Map() {
	run(func(b *topology.Builder) {
		printAll(topology.Read(b, numbers).Map(func(_ string, n int64) float64 { return float64(n) / 2 }))
	})
	// Output: k:0.5 k:1 k:1.5 k:2
}

func ExampleStream_TryMap() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).TryMap(func(_ string, n int64) (int64, error) {
			if n == 3 {
				return 0, errors.New("three is refused")
			}
			return 10 * n, nil
		}).To(results)
	})
	fmt.Println(c.Values(results), c.DeadLetters()[0].Headers["cause"])
	// Output: [10 20 40] three is refused
}

func ExampleStream_MapRecord() {
	run(func(b *topology.Builder) {
		printAll(topology.Read(b, numbers).MapRecord(func(r topology.Record[string, int64]) (string, error) {
			return fmt.Sprint(r.Value, "@", r.Origin.Offset), nil
		}))
	})
	// Output: k:1@0 k:2@1 k:3@2 k:4@3
}

func ExampleStream_FlatMap() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).FlatMap(func(_ string, n int64, emit func(int64)) error {
			for range n / 2 {
				emit(n)
			}
			return nil
		}).To(results)
	})
	fmt.Println(c.Values(results))
	// Output: [2 3 4 4]
}

func ExampleStream_Branch() {
	c := run(func(b *topology.Builder) {
		even, odd := topology.Read(b, numbers).Branch(func(_ string, n int64) bool { return n%2 == 0 })
		even.To(results)
		odd.To(copies)
	})
	fmt.Println(c.Values(results), c.Values(copies))
	// Output: [2 4] [1 3]
}

func ExampleStream_Rekey() {
	run(func(b *topology.Builder) {
		printAll(topology.Read(b, numbers).Rekey(func(n int64) bool { return n > 2 }))
	})
	// Output: false:1 false:2 true:3 true:4
}

func ExampleStream_KeyBy() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).KeyBy("by-parity", func(n int64) string { return []string{"even", "odd"}[n%2] }).To(results)
	})
	fmt.Println(c.Latest(results))
	// Output: map[even:4 odd:3]
}

func ExampleStream_SetHeader() {
	c := run(func(b *topology.Builder) {
		topology.Read(b, numbers).
			SetHeader("author", func(string, int64) string { return "unknown" }).
			SetHeader("author", func(key string, _ int64) string { return key }).
			To(results)
	})
	fmt.Println(c.Read(results)[0].Headers)
	// Output: map[author:k]
}

func ExampleStream_RemoveHeaders() {
	c := topologytest.New(exampleT{}, func(b *topology.Builder) { topology.Read(b, numbers).RemoveHeaders("token").To(results) }, topologytest.Options{})
	c.SendBytes(numbers.Name(), 0, nil, []byte("1"), topology.Header{Key: "token", Value: []byte("x")}, topology.Header{Key: "trace", Value: []byte("7")})
	c.Run()
	fmt.Println(c.Read(results)[0].Headers)
	// Output: map[trace:7]
}

func ExampleStream_Merge() {
	c := run(func(b *topology.Builder) {
		all := topology.Read(b, numbers)
		small, large := all.Filter(func(_ string, n int64) bool { return n < 2 }), all.Filter(func(_ string, n int64) bool { return n > 3 })
		small.Merge(large).To(results)
	})
	fmt.Println(c.Values(results))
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
	fmt.Println(c.Values(results), c.Values(copies))
	// Output: [1 2 3] [4]
}

// An operator of your own, on the API that the library's are written on.
func ExampleNewOperator() {
	c := run(func(b *topology.Builder) {
		o := topology.NewOperator(b, topology.Spec{Kind: "Square", KeepsKeys: true})
		in, out := o.AddInput(topology.Read(b, numbers)), o.AddOutput[string, int64]("squares")
		o.OnOpen(func(ctx *topology.Context) {
			emitter := out.Open(ctx)
			in.Open(ctx, func(r *topology.Record[string, int64]) error {
				emitter.Emit(r.Key, r.Value*r.Value, &r.Meta)
				return nil
			})
		})
		out.Stream().To(results)
	})
	fmt.Println(c.Values(results))
	// Output: [1 4 9 16]
}

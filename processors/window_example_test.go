package processors_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

type noteStream = topology.Stream[string, string]

// onTimedNotes sends notes of the key "k", each starting with its time in seconds.
func onTimedNotes(declare func(noteStream), values ...string) {
	c := startExample(func(b *topology.Builder) { declare(topology.Read(b, notes).EventTime(noteTime, 0)) })
	c.Send(notes, "k", values...)
	c.Drain()
}

// onOrdersAndPayments has an order at 1s that is paid at 2s, an order at 11s that is not, and a
// payment at 21s for nothing.
func onOrdersAndPayments(declare func(orders, payments noteStream)) {
	onTimedNotes(func(all noteStream) {
		declare(all.Filter(func(_, v string) bool { return strings.HasSuffix(v, "order") }), all.Filter(func(_, v string) bool { return strings.HasSuffix(v, "paid") }))
	}, "1 order", "2 paid", "11 order", "21 paid")
}

func printWindows[V any](results topology.Stream[string, processors.Windowed[V]]) {
	results.Peek(func(_ string, w processors.Windowed[V]) { fmt.Println(w) }).Discard()
}

func ExampleCount() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.Tumbling(5*time.Second))
		printWindows(results)
		printRecords(late)
	}, "1", "2", "6", "3 too late")
	// Output:
	// [0,5000) 2
	// k 3 too late
	// [5000,10000) 1
}

func ExampleHopping() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.Hopping(10*time.Second, 5*time.Second))
		printWindows(results)
		late.Discard()
	}, "6", "11")
	// Output:
	// [0,10000) 1
	// [5000,15000) 2
	// [10000,20000) 1
}

func ExampleSession() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.Session(5*time.Second))
		printWindows(results)
		late.Discard()
	}, "1", "4", "20")
	// Output:
	// [1000,9000) 2
	// [20000,25000) 1
}

func ExampleSliding() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.Sliding(5*time.Second))
		printWindows(results)
		late.Discard()
	}, "10", "12")
	// Output:
	// [5000,10001) 1
	// [7000,12001) 2
	// [10001,15002) 1
}

func ExampleEveryN() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.EveryN(2))
		printWindows(results)
		late.Discard()
	}, "1", "2", "3", "9", "10")
	// Output:
	// [1000,2001) 2
	// [3000,9001) 2
}

func ExampleWindows_AllowLateness() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.Count(in, "counts", processors.Tumbling(5*time.Second).AllowLateness(time.Minute))
		printWindows(results)
		late.Discard()
	}, "1", "6", "2")
	// Output:
	// [0,5000) 1
	// [0,5000) 2
	// [5000,10000) 1
}

func ExampleWindows_Updates() {
	c := startExample(func(b *topology.Builder) {
		counts, late := processors.Count(topology.Read(b, notes).EventTime(noteTime, 0), "counts", processors.Tumbling(time.Minute).Updates())
		counts.Peek(func(_ string, w processors.Windowed[int64]) { fmt.Println(w.Value, "running:", w.Running) }).Discard()
		late.Discard()
	})
	for _, note := range []string{"1", "2"} {
		c.Send(notes, "k", note)
		c.Run()
	}
	c.Drain()
	// Output:
	// 1 running: true
	// 2 running: true
	// 2 running: false
}

func ExampleWindowTotal() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.WindowTotal(in, "longest", processors.Tumbling(5*time.Second), func(note string) int { return len(note) }, func(a, b int) int { return max(a, b) })
		printWindows(results)
		late.Discard()
	}, "1 abc", "2 a")
	// Output:
	// [0,5000) 5
}

func ExampleWindowReduce() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.WindowReduce(in, "latest", processors.Tumbling(5*time.Second), func(_, next string) string { return next })
		printWindows(results)
		late.Discard()
	}, "3 b", "1 a")
	// Output:
	// [0,5000) 3 b
}

func ExampleWindowAggregate() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.WindowAggregate(in, "lists", processors.Tumbling(5*time.Second), func(list []string, note string) []string { return append(list, note) })
		printWindows(results)
		late.Discard()
	}, "3", "1", "2")
	// Output:
	// [0,5000) [1 2 3]
}

func ExampleWindowApply() {
	onTimedNotes(func(in noteStream) {
		results, late := processors.WindowApply(in, "changes", processors.Tumbling(5*time.Second), func(k *processors.Keyed[string, string]) func(processors.Window, []string) error {
			previous := k.NewValue[int]("previous")
			return func(w processors.Window, values []string) error {
				before, _ := previous.Get()
				previous.Set(len(values))
				k.Emit(fmt.Sprintf("%v %+d", w, len(values)-before))
				return nil
			}
		})
		printRecords(results)
		late.Discard()
	}, "1", "2", "6")
	// Output:
	// k [0,5000) +2
	// k [5000,10000) -1
}

func ExampleJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.Join(orders, payments, "paid", processors.Tumbling(5*time.Second))
		printWindows(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// [0,5000) {1 order 2 paid true}
}

func ExampleJoinNewest() {
	onTimedNotes(func(all noteStream) {
		prices, sales := all.Branch(func(_, note string) bool { return strings.Contains(note, "price") })
		withdrawn := func(price string) bool { return strings.HasSuffix(price, "withdrawn") }
		priced, unpriced, lateSales, latePrices := processors.JoinNewest(sales, prices, "priced", processors.Tumbling(5*time.Second), withdrawn)
		printRecords(priced)
		printRecords(unpriced)
		lateSales.Merge(latePrices).Discard()
	}, "1 price $10", "2 sale", "3 price $12", "6 price $12", "7 sale", "8 price withdrawn")
	// Output:
	// k {2 sale 3 price $12 true}
	// k 7 sale
}

func ExampleIntervalJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.IntervalJoin(orders, payments, "paid", 0, 5*time.Second)
		printRecords(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// k {1 order 2 paid true}
}

func ExampleLeftJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.LeftJoin(orders, payments, "paid", processors.Tumbling(5*time.Second))
		printWindows(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// [0,5000) {1 order 2 paid true}
	// [10000,15000) {11 order  false}
}

func ExampleIntervalLeftJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.IntervalLeftJoin(orders, payments, "paid", 0, 5*time.Second)
		printRecords(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// k {1 order 2 paid true}
	// k {11 order  false}
}

func ExampleRightJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.RightJoin(orders, payments, "paid", processors.Tumbling(5*time.Second))
		printWindows(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// [0,5000) {1 order 2 paid true true}
	// [20000,25000) { 21 paid false true}
}

func ExampleIntervalRightJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.IntervalRightJoin(orders, payments, "paid", 0, 5*time.Second)
		printRecords(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// k {1 order 2 paid true true}
	// k { 21 paid false true}
}

func ExampleFullJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.FullJoin(orders, payments, "paid", processors.Tumbling(5*time.Second))
		printWindows(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// [0,5000) {1 order 2 paid true true}
	// [10000,15000) {11 order  true false}
	// [20000,25000) { 21 paid false true}
}

func ExampleIntervalFullJoin() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.IntervalFullJoin(orders, payments, "paid", 0, 5*time.Second)
		printRecords(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// k {1 order 2 paid true true}
	// k {11 order  true false}
	// k { 21 paid false true}
}

func ExampleCoGroup() {
	onOrdersAndPayments(func(orders, payments noteStream) {
		results, lateOrders, latePayments := processors.CoGroup(orders, payments, "paid", processors.Tumbling(5*time.Second))
		printWindows(results)
		lateOrders.Merge(latePayments).Discard()
	})
	// Output:
	// [0,5000) {[1 order] [2 paid]}
	// [10000,15000) {[11 order] []}
	// [20000,25000) {[] [21 paid]}
}

package processors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var shipments = topology.NewTopic("shipments", codec.String, codec.JSON[int]())

// A warehouse is a sink that takes each offset once, and refuses negative numbers.
type warehouse struct {
	next   map[topology.Feed]int64
	stored []int
	err    error
}

func (w *warehouse) Write(_ context.Context, batch topology.Batch[string, int]) (map[int64]error, error) {
	if w.err != nil {
		return nil, w.err
	}
	refused := map[int64]error{}
	for _, r := range batch.Records {
		if r.Value < 0 {
			refused[r.Origin.Offset] = errors.New("negative")
		} else if r.Origin.Offset >= w.next[batch.Feed] {
			w.stored, w.next[batch.Feed] = append(w.stored, r.Value), r.Origin.Offset+1
		}
	}
	return refused, nil
}

func startWarehouse(t topologytest.TB, options topologytest.Options) (*warehouse, *topologytest.Cluster) {
	w := &warehouse{next: map[topology.Feed]int64{}}
	return w, topologytest.New(t, func(b *topology.Builder) { processors.WriteTo(b, shipments, "warehouse", w) }, options)
}

func ExampleWriteTo() {
	sink := &warehouse{next: map[topology.Feed]int64{}}
	c := startExample(func(b *topology.Builder) { processors.WriteTo(b, shipments, "warehouse", sink) })
	c.Send(shipments, "bolts", 3, -1, 4)
	c.Drain()
	fmt.Println(sink.stored)
	for _, letter := range c.DeadLetters() {
		fmt.Println(letter.Value, letter.Headers["origin"], letter.Headers["cause"])
	}
	// Output:
	// [3 4]
	// -1 shipments:0:1 negative
}

func TestWriteToKeepsOrderThroughAnOutageAndCrashes(t *testing.T) {
	for seed := range uint64(5) {
		w, c := startWarehouse(t, topologytest.Options{Seed: seed})
		w.err = context.DeadlineExceeded
		var want []int
		for n := range 12_000 {
			c.Send(shipments, "", n)
			want = append(want, n)
		}
		c.SendBytes("shipments", 0, nil, nil)
		c.SendBytes("shipments", 0, []byte("key"), []byte("\xff{"))
		c.Advance(time.Second)
		w.err = nil
		c.Drain()
		dead := c.DeadLetters()
		if !slices.Equal(w.stored, want) || len(dead) != 1 || dead[0].Key != "key" || dead[0].Value != "\xff{" {
			t.Errorf("seed %d: %d records were stored, and the dead letters are %v", seed, len(w.stored), dead)
		}
	}
}

func TestWriteToStopsReadingWhileItsSinkIsDown(t *testing.T) {
	const backlog = 50_000
	read := 0
	c := topologytest.New(t, func(b *topology.Builder) {
		processors.WriteTo(b, shipments, "warehouse", &warehouse{err: context.DeadlineExceeded})
		topology.Read(b, shipments).Peek(func(string, int) { read++ }).Discard()
	}, topologytest.Options{})
	c.Send(shipments, "", make([]int, backlog)...)
	if c.Advance(time.Minute); read == 0 || read > backlog/4 {
		t.Errorf("%d records were read", read)
	}
}

func TestOnlyAnUnbrokenRunOfRefusalsStopsTheService(t *testing.T) {
	w, c := startWarehouse(t, topologytest.Options{MaxDeadLetters: 3})
	c.Send(shipments, "", -1, -1, 1, -1, -1, 1)
	c.Run()
	c.Send(shipments, "", -1, -1, -1)
	if err := c.Stopped(); err == nil || len(c.DeadLetters()) != 4 {
		t.Errorf("got %v, after %d dead letters", err, len(c.DeadLetters()))
	}
	w.err = topology.Stop(errors.New("no transactions"))
	c.Restart()
	if err := c.Stopped(); err == nil || !strings.Contains(err.Error(), "no transactions") {
		t.Errorf("got %v; want the sink's error", err)
	}
}

func TestReplayedDeadLettersReachTheSinkOnceDespiteTheirOldOffsets(t *testing.T) {
	for seed := range uint64(10) {
		w, c := startWarehouse(t, topologytest.Options{Seed: seed})
		c.Send(shipments, "", -1, -2, 3)
		c.Drain()
		for offset, mended := range []string{"1", "2"} {
			origin := topology.Header{Key: "origin", Value: fmt.Append(nil, "shipments:0:", offset)}
			c.SendBytes(graph.ReplayTopic("test", "shipments"), 0, nil, []byte(mended), origin)
			c.Send(shipments, "", 4+offset)
			c.Drain()
		}
		if slices.Sort(w.stored); !slices.Equal(w.stored, []int{1, 2, 3, 4, 5}) {
			t.Errorf("seed %d: the sink has %v", seed, w.stored)
		}
	}
}

// countTo is a scanner of the numbers below end, two to a page.
func countTo(end int) topology.Scanner[int] {
	return func(_ context.Context, cursor string) (page topology.Page[int], _ error) {
		n, _ := strconv.Atoi(cursor) // the first is 0
		if page.Rows = []int{n, n + 1}; n+2 < end {
			page.Next = strconv.Itoa(n + 2)
		}
		return page, nil
	}
}

func scanToShipments(b *topology.Builder, scanner topology.Scanner[int]) topology.Stream[string, int] {
	return processors.Scan(b, "stock", scanner).Rekey(strconv.Itoa)
}

func ExampleScan() {
	c := startExample(func(b *topology.Builder) { scanToShipments(b, countTo(4)).To(shipments) })
	c.Drain()
	c.Drain()
	fmt.Println(c.Values(shipments))
	// Output: [0 1 2 3]
}

func TestScanEmitsEachRowOnceThroughOutagesAndCrashes(t *testing.T) {
	others := topology.NewTopic("others", codec.String, codec.JSON[int]())
	for seed := range uint64(20) {
		calls := 0
		flaky := func(ctx context.Context, cursor string) (topology.Page[int], error) {
			page, _ := countTo(40)(ctx, cursor)
			if calls++; calls%3 == 0 {
				return page, context.DeadlineExceeded
			}
			page.Unreadable = []topology.UnreadableRow{{Value: []byte(cursor), Cause: errors.New("bad")}}
			return page, nil
		}
		c := topologytest.New(t, func(b *topology.Builder) { scanToShipments(b, flaky).Merge(topology.Read(b, others)).To(shipments) },
			topologytest.Options{Seed: seed, InputPartitions: map[string]int{"others": 3}})
		c.Drain()
		got := c.Values(shipments)
		if len(got) != 40 || len(slices.Compact(slices.Clone(got))) != 40 || !slices.IsSorted(got) || len(c.DeadLetters()) != 20 {
			t.Errorf("seed %d: got %v and %d dead letters", seed, got, len(c.DeadLetters()))
		}
	}
}

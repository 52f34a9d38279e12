package topologytest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var (
	payments = topology.NewTopic("payments", codec.String, codec.Int64)
	balances = topology.NewTopic("balances", codec.String, codec.Int64)
)

func keepBalances(b *topology.Builder) {
	processors.Reduce(topology.Read(b, payments), "balance", func(a, b int64) int64 { return a + b }).To(balances)
}

// panicT stands in for a test's *testing.T.
type panicT struct{}

func (panicT) Helper()                           {}
func (panicT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func Example() {
	c := topologytest.New(panicT{}, keepBalances, topologytest.Options{Seed: 1}) // a test passes its t
	c.Send(payments, "ada", 10, 5)
	c.Send(payments, "bo", 7)
	c.Run()
	c.Restart()
	c.Send(payments, "ada", -3)
	c.Run()

	fmt.Println(c.Latest(balances))
	fmt.Println(c.State[string, int64]("balance", "totals"), c.StateSizes("balance"))
	// Output:
	// map[ada:12 bo:7]
	// map[ada:12 bo:7] map[totals:2]
}

func TestStateCoversAllTasksAndOnlyWhatIsCommitted(t *testing.T) {
	c, want := topologytest.New(t, keepBalances, topologytest.Options{Partitions: 5}), map[string]int64{}
	for i := range int64(50) {
		c.Send(payments, fmt.Sprint(i), i)
		want[fmt.Sprint(i)] = i
	}
	c.Run()
	c.Send(payments, "unread", 1)
	if got := c.State[string, int64]("balance", "totals"); !maps.Equal(got, want) || c.StateSizes("balance")["totals"] != 50 {
		t.Errorf("state is %v, of sizes %v; want %v", got, c.StateSizes("balance"), want)
	}
}

func TestSeedRepeatsARunAndOtherSeedsCrashAndCommitElsewhere(t *testing.T) {
	run := func(seed uint64) (commits []int64, handled int) {
		c := topologytest.New(t, func(b *topology.Builder) {
			keepBalances(b)
			topology.Read(b, payments).Peek(func(string, int64) { handled++ }).Discard()
		}, topologytest.Options{Seed: seed, Partitions: 1})
		c.Send(payments, "k", slices.Repeat([]int64{1}, 100)...)
		c.Run()
		return c.Values(balances), handled
	}
	replayed, split := false, false
	for seed := range uint64(100) {
		commits, handled := run(seed)
		if again, _ := run(seed); !slices.Equal(commits, again) || commits[len(commits)-1] != 100 {
			t.Fatalf("seed %d gave %v, then %v; want the same, ending at 100", seed, commits, again)
		}
		replayed, split = replayed || handled > 100, split || len(commits) > 1
	}
	if !replayed || !split {
		t.Errorf("some run crashed: %v; some run committed midway: %v; want both", replayed, split)
	}
}

func TestClockMovesOnlyWhenAdvanced(t *testing.T) {
	start := time.Date(2031, 5, 1, 0, 0, 0, 0, time.UTC)
	c := topologytest.New(t, keepBalances, topologytest.Options{Start: start})
	c.Advance(time.Hour)
	c.Send(payments, "k", 1)
	c.Run()
	if got := c.Read(balances)[0].Timestamp; !got.Equal(start.Add(time.Hour)) {
		t.Errorf("the record is stamped %v; want an hour after the start", got)
	}
}

func TestMisuseFailsTheTestWithTheRemedy(t *testing.T) {
	for want, misuse := range map[string]func(*topologytest.Cluster){
		`those that do are ["balance"]`: func(c *topologytest.Cluster) { c.StateSizes("nobody") },
		"does not fit its Go type":      func(c *topologytest.Cluster) { c.State[string, string]("balance", "totals") },
		"Options.InputPartitions":       func(c *topologytest.Cluster) { c.SendTo(payments, 1, "k", 1) },
		`its inputs are ["payments"]`:   func(c *topologytest.Cluster) { c.SendBytes("payment", 0, nil, nil) },
		"go nowhere": func(*topologytest.Cluster) {
			topologytest.New(panicT{}, func(b *topology.Builder) { topology.Read(b, payments) }, topologytest.Options{})
		},
	} {
		t.Run(want, func(t *testing.T) {
			c := topologytest.New(panicT{}, keepBalances, topologytest.Options{})
			c.Send(payments, "k", 1)
			c.Run()
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("it failed with %q; want %q", got, want)
				}
			}()
			misuse(c)
		})
	}
}

func TestLatestLeavesOutDeletedKeysButNotZeroValues(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) { processors.ReadTable(b, payments).To(balances) }, topologytest.Options{})
	c.Send(payments, "gone", 1)
	c.Send(payments, "zero", 0)
	c.SendTombstone(payments, "gone")
	c.Run()
	if got, want := c.Latest(balances), (map[string]int64{"zero": 0}); !maps.Equal(got, want) {
		t.Errorf("the rows are %v; want %v", got, want)
	}
}

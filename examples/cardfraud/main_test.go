package main

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace-go/millrace/topologytest"
)

func TestAProbeAndHeavySpendingRaiseOneAlert(t *testing.T) {
	for seed := range uint64(10) {
		c := topologytest.New(t, build, topologytest.Options{Seed: seed})
		pay := func(id, card string, cents int64, second int) {
			at := time.Date(2026, 3, 1, 12, 0, second, 0, time.UTC)
			c.Send(payments, card, Payment{id, card, cents, at})
		}
		pay("p2", "stolen", 30_000, 3) // overtook the probe
		pay("p1", "stolen", 50, 0)
		pay("p3", "honest", 80, 10)
		pay("p4", "honest", 30_000, 20)
		c.Run()
		c.Restart()
		pay("p4", "honest", 30_000, 20) // sent again
		pay("p5", "stolen", 25_000, 40)
		pay("p6", "honest", 90_000, 80) // after the watch
		c.Drain()

		want := []Alert{{Probe: "p1", Payments: 2, Cents: 55_000}}
		if got := c.Values(alerts); !slices.Equal(got, want) {
			t.Errorf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

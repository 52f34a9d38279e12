// Cardfraud raises an alert when a card is tried with a tiny payment, and then spent heavily.
// docs/tutorial.md explains it step by step.
package main

import (
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

// A Payment is one charge to a card. A terminal that gets no answer sends it again.
type Payment struct {
	ID    string    `json:"id"`
	Card  string    `json:"card"`
	Cents int64     `json:"cents"`
	At    time.Time `json:"at"`
}

// An Alert is what a card spent in the minute after a tiny payment, the probe.
type Alert struct {
	Probe    string `json:"probe"`
	Payments int    `json:"payments"`
	Cents    int64  `json:"cents"`
}

var (
	payments = topology.NewTopic("payments", codec.String, codec.JSON[Payment]())
	alerts   = topology.NewTopic("alerts", codec.String, codec.JSON[Alert]())
)

func main() { service.Main("cardfraud", build) }

func build(b *topology.Builder) {
	timed := topology.Read(b, payments).EventTime(func(p Payment) time.Time { return p.At }, 5*time.Second)
	byCard := timed.KeyBy("by-card", func(p Payment) string { return p.Card })
	unique := processors.Deduplicate(byCard, "unique", func(p Payment) string { return p.ID }, processors.EventTimeTTL(time.Hour))
	processors.Process(unique, "watch", watch).To(alerts)
}

const (
	probeCents = 100    // a payment of at most this starts a watch
	alertCents = 50_000 // spending this much during a watch raises an alert
	watchFor   = time.Minute
)

func watch(k *processors.Keyed[string, Alert]) processors.Handlers[Payment] {
	suspicion := k.NewValue[Alert]("suspicion")
	return processors.Handlers[Payment]{
		OnRecord: func(p Payment) error {
			if alert, watching := suspicion.Get(); watching {
				alert.Payments++
				alert.Cents += p.Cents
				suspicion.Set(alert)
			} else if p.Cents <= probeCents {
				suspicion.Set(Alert{Probe: p.ID})
				k.SetTimerAfter(watchFor)
			}
			return nil
		},
		OnTimer: func(int64) error {
			if alert, _ := suspicion.Get(); alert.Cents >= alertCents {
				k.Emit(alert)
			}
			suspicion.Clear()
			return nil
		},
	}
}

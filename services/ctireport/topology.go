package main

import (
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

var (
	eventsTopic    = topology.NewTopic("cti", codec.Bytes, codec.New("json", appendEvent, parseEvent))
	countsTopic    = topology.NewTopic("ctireport.counts", codec.String, codec.JSON[countRow]())
	durationsTopic = topology.NewTopic("ctireport.durations", codec.String, codec.JSON[durationRow]())
	lateTopic      = topology.NewTopic("ctireport.late", codec.Bytes, codec.String)
)

func declare(b *topology.Builder, r rules, delay time.Duration) {
	events := topology.Read(b, eventsTopic).EventTime(event.time, delay)

	// Counts wait for no window, so lateness plays no part in them.
	tallies := processors.Total(events.Rekey(event.pair).Map(newTally), "counts", tally.plus)
	processors.Process(tallies, "growth", growth).To(countsTopic)

	var late processors.SideOutput[string, change]
	changes := events.Map(newChange).Rekey(change.subject)
	processors.Process(changes, "durations", r.durations(&late)).To(durationsTopic)
	late.Stream().MapRecord(withText).Rekey(change.originalKey).Map(originalText).To(lateTopic)
}

// A change is what the durations need of an event, besides its time and origin.
type change struct {
	Subject string `millrace:"-"` // it crosses the shuffle as the key
	State   string
	// The record as it came.
	Key   []byte
	Value original
}

func newChange(key []byte, e event) change { return change{e.Subject, e.State, key, e.Original} }

func (c change) subject() string             { return c.Subject }
func (c change) originalKey() []byte         { return c.Key }
func originalText(_ []byte, c change) string { return c.Value.Text }

func withText(r topology.Record[string, change]) (change, error) {
	r.Value.Value.Text = r.Value.Value.text(r.Key, r.Value.State, r.Time)
	return r.Value, nil
}

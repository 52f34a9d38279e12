// Command ctireport reports on a call centre: live counts of events, and how long each agent or
// line spent in each state, window by window.
package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/redis"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var ctireport = service.Service[flags]{
	Name:  "ctireport",
	About: "Reports live counts of call-centre events, and the time spent in each state, window by window.",
	Build: build,
	Demo:  demo,
}

func main() { ctireport.Main() }

type flags struct {
	service.WindowFlags `embed:""`

	MaxState    time.Duration `default:"12h" help:"How long a state lasts at most, if no event ends it."`
	EndStates   []string      `default:"offline" placeholder:"STATE" help:"The states that count no time (default: offline)."`
	Corrections time.Duration `default:"1h" help:"How long after a window's end late events still correct it."`
	Redis       string        `placeholder:"ADDR" help:"Also keep the live counts in this Redis, given as HOST:PORT or a redis:// URL."`
}

// maxCorrectedWindows bounds the rows that one late event can yield.
const maxCorrectedWindows = 100_000

func build(b *topology.Builder, f *flags, env *service.Env) error {
	switch {
	case f.MaxState <= 0 || f.MaxState%time.Millisecond != 0:
		return fmt.Errorf("--max-state is %v; want whole milliseconds, at least 1ms", f.MaxState)
	case f.Corrections < 0 || f.Corrections%time.Millisecond != 0:
		return fmt.Errorf("--corrections is %v; want whole milliseconds, zero or more", f.Corrections)
	case f.Corrections/f.Window > maxCorrectedWindows:
		return fmt.Errorf("--corrections %v spans over %d windows of %v; shorten it, or lengthen --window", f.Corrections, maxCorrectedWindows, f.Window)
	}
	r := rules{window: f.Window.Milliseconds(), maxState: f.MaxState.Milliseconds(), corrections: f.Corrections.Milliseconds()}
	for _, state := range f.EndStates {
		if state = string(codec.TrimSpace([]byte(state))); state != "" {
			r.endStates = append(r.endStates, state)
		}
	}
	slices.Sort(r.endStates)
	r.endStates = slices.Compact(r.endStates)

	b.Pin("--window", f.Window.String())
	b.Pin("--max-state", f.MaxState.String())
	b.Pin("--end-states", fmt.Sprintf("%q", r.endStates))
	b.Pin("--corrections", f.Corrections.String())
	declare(b, r, f.Delay)
	if f.Redis == "" {
		return nil
	}
	return mirrorCounts(b, f.Redis, env)
}

// mirrorCounts keeps each pair's last record in a hash that has the topic's name.
func mirrorCounts(b *topology.Builder, address string, env *service.Env) error {
	client, err := redis.Open(address)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	env.CloseAtExit(client)
	processors.WriteTo(b, topology.WithTombstones(countsTopic), "redis", redis.NewSink(client, "", countsTopic))
	return nil
}

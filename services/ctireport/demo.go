package main

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/service"
)

var (
	demoAgents = []string{"agent-1", "agent-2"}
	demoStates = []string{"ready", "ringing", "talking", "wrap-up"}
)

// demo has two agents take calls. Some of their events are held up until their window has closed.
func demo(d *service.Demo, f *flags) {
	showResults(d)
	d.Say(fmt.Sprintf("Each agent's time is reported when its %v window closes, %v after its end.", f.Window, f.Delay))
	d.Say("A late event takes time back from one state, and gives it to another.")
	d.Say("Counts wait for no window.\n")

	const tick = 900 * time.Millisecond
	heldUp := int((f.Window+f.Delay)/tick) + 2
	due := map[int][][]byte{} // by tick
	for n := 0; ; n++ {
		agent, state, at := n%len(demoAgents), n/len(demoAgents)%len(demoStates), n
		if n%7 == 2 {
			at += heldUp
		}
		due[at] = append(due[at], fmt.Appendf(nil, `{"mainType":1,"extType":%d,"vccId":"acme","modeParm":%q,"state":%q,"timestamp":%d}`,
			agent, demoAgents[agent], demoStates[state], time.Now().UnixMilli()))
		for _, message := range due[n] {
			d.Send(eventsTopic.Name(), message)
		}
		if delete(due, n); !d.Sleep(tick) {
			return
		}
	}
}

func showResults(d *service.Demo) {
	clock := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.TimeOnly) }
	correcting, reported := map[string]int64{}, map[string]int64{} // the ends of windows, by subject
	d.Show(durationsTopic, func(subject string, r durationRow) string {
		if r.Millis < 0 {
			correcting[subject] = r.End
		}
		kind := "duration"
		if r.End < reported[subject] || r.End == correcting[subject] {
			kind = "correction"
		}
		reported[subject] = max(reported[subject], r.End)
		return fmt.Sprintf("%-10s  %s to %s  %s  %-7s %6d ms", kind, clock(r.Start), clock(r.End), r.ModeParm, r.State, r.Millis)
	})
	counts := map[string]int64{}
	d.ShowLatest(countsTopic, 3*time.Second, func(_ string, r countRow) string {
		counts[r.ExtType] = r.Count
		text := "counts      ======  "
		for i, agent := range demoAgents {
			text += fmt.Sprintf("%s %d  ", agent, counts[fmt.Sprint(i)])
		}
		return text + "======"
	})
}

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/millrace-go/millrace/service"
)

var demoWords = []string{"mill", "race", "water", "wheel"}

// demo sends a few words a second, and now and then one whose window has closed.
func demo(d *service.Demo, f *service.WindowFlags) {
	showResults(d)
	d.Say(fmt.Sprintf("Words are counted when their %v window closes, %v after its end.", f.Window, f.Delay))
	d.Say("Some arrive too late for that. The totals count them all the same.\n")
	for n := 1; ; n++ {
		at := time.Now()
		if n%25 == 0 {
			at = at.Add(-f.Window - f.Delay - time.Second)
		}
		d.Send(wordsTopic.Name(), fmt.Appendf(nil, "%d,%s", at.UnixMilli(), demoWords[rand.IntN(len(demoWords))]))
		if !d.Sleep(100 * time.Millisecond) {
			return
		}
	}
}

func showResults(d *service.Demo) {
	clock := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.TimeOnly) }
	d.Show(windowsTopic, func(word string, w windowCount) string {
		return fmt.Sprintf("window  %s to %s  %-5s %3d", clock(w.Start), clock(w.End), word, w.Count)
	})
	d.Show(lateTopic, func(word string, l line) string {
		return fmt.Sprintf("late    %-20s  %-5s  missed its window", clock(l.Millis), word)
	})
	totals := map[string]int64{}
	d.ShowLatest(totalsTopic, 3*time.Second, func(word string, t total) string {
		totals[word] = t.Count
		var text strings.Builder
		for _, word := range demoWords {
			fmt.Fprintf(&text, "%s %d  ", word, totals[word])
		}
		return "totals  ======  " + text.String() + "======"
	})
}

package main

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/formattest"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

func TestResumesFromEveryStoredFormat(t *testing.T) {
	var events []string
	for i := range 120 {
		events = append(events, fmt.Sprintf(`{"mainType":1,"extType":%d,"vccId":"acme","modeParm":"agent-%d","state":%q,"timestamp":%d}`,
			i%2, i%3, []string{"ready", "talking", "ready", "talking", "offline"}[i%5], 100_000+i*400))
	}
	formattest.Check(t, formattest.Case{
		Name: "ctireport", Inputs: map[string][]string{"cti": events}, Running: []string{"ctireport.counts"},
		Volatile: regexp.MustCompile(`"added":\d+`),
		Declare: func(b *topology.Builder) {
			f := flags{MaxState: 12 * time.Hour, EndStates: []string{"offline"}, Corrections: time.Hour,
				WindowFlags: service.WindowFlags{Window: 5 * time.Second, Delay: 2 * time.Second}}
			if err := build(b, &f, nil); err != nil {
				t.Fatal(err)
			}
		},
	})
}

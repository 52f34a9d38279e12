package main

import (
	"context"
	_ "embed"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/servicetest"
	"github.com/millrace-go/millrace/internal/testenv"
)

var (
	command = servicetest.Command(ctireport.Run)

	//go:embed testdata/events.jsonl
	sample string
)

const sampleStart = 1767268800000

func expectSampleResult(t *testing.T, records []servicetest.Record) {
	t.Helper()
	expectEqual(t, "durations", sumRows(servicetest.Values[durationRow](t, records, "ctireport.durations")), map[stay]int64{
		{"agent-7", "ready", sampleStart}: 2000, {"agent-7", "talking", sampleStart}: 2000,
		{"agent-7", "talking", sampleStart + 5000}:   5000,
		{"agent-7", "talking", sampleStart + 10_000}: 4000, {"agent-7", "wrap-up", sampleStart + 10_000}: 1000,
		{"agent-7", "wrap-up", sampleStart + 15_000}: 2500, {"agent-7", "ready", sampleStart + 15_000}: 2500,
		{"坐席-8", "ready", sampleStart}: 3000, {"坐席-8", "ready", sampleStart + 5000}: 1000,
	})
	for _, want := range []string{
		`ctireport.durations 1|1|acme|agent-7 {"window_start":1767268805000,"window_end":1767268810000,"mainType":"1","extType":"1","vccId":"acme","modeParm":"agent-7","state":"talking","duration_ms":5000}`,
		`ctireport.counts 2|5 {"mainType":"2","extType":"5","timestamp":1767261600000,"added":1,"count":1}`,
		"ctireport.late  " + strings.Fields(sample)[6],
	} {
		if !slices.ContainsFunc(records, func(r servicetest.Record) bool { return r.Topic+" "+r.Key+" "+string(r.Value) == want }) {
			t.Errorf("no record is %s", want)
		}
	}
}

func TestLocalReportsTheSample(t *testing.T) {
	expectSampleResult(t, command.Local(t, "cti", "\uFEFF"+strings.ReplaceAll(sample, "\n", "\r\n")))
}

func TestFlagsSetTheRules(t *testing.T) {
	records := command.Local(t, "cti", sample, "--window=1m", "--max-state=3s", "--end-states=ready, talking", "--corrections=3h")
	expectEqual(t, "durations", sumRows(servicetest.Values[durationRow](t, records, "ctireport.durations")), map[stay]int64{
		{"agent-7", "wrap-up", sampleStart}: 3000, {"坐席-8", "offline", sampleStart}: 3000, {"line-1", "busy", sampleStart - 7200_000}: 3000,
	})
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	for _, flag := range []string{"--max-state=0s", "--max-state=1500us", "--corrections=-1s", "--corrections=1000h", "--window=0s", "--window=1500us", "--redis=a://b"} {
		name, _, _ := strings.Cut(flag, "=")
		if r := command.Execute(t, "describe", flag); r.Code == 0 || !strings.Contains(r.Stderr, name) {
			t.Errorf("%s gives the exit code %d: %s", flag, r.Code, r.Stderr)
		}
	}
}

func TestLaterRunOnKafkaCorrectsADrainAndRefusesOtherRules(t *testing.T) {
	site := servicetest.NewSite(t, "cti")
	for lines := range slices.Chunk(slices.Collect(strings.Lines(sample)), 5) {
		site.Send(strings.Join(lines, ""))
		command.Succeed(t, site.Drain()...)
	}
	expectSampleResult(t, site.Read("ctireport.counts", "ctireport.durations", "ctireport.late"))
	for _, flag := range []string{"--window=1s", "--max-state=1h", "--end-states=gone", "--corrections=2h"} {
		name, _, _ := strings.Cut(flag, "=")
		if r := command.Execute(t, site.Drain(flag)...); r.Code != 1 || !strings.Contains(r.Stderr, name) {
			t.Errorf("%s gives the exit code %d: %s", flag, r.Code, r.Stderr)
		}
	}
}

func TestRedisHasTheLiveCountsEvenWhenItIsAddedLater(t *testing.T) {
	site, address := servicetest.NewSite(t, "cti"), testenv.Redis(t)
	client, hash := goredis.NewClient(&goredis.Options{Addr: address}), site.Namespace+"ctireport.counts"
	t.Cleanup(func() {
		client.Del(context.Background(), hash, hash+":millrace")
		client.Close()
	})
	site.Send(sample)
	command.Succeed(t, site.Drain()...)
	site.Send(strings.Fields(sample)[0])
	command.Succeed(t, site.Drain("--redis", address)...)
	expectEqual(t, "the hash", client.HGetAll(t.Context(), hash).Val(), map[string]string{
		"1|1": `{"mainType":"1","extType":"1","timestamp":1767268817500,"added":1,"count":7}`,
		"2|5": `{"mainType":"2","extType":"5","timestamp":1767261600000,"added":1,"count":1}`,
	})
	command.Succeed(t, site.Drain()...)
}

func TestDemoShowsDurationsAndCounts(t *testing.T) {
	if shown := command.Succeed(t, "demo", "--for=1s"); !strings.Contains(shown, "\nduration ") || !strings.Contains(shown, "\ncounts ") {
		t.Errorf("the demo shows %s", shown)
	}
}

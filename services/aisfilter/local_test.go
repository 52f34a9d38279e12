package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/servicetest"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

var command = servicetest.Command(aisfilter.Run)

// judge returns the cluster that has filtered positions by a list of events.
func judge(t *testing.T, vessels []string, positions ...string) *topologytest.Cluster {
	t.Helper()
	c := topologytest.New(t, func(b *topology.Builder) {
		list, _ := listFromEvents(b, "vessel_info_main", zap.NewNop())
		filter(b, list)
	}, topologytest.Options{})
	for topic, lines := range map[string][]string{vesselInput: vessels, positionInput: positions} {
		for _, line := range lines {
			c.SendBytes(topic, 0, nil, []byte(line))
		}
	}
	c.Restart()
	c.Run()
	return c
}

func TestAnMMSIMatchesHoweverItIsSpelled(t *testing.T) {
	for _, spelling := range []string{`"002191000"`, `2191000`, `"2191000"`, `2191000.0`, `2.191E6`, `" 002191000\u00a0"`, `"+2191000"`, `"\u00302191000"`} {
		positions := []string{`{"mmsi":` + spelling + `,"lon":"12.5","heading":511.0,"extra":{"mmsi":1}}`, "\ufeff { \"MMSI\": 2191000, \"lat\": \"\" }\r\n"}
		matched := judge(t, []string{`{"mmsi":` + spelling + `}`}, append(positions, `{"mmsi":219100}`)...).Read(matchedTopic)
		if len(matched) != 2 || matched[0].Key != 2191000 || string(matched[0].Value) != positions[0] || string(matched[1].Value) != positions[1] {
			t.Errorf("%s matched %v", spelling, matched)
		}
	}
}

func TestABadPositionIsADeadLetterThatNamesTheCause(t *testing.T) {
	for position, cause := range map[string]string{
		`{"mmsi":"n/a"}`: `mmsi is "n/a"`, `{"mmsi":""}`: `mmsi is ""`, `{"mmsi":-7}`: `mmsi is "-7"`, `{"mmsi":7.5}`: `mmsi is "7.5"`,
		`{"mmsi":"0x7"}`: `mmsi is "0x7"`, `{"mmsi":18446744073709551623}`: "want a whole number", `{"mmsi":[7]}`: "mmsi is [7]",
		`{"mmsi":null}`: "no mmsi", `{"lon":1}`: "no mmsi", `{"mmsi":7,"lon":"12,5"}`: `lon is "12,5"`, `{"mmsi":7,"lat":"NaN"}`: `lat is "NaN"`,
		`{"mmsi":7,"speed":true}`: "speed is true", `{"mmsi":7`: "malformed JSON", `{"mmsi":7}{"mmsi":7}`: "more follows",
		`7,12.5,55.1`: "not a JSON object", "{\"mmsi\":7,\"status\":\"\xe6\"}": "not valid UTF-8",
	} {
		c := judge(t, []string{`{"mmsi":7}`}, position)
		if dead := c.DeadLetters(); len(dead) != 1 || dead[0].Value != position || !strings.Contains(fmt.Sprintf("%s", dead[0].Headers), cause) {
			t.Errorf("%s gave %s; want the cause %s", position, fmt.Sprint(dead), cause)
		}
	}
}

func TestEventsLeaveTheListAsTheTableWouldBe(t *testing.T) {
	canal := func(op, rest string) string {
		return `{"database":"d","table":"vessel_info_main","isDdl":false,"pkNames":["imo"],"type":"` + op + `",` + rest + `}`
	}
	debezium := func(op, before, after string) string {
		return `{"op":"` + op + `","source":{"table":"vessel_info_main"},"before":` + before + `,"after":` + after + `}`
	}
	twins := canal("INSERT", `"data":[{"imo":"1","id":"0","mmsi":"1"},{"imo":"2","id":"0","mmsi":"01"}]`)
	for name, c := range map[string]struct {
		events []string
		want   []mmsi
	}{
		"one of two rows goes":   {[]string{twins, canal("DELETE", `"data":[{"imo":"1","mmsi":"1"}]`)}, []mmsi{1}},
		"a resend counts once":   {[]string{twins, twins, canal("DELETE", `"data":[{"imo":"1","mmsi":"1"},{"imo":"2","mmsi":"1"}]`)}, nil},
		"the key changes":        {[]string{twins, canal("UPDATE", `"data":[{"imo":"3","mmsi":"2"},{"imo":"2","mmsi":"3"}],"old":[{"imo":"1","mmsi":"1"},{"mmsi":"1"}]`)}, []mmsi{2, 3}},
		"truncation":             {[]string{twins, debezium("t", "null", "null"), debezium("r", "null", `{"mmsi":3}`)}, []mmsi{3}},
		"a bare row by its id":   {[]string{`{"id":1,"mmsi":1}`, `{"id":"1","mmsi":2}`, `{"id":2,"mmsi":null}`, `{"id":3,"mmsi":"?"}`}, []mmsi{2}},
		"a bare row by its mmsi": {[]string{`{"mmsi":1}`, `{"mmsi":2}`, `{"mmsi":"001","__deleted":"true"}`}, []mmsi{2}},
		"an update with no key":  {[]string{debezium("c", "null", `{"mmsi":1}`), debezium("u", `{"mmsi":1}`, `{"mmsi":2}`)}, []mmsi{2}},
		"another table":          {[]string{strings.Replace(twins, "vessel_info_main", "other", 1)}, nil},
	} {
		var got []mmsi
		for _, r := range judge(t, c.events, `{"mmsi":1}`, `{"mmsi":2}`, `{"mmsi":3}`).Read(matchedTopic) {
			got = append(got, r.Key)
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: matched %v; want %v", name, got, c.want)
		}
	}
}

func TestAPositionBecomesARow(t *testing.T) {
	var got row
	err := rowCodec.Decode([]byte(`{"mmsi":2191000,"heading":511.0,"rot":"","lon":"-12.5","lat":"","status":"Under \"way\"","time":null}`), &got)
	want := row{MMSI: "002191000", Heading: cdc.NotNull("511.0"), Rot: cdc.NotNull(""), Lon: cdc.NotNull(-12.5), Status: cdc.NotNull(`Under "way"`)}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAKeyHasNineDigitsAndReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Uint64Max(1e12).Draw(t, "n")
		text, _ := mmsi(n).AppendText(nil)
		if back, err := parseMMSI(text); string(text) != fmt.Sprintf("%09d", n) || err != nil || back != mmsi(n) {
			t.Fatalf("%s reads as %v, %v", text, back, err)
		}
	})
}

func TestLocalLoadsTheListFirstAndStopsAtAWrongOne(t *testing.T) {
	t.Parallel()
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "lines")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	positions := "ais=" + file(`{"mmsi":7}`+"\nnull\n"+`{"mmsi":8}`)
	want := `{"topic":"aisfilter.matched","key":"000000007","value":{"mmsi":7},"headers":{}}` + "\n"
	if got := command.Succeed(t, "local", positions, "vessels="+file(strings.Repeat(`{"mmsi":1}`+"\n", 20_000)+`{"mmsi":7}`)); got != want {
		t.Errorf("got %s", got)
	}
	if r := command.Execute(t, "local", positions, "vessels="+file(`{"id":1,"ship":7}`)); r.Code != 1 || !strings.Contains(r.Stderr, "mmsi is absent") {
		t.Errorf("got %+v", r)
	}
}

func TestDemoShowsOnlyListedShips(t *testing.T) {
	t.Parallel()
	if out := command.Succeed(t, "demo", "--for", "1s"); !strings.Contains(out, "matched   219000101  Albatross") || strings.Contains(out, "Skua") {
		t.Error(out)
	}
}

func BenchmarkSight(b *testing.B) {
	message := []byte(`{"mmsi":"002191000","heading":"511","rot":"12","course":"123.4","lon":112.123456,"lat":22.123456,` +
		`"time":"2020-06-29 19:42:00","create_at":"2020-06-29 19:42:01","speed":"12.3","status":"5"}`)
	b.ReportAllocs()
	for b.Loop() {
		if err := sight(nil, message, func(sighting) {}); err != nil {
			b.Fatal(err)
		}
	}
}

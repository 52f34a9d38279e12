package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

func TestWhyFollowsAServiceFromStartToOutage(t *testing.T) {
	r := newRig(t, "", false)
	r.await("/api/status", "The input topic seconds does not exist")
	r.expect("/healthz", 200, "ok")
	r.expect("/readyz", 503, "seconds does not exist")
	r.createInput()
	r.await("/readyz", "ready\n")
	r.send(0, "a", "500")
	r.await("/api/status", "waits for a first record on seconds:1")
	r.send(1, "b", "70")
	r.await("/api/status", "watermark at 1970-01-01 00:01:10 UTC, and moves on when seconds:1 brings")
	r.send(1, "b", "900")
	r.await("/api/status", "00:08:20 UTC, and moves on when seconds:0 brings")
	r.outage.Store(true)
	r.send(0, "a", "501")
	r.await("/api/status", `"level":"trouble","sentence":"Lookup “owner” is waiting out a failure`)
	r.await("/metrics", `millrace_operator_blocked{app="app",operator="owner"} 1`)
	r.outage.Store(false)
	r.await("/api/status", `"level":"fine"`)
}

func TestWhyNamesWhatTheInstanceWaitsFor(t *testing.T) {
	now, node := time.Now(), &graph.Node{Kind: "Count", Name: "c"}
	reading := func(in task.InputStatus) func(*driver.Status) {
		in.Partition = task.Partition{Topic: "in", Index: 3}
		return func(s *driver.Status) { s.Tasks = []driver.TaskStatus{{Inputs: []task.InputStatus{in}}} }
	}
	for want, change := range map[string]func(*driver.Status){
		"joining":                                func(s *driver.Status) { s.Joined = false },
		"global table vessels":                   func(s *driver.Status) { s.Loading = []string{"vessels"} },
		"for 2 tasks, with 1,500 changelog":      func(s *driver.Status) { s.Restoring, s.RestoreLag = 2, 1500 },
		"not confirmed a commit for 1m0s":        func(s *driver.Status) { s.CommitBegan = now.Add(-time.Minute) },
		"have not come round for 1m0s":           func(s *driver.Status) { s.At = now.Add(-time.Minute) },
		"in:3, which another instance reads":     func(*driver.Status) {},
		"in:3, which has 7 records left":         reading(task.InputStatus{Lag: 7}),
		"in:3, whose newest records are in a tr": reading(task.InputStatus{Lag: 7, Undecided: true}),
		"not answered a fetch of in:3":           reading(task.InputStatus{Observed: now.Add(-time.Minute).UnixMilli()}),
	} {
		status := driver.Status{At: now, Joined: true, Running: 1, Holdups: []task.Holdup{{Node: node, By: "in:3"}}}
		change(&status)
		if got := (inquiry{status, &graph.Plan{Graph: new(graph.Graph)}, time.Second, now}).verdict(); !strings.Contains(got.Sentence, want) || got.Level == fine {
			t.Errorf("got %+v; want %q", got, want)
		}
	}
}

func TestMetricsCountAndIncludeAllThatAlertsAndTheDashboardUse(t *testing.T) {
	r := newRig(t, "", false)
	r.createInput()
	r.send(1, "b", "100")
	for _, text := range []string{"100", "1", "drop", "nonsense"} {
		r.send(0, "a", text)
	}
	for _, want := range []string{`records_read_total{app="app",topic="seconds"} 5`, `late_records_total{app="app",operator="minutes"} 1`, `watermark_timestamp_seconds{app="app",operator="minutes"} 100`} {
		r.await("/metrics", "millrace_"+want+"\n")
	}
	_, scraped := r.get("/metrics")
	if !regexp.MustCompile(`millrace_dead_letters_total\{.*EventTime.*\} 1\n`).MatchString(scraped) {
		t.Errorf("no dead letter in %s", scraped)
	}
	for _, file := range []string{"prometheus-alerts.yml", "grafana-dashboard.json"} {
		names := regexp.MustCompile(`millrace_\w+`).FindAllString(string(must(os.ReadFile("../../deploy/"+file))), -1)
		if len(names) == 0 {
			t.Errorf("%s uses no metric", file)
		}
		for _, name := range names {
			if !strings.Contains(scraped, "\n"+name+"{") {
				t.Errorf("%s uses %s, which is not exported", file, name)
			}
		}
	}
}

func TestQueriesOverHTTP(t *testing.T) {
	r := newRig(t, "", false)
	r.createInput()
	for _, key := range []string{"a", "b", "c &d", "e"} {
		r.send(0, key, "1")
	}
	const table = "/api/state/last/totals"
	r.await("/metrics", `millrace_records_written_total{app="app",topic="app.last"} 4`)
	r.expect("/api/state", 200, `"operator":"last","table":"totals"`)
	r.expect(table+"?key=c+%26d", 200, `{"key":"c \u0026d","value":"1"`)
	r.expect(table+"?from=b&limit=1", 200, `"next":"`+table+`?from=c+%26d\u0026limit=1"`)
	r.expect(table+"?from=f", 200, `{"entries":[]}`)
	r.expect(table+"?from=b&to=b", 200, `{"entries":[]}`)
	r.expect(table+"?key=z", 404, "no such key")
	r.expect(table+"s", 404, "last/totals")
	r.expect(table+"?limit=1001", 400, "1 to 1000")
	r.expect(table+"?limit=0", 400, "1 to 1000")
	r.expect(table+"?key=a&limit=1", 400, "key goes alone")
	r.expect(table+"?form=a", 400, "unknown")
	r.expect("/api/state/owner/waiting?key=x", 400, "uint64")
}

var dataPaths = []string{"/api/status", "/api/state", "/api/state/last/totals?key=a"}

func asPeer(r *http.Request) { r.Method = http.MethodPost }

func TestLoopbackRefusesAForeignHost(t *testing.T) {
	r := newRig(t, "", false)
	for host, want := range map[string]int{"localhost:1": 200, "[::1]:7480": 200, "evil.example": 403, "localhost.evil.example": 403, "127.0.0.1.evil.example:80": 403} {
		for _, path := range []string{"/", "/metrics", "/api/status"} {
			r.expect(path, want, "", func(r *http.Request) { r.Host = host })
		}
	}
}

func TestBeyondLoopbackOnlyProbesAndMetricsAreOpen(t *testing.T) {
	r := newRig(t, "", true)
	r.expect("/healthz", 200, "ok", func(r *http.Request) { r.Host = "service.example" })
	r.expect("/metrics", 200, "millrace_ready")
	for _, path := range dataPaths {
		r.expect(path, 403, "--http-token")
	}
	r.expect(peerPath, 403, "--http-token", asPeer)
}

func TestDataNeedsTheRightToken(t *testing.T) {
	r := newRig(t, "secret", true)
	r.expect("/api/status", 200, `"app":"app"`)
	for _, r.token = range []string{"", "secre", "secrets"} {
		for _, path := range dataPaths {
			r.expect(path, 401, "token")
		}
		r.expect(peerPath, 401, "token", asPeer)
	}
}

func TestForwardingFollowsNoRedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	peer := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer peer.Close()
	if _, err := must(New(Options{Token: "secret"})).askPeer(t.Context(), peer.URL, peerQuery{}); err == nil || errors.Is(err, driver.ErrUnavailable) {
		t.Errorf("got %v; want a lasting error", err)
	}
}

func TestAdvertisedAddressIsOnlyAHostAndPort(t *testing.T) {
	for text, ok := range map[string]bool{"a:1": true, "https://a:1": true, "[::1]:1": true, "a": false, ":1": false, "0.0.0.0:1": false, "a:1/x": false, "u@a:1": false, "ftp://a:1": false} {
		if _, err := parseAdvertised(text); (err == nil) != ok {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

package console

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// A rig runs a service that reads seconds as text, counts them by the minute, keeps the last of
// each key, and looks each up.
type rig struct {
	*testing.T
	broker *embedded.Broker
	url    string
	token  string
	outage atomic.Bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// exposed listens on loopback, but says that it does not.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7480} }

func newRig(t *testing.T, token string, beyondLoopback bool) *rig {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &rig{T: t, broker: must(embedded.Start()), url: "http://" + listener.Addr().String(), token: token}
	t.Cleanup(r.broker.Close)
	if beyondLoopback {
		listener = exposed{listener}
	}
	instance := must(driver.New(must(topology.Build("app", r.declare)).Graph(), driver.Config{
		Brokers: r.broker.ListenAddrs(), KafkaOptions: r.broker.Options(), StateDir: t.TempDir(), Partitions: 2, IdleTimeout: time.Hour,
	}))
	server := must(New(Options{Listener: listener, Token: token}))
	server.Watch(instance)
	t.Cleanup(server.Start())
	done := make(chan error)
	go func() { done <- instance.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) declare(b *topology.Builder) {
	input := topology.NewTopic("seconds", codec.String, codec.String)
	seconds := topology.Read(b, input).Filter(func(_, text string) bool { return text != "drop" }).EventTime(func(text string) time.Time {
		return time.Unix(0, 0).Add(must(time.ParseDuration(text + "s")))
	}, 0).Repartition("by-key")
	counts, late := processors.Count(seconds, "minutes", processors.Tumbling(time.Minute))
	counts.Discard()
	late.To(topology.NewTopic("app.late", codec.String, codec.String))
	processors.Aggregate(seconds, "last", func(_, text string) string { return text }).To(topology.NewTopic("app.last", codec.String, codec.String))
	processors.Lookup(seconds, "owner", func(context.Context, []string) (map[string]string, error) {
		if r.outage.Load() {
			return nil, errors.New("the database is down")
		}
		return nil, nil
	}, 0).Discard()
}

func (r *rig) createInput() {
	if err := r.broker.CreateInput("seconds", 2); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) send(partition int, key, value string) {
	r.broker.Produce("seconds", partition, []byte(key), []byte(value))
}

func (r *rig) get(path string, changes ...func(*http.Request)) (status int, body string) {
	request := must(http.NewRequestWithContext(r.Context(), http.MethodGet, r.url+path, nil))
	request.Header.Set("Authorization", "Bearer "+r.token)
	for _, change := range changes {
		change(request)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (r *rig) expect(path string, wantStatus int, want string, changes ...func(*http.Request)) {
	r.Helper()
	if status, body := r.get(path, changes...); status != wantStatus || !strings.Contains(body, want) {
		r.Errorf("%s gave %d %.300s; want %d with %s", path, status, body, wantStatus, want)
	}
}

func (r *rig) awaitText(read func() string, want string) {
	r.Helper()
	for deadline := time.Now().Add(90 * time.Second); !strings.Contains(read(), want); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s in %.3000s", want, read())
		}
	}
}

func (r *rig) await(path, want string) {
	r.Helper()
	r.awaitText(func() string { _, body := r.get(path); return body }, want)
}

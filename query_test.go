package millrace_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// A countingListener shows that queries were forwarded to it.
type countingListener struct {
	net.Listener
	accepted atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.accepted.Add(1)
	return conn, err
}

func TestAnyInstanceAnswersForTheStateOfAll(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := millrace.Config{Brokers: testenv.Kafka(t), Namespace: testenv.Namespace(t), Partitions: 4}
	client, err := kgo.NewClient(kgo.SeedBrokers(config.Brokers...), kgo.DefaultProduceTopic(config.Namespace+"amounts"), kgo.UnknownTopicRetries(100), kgo.MetadataMinAge(50*time.Millisecond))
	check(err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, config.Namespace+"amounts")
	check(err)
	var want []millrace.Entry[int64, int64]
	var records []*kgo.Record
	for key := int64(-100); key < 2400; key++ {
		want, records = append(want, millrace.Entry[int64, int64]{Key: key, Value: 3 * key}), append(records, kgo.KeyStringRecord(fmt.Sprint(key), fmt.Sprint(3*key)))
	}
	check(client.ProduceSync(t.Context(), records...).FirstErr())
	built, err := topology.Build("app", func(b *topology.Builder) {
		amounts := topology.Read(b, topology.NewTopic("amounts", codec.Int64, codec.Int64))
		processors.Aggregate(amounts, "sum", func(sum, n int64) int64 { return sum + n }).Discard()
	})
	check(err)

	var listeners [2]countingListener
	var states [2]millrace.State[int64, int64]
	for i := range states {
		listeners[i].Listener, err = net.Listen("tcp", "127.0.0.1:0")
		check(err)
		config.StateDir = t.TempDir()
		instance, err := millrace.NewInstance(built, config, millrace.HTTP{Listener: &listeners[i], Token: "secret"})
		check(err)
		states[i], err = instance.OpenState[int64, int64]("sum", "totals")
		check(err)
		if _, err := instance.OpenState[string, int64]("sum", "totals"); err == nil {
			t.Error("a wrong key type was accepted")
		}
		if _, err := instance.OpenState[int64, int64]("sum", "total"); err == nil || !strings.Contains(err.Error(), "sum/totals") {
			t.Errorf("a wrong name gave %v; want the right ones listed", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- instance.Run(ctx) }()
		t.Cleanup(func() { cancel(); check(<-done) })
	}
	for i, state := range states {
		for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(50 * time.Millisecond) {
			got, err := state.Range(t.Context(), nil, nil, 5000)
			if slices.Equal(got, want) && listeners[1-i].accepted.Load() > 0 {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("instance %d has %d entries (%v); want %d, some from the other", i, len(got), err, len(want))
			}
		}
		for key := int64(2392); key < 2404; key++ {
			if value, found, err := state.Get(t.Context(), key); err != nil || found != (key < 2400) || found && value != 3*key {
				t.Errorf("Get(%d) = %d, %v, %v", key, value, found, err)
			}
		}
		for limit, count := range map[int]int{3: 3, 100: 7} {
			if got, err := state.Range(t.Context(), new(int64(-2)), new(int64(5)), limit); !slices.Equal(got, want[98:98+count]) {
				t.Errorf("Range(-2, 5, %d) = %v, %v", limit, got, err)
			}
		}
	}
}

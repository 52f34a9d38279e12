package console

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/embedded"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// BenchmarkWatching drains one input by turns with no HTTP, and with /metrics and the console's
// status each fetched twice a second. It reports the median rates.
func BenchmarkWatching(b *testing.B) {
	const records = 1_000_000
	broker := must(embedded.Start())
	defer broker.Close()
	if err := broker.CreateInput("numbers", 4); err != nil {
		b.Fatal(err)
	}
	for i := range records {
		broker.Produce("numbers", i%4, []byte(strconv.Itoa(i%10_000)), []byte("1"))
	}
	if err := broker.Flush(b.Context()); err != nil {
		b.Fatal(err)
	}
	built := must(topology.Build("app", func(t *topology.Builder) {
		numbers := topology.Read(t, topology.NewTopic("numbers", codec.String, codec.Int64))
		processors.Aggregate(numbers, "sum", func(sum, n int64) int64 { return sum + n }).To(topology.NewTopic("sums", codec.String, codec.Int64))
	}))
	var rates [2][]float64
	for round := 0; b.Loop(); round++ {
		watched := (round + 1) / 2 % 2 // 0 1 1 0, so that a drift cancels out
		instance := must(driver.New(built.Graph(), driver.Config{
			Brokers: broker.ListenAddrs(), KafkaOptions: broker.Options(), StateDir: b.TempDir(), Drain: true,
			Namespace: fmt.Sprint(round, "."), Inputs: map[string]string{"numbers": "numbers"},
		}))
		stop := func() {}
		if watched == 1 {
			stop = watch(instance)
		}
		began := time.Now()
		if err := instance.Run(b.Context()); err != nil {
			b.Fatal(err)
		}
		rates[watched] = append(rates[watched], records/time.Since(began).Seconds())
		stop()
	}
	for i, unit := range []string{"unwatched-records/s", "watched-records/s"} {
		if slices.Sort(rates[i]); len(rates[i]) > 0 {
			b.ReportMetric(rates[i][len(rates[i])/2], unit)
			b.Logf("%s: %.0f", unit, rates[i])
		}
	}
}

func watch(instance *driver.Driver) (stop func()) {
	server := must(New(Options{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}))
	server.Watch(instance)
	stopServing, done := server.Start(), make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(done)
		for ticks := time.Tick(500 * time.Millisecond); ctx.Err() == nil; {
			for _, path := range []string{"/metrics", "/api/status"} {
				response, err := http.Get(server.URL() + path)
				if err != nil {
					panic(err)
				}
				must(io.Copy(io.Discard, response.Body))
				response.Body.Close()
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	}()
	return func() {
		cancel()
		<-done
		stopServing()
	}
}

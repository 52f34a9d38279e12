package service_test

import (
	"context"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

func TestTakenHTTPAddressIsAnErrorOnlyIfItWasAskedFor(t *testing.T) {
	if got := run(t.Context(), "", "demo", "--http", deafAddress(t)); got.code != 1 || !strings.Contains(got.stderr, "--http") {
		t.Errorf("an address that is taken gave %+v", got)
	}
	if taken, err := net.Listen("tcp", "127.0.0.1:7480"); err == nil { // or something else has it
		defer taken.Close()
		got := run(t.Context(), "", "demo", "--for", "10ms")
		if got.code != 0 || !regexp.MustCompile(`the console is at http://127\.0\.0\.1:\d{5}\n`).MatchString(got.stderr) {
			t.Errorf("with the default address taken: %+v", got)
		}
	}
}

func TestHealthFindsTheInstanceByItsStateDirectory(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	dir, done := t.TempDir(), make(chan result, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		done <- run(ctx, "", "run", "--brokers", broker.ListenAddrs()[0], "--state-dir", dir, "--http", "127.0.0.1:0")
	}()
	for deadline := time.Now().Add(time.Minute); run(ctx, "", "health", "--state-dir", dir).code != 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the instance never became healthy")
		}
	}
	stop()
	<-done
	for _, flags := range [][]string{{"--state-dir", dir}, {"--http", deafAddress(t)}} {
		if got := run(t.Context(), "", "health", flags[0], flags[1]); got.code != 1 {
			t.Errorf("health %v without an instance gave %+v", flags, got)
		}
	}
}

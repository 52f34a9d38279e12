package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

func startDevBroker(t *testing.T, topics ...string) (address string) {
	ctx, stop := context.WithCancel(t.Context())
	out, in := io.Pipe()
	exited := make(chan int)
	go func() {
		code := run(ctx, append([]string{"dev", "--port", "0"}, topics...), in, in)
		_ = in.Close()
		exited <- code
	}()
	t.Cleanup(func() {
		if stop(); <-exited != 0 {
			t.Error("dev did not exit with 0")
		}
	})
	line, _ := bufio.NewReader(out).ReadString('\n')
	address, found := strings.CutPrefix(line, "Kafka is on ")
	if !found {
		t.Fatalf("dev said %q", line)
	}
	address, _, _ = strings.Cut(address, ",")
	return address
}

func TestDeadLettersAreListedAndReplayedOnceOnTheDevBroker(t *testing.T) {
	broker := startDevBroker(t, "notes")
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("notes"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), kgo.StringRecord("fine"), kgo.StringRecord("\x1b[2Jhostile")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	var copied []string
	drain := func(fixed bool) {
		t.Helper()
		built, err := topology.Build("copier", func(b *topology.Builder) {
			topology.Read(b, topology.NewTopic("notes", codec.String, codec.String)).TryMap(func(_, note string) (string, error) {
				if !fixed && note != "fine" {
					return "", errors.New("too hard")
				}
				copied = append(copied, note)
				return note, nil
			}).Discard()
		})
		if err == nil {
			err = millrace.Run(t.Context(), built, millrace.Config{Brokers: []string{broker}, StateDir: t.TempDir(), Drain: true})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(command string, want ...string) {
		t.Helper()
		var out strings.Builder
		run(t.Context(), append(strings.Fields(command), "--brokers", broker), &out, &out)
		for _, text := range want {
			if !strings.Contains(out.String(), text) || strings.Contains(out.String(), "\x1b") {
				t.Errorf("%s printed %q; want %q, and no escape character", command, out.String(), text)
			}
		}
	}

	drain(false)
	expect("dlq list copier", "waiting", "notes:0:1", "too hard", `\x1b[2Jhostile`)
	expect("dlq list coper", "there is no topic coper.dlq")
	expect("dlq replay copier --origin notes:0:0", "copier: 0.")
	expect("dlq replay copier", "copier: 1.")
	expect("dlq replay copier", "copier: 0.")
	expect("dlq list copier --json", `"state":"replayed"`)
	drain(true)
	if len(copied) != 2 {
		t.Errorf("the service copied %q; want each note once", copied)
	}
}

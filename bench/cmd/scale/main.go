// Command scale measures Millrace with large state, restarts, hand-overs and many partitions, on a
// real Kafka. Run it with `make bench-scale`, and give it flags in BENCH_FLAGS. It needs Linux.
//
// It fails if a result is wrong. A missed target is only marked, since that depends on the machine.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/bench/internal/cluster"
)

// An experiment serves one or more scenarios, in a namespace of its own.
type experiment struct {
	scenarios []string
	run       func(context.Context, *trial) error
}

var experiments = []experiment{
	{[]string{"memory", "restart", "restore"}, largeState},
	{[]string{"standby"}, standby},
	{[]string{"rescale"}, func(ctx context.Context, t *trial) error { return rescale(ctx, t, 0) }},
	{[]string{"rescale-standby"}, func(ctx context.Context, t *trial) error { return rescale(ctx, t, 1) }},
	{[]string{"idle"}, idle},
	// Last, because deleting its partitions keeps the broker busy for a while.
	{[]string{"progress"}, progress},
}

type bench struct {
	kafka   cluster.Kafka
	chosen  []string
	scale   float64
	seed    uint64
	out     string
	timeout time.Duration
	table   table
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b, err := parseFlags()
	if err == nil {
		err = b.run(ctx)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (*bench, error) {
	var all []string
	for _, e := range experiments {
		all = append(all, e.scenarios...)
	}
	b := &bench{}
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the state and the input; the targets are meant for 1")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the inputs")
	flag.StringVar(&b.out, "out", "out/scale", "folder for logs, binaries and, during the run, state")
	flag.DurationVar(&b.timeout, "timeout", 15*time.Minute, "limit for each scenario")
	brokers := flag.String("brokers", cmp.Or(os.Getenv("MILLRACE_TEST_KAFKA"), "127.0.0.1:9092"), "Kafka brokers")
	scenarios := flag.String("scenarios", strings.Join(all, ","), "scenarios to run")
	flag.Parse()

	b.kafka, b.chosen = strings.Split(*brokers, ","), strings.Split(*scenarios, ",")
	for _, name := range b.chosen {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("-scenarios has %q; want some of %s", name, strings.Join(all, ","))
		}
	}
	if inRange := b.scale >= 0.01 && b.scale <= 100; !inRange || flag.NArg() > 0 {
		return nil, errors.New("want a -scale from 0.01 to 100, and no arguments but flags")
	}
	return b, nil
}

func (b *bench) wants(scenario string) bool { return slices.Contains(b.chosen, scenario) }

func (b *bench) scaled(n int) int { return int(float64(n) * b.scale) }

func (b *bench) run(ctx context.Context) error {
	const module = "github.com/millrace-go/millrace"
	build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(b.out, "bin")+"/", module+"/bench/cmd/accounts", module+"/services/wordcount")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the services: %w\n%s", err, out)
	}
	var failures error
	for _, e := range experiments {
		if ctx.Err() != nil || !slices.ContainsFunc(e.scenarios, b.wants) {
			continue
		}
		log.Print("running ", strings.Join(e.scenarios, ", "))
		first := len(b.table)
		if err := b.try(ctx, e); err != nil {
			b.table[first:].void()
			failures = errors.Join(failures, fmt.Errorf("%s: %w", strings.Join(e.scenarios, ", "), err))
		}
	}
	return errors.Join(failures, ctx.Err(), b.table.print(os.Stdout))
}

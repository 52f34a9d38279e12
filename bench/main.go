// Command bench measures Millrace beside its peers and a plain transactional copy, on real
// servers. Run it with `make bench`, and give it flags in BENCH_FLAGS.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/millrace-go/millrace/bench/internal/engine"
	"github.com/millrace-go/millrace/bench/internal/report"
	"github.com/millrace-go/millrace/bench/internal/workload"
)

type bench struct {
	site          engine.Site
	mysql         string
	seed          uint64
	rows, repeats int
	timeout       time.Duration
	workloads     []workload.Workload
	engines       []engine.Engine
	latencyRate   int
	latencyFor    time.Duration
	chart         string
	results       report.Results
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
	b := &bench{}
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the inputs")
	flag.IntVar(&b.rows, "rows", 0, "input rows of each workload (default: 2 to 8 million, by workload)")
	flag.IntVar(&b.repeats, "repeats", 3, "measured runs of each engine, of which the median counts")
	flag.DurationVar(&b.timeout, "timeout", 30*time.Minute, "limit for all runs of one engine on one workload")
	flag.StringVar(&b.mysql, "mysql", cmp.Or(os.Getenv("MILLRACE_TEST_MYSQL"), "millrace:millrace@tcp(127.0.0.1:3306)/millrace"),
		"DSN of a user who may create databases named millrace_%")
	flag.IntVar(&b.site.BrokerPID, "broker-pid", 0, "the broker's process, for its CPU (default: the one that make up started natively)")
	flag.StringVar(&b.site.Out, "out", "out", "folder for results.json, logs and binaries")
	flag.IntVar(&b.latencyRate, "latency-rate", 5000, "rows a second in the latency benchmark")
	flag.DurationVar(&b.latencyFor, "latency-for", 10*time.Second, "how long latency is measured, after a warm-up of twice that; 0 skips it")
	flag.StringVar(&b.chart, "chart", "", "write an SVG chart to this file")
	flag.Func("java", "an option for the peers' JVMs, such as -Drocksdb=true or -Xmx4g; may be repeated", func(option string) error {
		b.site.JavaOptions = append(b.site.JavaOptions, option)
		return nil
	})
	brokers := flag.String("brokers", cmp.Or(os.Getenv("MILLRACE_TEST_KAFKA"), "127.0.0.1:9092"), "Kafka brokers")
	workloadName := func(w workload.Workload) string { return w.Name }
	engineName := func(e engine.Engine) string { return e.Name }
	workloads := flag.String("workloads", names(workload.All, workloadName), "workloads to run; empty for latency alone")
	engines := flag.String("engines", names(engine.All, engineName), "engines to run")
	flag.Parse()

	var problems [5]error
	b.workloads, problems[0] = choose("-workloads", *workloads, workload.All, workloadName)
	b.engines, problems[1] = choose("-engines", *engines, engine.All, engineName)
	b.site.Root, problems[2] = filepath.Abs("..")
	b.site.Out, problems[3] = filepath.Abs(b.site.Out)
	if b.rows < 0 || b.repeats < 1 || b.latencyRate < 1 || flag.NArg() > 0 {
		problems[4] = errors.New("want -rows, -repeats and -latency-rate of 1 or more, and no arguments but flags")
	}
	b.site.Kafka = strings.Split(*brokers, ",")
	if b.site.BrokerPID = cmp.Or(b.site.BrokerPID, nativeBroker(b.site)); b.site.BrokerPID == 0 {
		log.Print("the broker's CPU will read as zero; name its process with -broker-pid")
	}
	return b, errors.Join(problems[:]...)
}

func names[T any](all []T, name func(T) string) string {
	var list []string
	for _, item := range all {
		list = append(list, name(item))
	}
	return strings.Join(list, ",")
}

func choose[T any](flagName, list string, all []T, name func(T) string) (chosen []T, err error) {
	for wanted := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(all, func(item T) bool { return name(item) == wanted })
		if i < 0 {
			return nil, fmt.Errorf("%s has %q; want some of %s", flagName, wanted, names(all, name))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// nativeBroker reads the pid that scripts/servers.sh leaves, or returns zero.
func nativeBroker(site engine.Site) int {
	_, port, _ := net.SplitHostPort(site.Kafka[0])
	text, _ := os.ReadFile(filepath.Join(site.Root, ".servers", "run", "kafka-"+port, "pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func (b *bench) run(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(b.site.Out, 0o755), b.describeSite()); err != nil {
		return err
	}
	for _, w := range b.workloads {
		if err := b.throughput(ctx, w); err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	if b.latencyFor > 0 {
		if err := b.latency(ctx); err != nil {
			return err
		}
	}
	err := errors.Join(b.results.Print(os.Stdout), b.results.Save(filepath.Join(b.site.Out, "results.json")))
	if b.chart != "" {
		err = errors.Join(err, os.WriteFile(b.chart, b.results.Chart(), 0o644))
	}
	if err == nil && !b.results.Correct() {
		err = errors.New("not every run was correct; see above")
	}
	return err
}

func (b *bench) describeSite() error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return err
	}
	commit, _ := exec.Command("git", "rev-parse", "HEAD").Output() // an unpacked archive has none
	b.results = report.Results{Commit: strings.TrimSpace(string(commit)), Seed: b.seed, CPU: cpus[0].ModelName, Cores: runtime.NumCPU()}
	return nil
}

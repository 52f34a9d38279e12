// Command breadth measures each operator, codec and connector through run, local and
// topologytest, and ranks them by their distance from a pass-through topology. Run it with
// `make bench-breadth`, and give it flags in BENCH_FLAGS. It fails if a result is wrong.
package main

import (
	"bytes"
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
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-go/millrace/bench/internal/cluster"
	"github.com/millrace-go/millrace/bench/internal/workload"
)

var cases = slices.Concat([]benchCase{floor}, operatorCases, codecCases, connectorCases)

func caseNamed(name string) benchCase {
	return cases[slices.IndexFunc(cases, func(c benchCase) bool { return c.name == name })]
}

// A variant changes one thing from the base, for the cases and interfaces where that matters.
type variant struct {
	name              string
	change            func(*site)
	cases, interfaces string // patterns
}

var variants = []variant{
	{"base", func(*site) {}, ".*", ".*"},
	{"hot key", func(at *site) { at.Input.Keys = 1 },
		"Aggregate|Count.*|WindowReduce.*|CoGroup|Process.*|Deduplicate|JoinTableAsOf", "topologytest"},
	{"a row a second", func(at *site) { at.Input.Rate = 1 },
		"Count|CountSession|CountSliding|WindowReduce|Join|IntervalJoin|ProcessTimers", "topologytest"},
	{"1 kB rows", func(at *site) { at.Input.Rows, at.Input.NoteBytes = at.Input.Rows/4, 1000 },
		"KeyBy|Reduce|Count|WindowReduceSession|IntervalJoin|Avro", "run"},
	{"millions of keys", manyKeys, "Aggregate|Count|CountSession", "run"},
	{"beyond memory", func(at *site) { manyKeys(at); at.Memory = "128MB" }, "Aggregate", "run"},
	{"one core", func(at *site) { at.Cores = 1 }, "KeyBy|Count|IntervalJoin", "run"},
}

// manyKeys gives, at the default size, 2 million rows of 1.6 million keys.
func manyKeys(at *site) { at.Input.Rows, at.Input.Keys = 10*at.Input.Rows, 20*at.Input.Rows }

type bench struct {
	base                        site
	cases, interfaces, variants *regexp.Regexp
	out                         string
	profile                     bool
	worst                       int

	inputs    map[inputID]string // namespaces
	histories map[string]*history
	ranking   ranking
}

// An inputID has no name for the cases that share JSON.
type inputID struct {
	input
	name string
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	run := runBench
	if slices.Equal(os.Args[1:], []string{"trial"}) {
		run = runTrial
	}
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func whole(pattern string) (*regexp.Regexp, error) { return regexp.Compile("^(?:" + pattern + ")$") }

func patternFlag(to **regexp.Regexp, name, usage string) {
	*to = must(whole(".*"))
	flag.Func(name, usage, func(pattern string) (err error) {
		*to, err = whole(strings.ReplaceAll(pattern, ",", "|"))
		return err
	})
}

func runBench(ctx context.Context) error {
	b := &bench{base: site{Input: input{Keys: 1000, NoteBytes: 16, Rate: 10_000}, Cores: 2, Memory: "1GiB"}, inputs: map[inputID]string{}}
	patternFlag(&b.cases, "cases", "names or patterns of cases, such as Count.*,Avro (default all)")
	patternFlag(&b.interfaces, "interfaces", "some of run,local,topologytest (default all)")
	patternFlag(&b.variants, "variants", "names or patterns of variants, such as base,hot.* (default all)")
	flag.Uint64Var(&b.base.Input.Seed, "seed", 1, "seed of the inputs")
	flag.IntVar(&b.base.Input.Rows, "rows", 200_000, "rows of the base input; the variants follow it")
	flag.StringVar(&b.out, "out", "out", "folder for breadth.json, profiles and, during the run, state")
	flag.IntVar(&b.worst, "worst", 20, "lines of the table, besides the floors")
	flag.BoolVar(&b.profile, "profile", false, "write each trial's CPU profile")
	flag.StringVar(&b.base.Redis, "redis", cmp.Or(os.Getenv("MILLRACE_TEST_REDIS"), "127.0.0.1:6379"), "Redis address")
	brokers := flag.String("brokers", cmp.Or(os.Getenv("MILLRACE_TEST_KAFKA"), "127.0.0.1:9092"), "Kafka brokers")
	dsn := flag.String("mysql", cmp.Or(os.Getenv("MILLRACE_TEST_MYSQL_ADMIN"), "root:millrace@tcp(127.0.0.1:3306)/"), "DSN of a MySQL user that may create databases and read the binlog")
	flag.Parse()
	if b.base.Kafka = strings.Split(*brokers, ","); b.base.Input.Rows < 20_000 || b.base.Input.Rows > 10_000_000 || flag.NArg() > 0 {
		return errors.New("want -rows from 20000 to 10000000, and no arguments but flags")
	}
	if err := os.MkdirAll(b.out, 0o755); err != nil {
		return err
	}
	schemas := srfake.New()
	defer schemas.Close()
	b.base.Registry = schemas.URL()
	run := func(dsn string) error { b.base.DSN = dsn; return b.run(ctx) }
	if slices.ContainsFunc(cases, func(c benchCase) bool { return c.needsMySQL && b.cases.MatchString(c.name) }) {
		return cluster.WithDatabase(ctx, *dsn, b.base.Input, run)
	}
	return run("")
}

// chosen returns the cases to run, after the floor.
func (b *bench) chosen(v variant, via string) []benchCase {
	if !b.variants.MatchString(v.name) || !b.interfaces.MatchString(via) || !must(whole(v.interfaces)).MatchString(via) {
		return nil
	}
	varied := must(whole(v.cases))
	return slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool {
		return !b.cases.MatchString(c.name) || !varied.MatchString(c.name) || c.needsKafkaRecords && via == "local"
	})
}

func (b *bench) run(ctx context.Context) (failures error) {
	defer func() {
		for _, namespace := range b.inputs {
			failures = errors.Join(failures, b.base.Kafka.Delete(namespace))
		}
	}()
	for _, v := range variants {
		at := b.base
		v.change(&at)
		b.histories = nil
		for _, at.Interface = range interfaceNames {
			if chosen := b.chosen(v, at.Interface); len(chosen) > 0 && ctx.Err() == nil {
				failures = errors.Join(failures, b.compare(ctx, v.name, at, chosen))
			}
		}
	}
	if len(b.ranking) == 0 {
		return cmp.Or(failures, ctx.Err(), errors.New("no case matches the flags; the cases are in bench/cmd/breadth"))
	}
	return errors.Join(failures, ctx.Err(), b.ranking.print(os.Stdout, b.worst), b.ranking.save(filepath.Join(b.out, "breadth.json"), b.base.Input.Seed))
}

// compare measures start-up, then the floor, then the cases.
func (b *bench) compare(ctx context.Context, variant string, at site, chosen []benchCase) (failures error) {
	if b.histories == nil {
		b.histories = at.Input.histories()
	}
	empty := at
	empty.Input.Rows = 0
	startup, err := b.try(ctx, floor, empty)
	if err != nil {
		return err
	}
	// Every distance depends on the floor, so that is a median.
	floors := make([]measurement, 3)
	for i := range floors {
		if floors[i], err = b.measure(ctx, floor, variant, at, startup.CPU); err != nil {
			return err
		}
	}
	slices.SortFunc(floors, func(a, b measurement) int { return cmp.Compare(a.Cost, b.Cost) })
	rank := func(m measurement) {
		m.Distance = m.Cost / floors[1].Cost
		b.ranking = append(b.ranking, m)
		log.Printf("%-20s %-16s %-12s %6.2f µs a row, %4.1f s", m.Case, variant, at.Interface, m.Cost, m.Wall)
	}
	rank(floors[1])
	for _, c := range chosen {
		if c.name == floor.name || ctx.Err() != nil {
			continue
		}
		m, err := b.measure(ctx, c, variant, at, startup.CPU)
		if failures = errors.Join(failures, err); err == nil {
			rank(m)
		}
	}
	return failures
}

func (b *bench) measure(ctx context.Context, c benchCase, variant string, at site, startup time.Duration) (measurement, error) {
	if b.profile {
		at.Profile = filepath.Join(b.out, strings.ReplaceAll(c.name+" "+variant+" "+at.Interface+".pprof", " ", "-"))
	}
	got, err := b.try(ctx, c, at)
	if want := b.expect(c); err == nil && got.Total != want {
		err = fmt.Errorf("the results add up to %d; want %d", got.Total, want)
	}
	if err != nil {
		return measurement{}, fmt.Errorf("%s, %s, through %s: %w", c.name, variant, at.Interface, err)
	}
	return measurement{
		Case: c.name, Variant: variant, Interface: at.Interface, Rows: at.Input.Rows, Keys: len(b.histories),
		CPU: got.CPU.Seconds(), Wall: got.Wall.Seconds(), Startup: startup.Seconds(), Cost: (got.CPU - startup).Seconds() * 1e6 / float64(at.Input.Rows),
	}, nil
}

func (b *bench) expect(c benchCase) (total int64) {
	for _, h := range b.histories {
		total += int64(c.want(*h))
	}
	return total
}

// try runs a trial's process.
func (b *bench) try(ctx context.Context, c benchCase, at site) (got outcome, err error) {
	at.Case, at.Namespace = c.name, cluster.NewNamespace()
	if at.Dir, err = os.MkdirTemp(b.out, "state-"); err != nil {
		return got, err
	}
	defer os.RemoveAll(at.Dir)
	if at.Interface == "run" {
		if at.Inputs, err = b.inputOf(ctx, c, at); err != nil {
			return got, err
		}
		defer func() { err = errors.Join(err, at.Kafka.Delete(at.Namespace)) }()
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(at.Input.Rows)*200*time.Microsecond)
	defer cancel()
	var logs bytes.Buffer
	cmd := exec.CommandContext(ctx, must(os.Executable()), "trial")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(at))), &logs
	cmd.Env = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(at.Cores))
	answer, err := cmd.Output()
	if err != nil {
		return got, fmt.Errorf("%w\n%s", err, &logs)
	}
	err = json.Unmarshal(answer, &got)
	return got, err
}

// inputOf returns the namespace of a case's input, and writes that if it is new.
func (b *bench) inputOf(ctx context.Context, c benchCase, at site) (string, error) {
	id := inputID{input: at.Input}
	if c.format != nil {
		id.name = c.name
	}
	if namespace, found := b.inputs[id]; found {
		return namespace, nil
	}
	namespace := cluster.NewNamespace()
	b.inputs[id] = namespace
	if err := at.Kafka.Create(ctx, namespace, partitions, workload.Topic{Name: events.Name()}); err != nil {
		return "", err
	}
	var encodeErr error
	_, err := at.Kafka.Write(ctx, namespace, func(yield func(workload.Record) bool) { encodeErr = c.records(&at, yield) })
	return namespace, errors.Join(encodeErr, err)
}

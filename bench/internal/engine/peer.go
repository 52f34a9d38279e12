package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/bench/internal/cluster"
)

// The peers, which are the modules of the same names in bench/peers.
var (
	KafkaStreams = peer("kafka-streams")
	Flink        = peer("flink")
)

// heaps are in MiB, and grow with the input only where the job's state does. They are large enough
// for collection to be a small part of a run; the peers' logs say how small.
var heaps = map[string]struct{ base, perMillionRows int }{
	"orderjoin": {1024, 512}, "wordcount": {768, 0}, "ctireport": {768, 128}, "aisfilter": {384, 0},
}

func peer(name string) Engine {
	return Engine{Name: name, Open: func(ctx context.Context, job Job) (Runner, error) {
		heap := heaps[job.Workload.Name]
		size := heap.base + heap.perMillionRows*job.Rows/1e6
		options := []string{"-XX:+UseParallelGC", "-XX:NewRatio=1", fmt.Sprintf("-Xms%dm", size), fmt.Sprintf("-Xmx%dm", size)}
		j, err := startJVM(ctx, job, name, options)
		if err != nil {
			return nil, err
		}
		// The warm-up is a whole run, whose outputs are thrown away.
		namespace := cluster.NewNamespace()
		_, err = j.Run(ctx, namespace)
		if err = errors.Join(err, job.Kafka.Delete(namespace)); err != nil {
			j.Close()
			return nil, err
		}
		return j, nil
	}}
}

// A jvm does every run of a job, so that its compiled code carries over. Peer.java has the protocol.
type jvm struct {
	*Process
	job      Job
	requests io.Writer
	replies  *bufio.Scanner
}

var builtPeers = map[string]bool{}

func (s Site) buildPeer(ctx context.Context, name string) error {
	if builtPeers[name] {
		return nil
	}
	cmd := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--projects", name, "--also-make", "package")
	cmd.Dir = filepath.Join(s.Root, "bench", "peers")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s, which needs Java 25 and Maven 3.10: %w\n%s", name, err, out)
	}
	builtPeers[name] = true
	return nil
}

func startJVM(ctx context.Context, job Job, name string, options []string) (*jvm, error) {
	database, err := mysql.ParseDSN(job.DSN)
	if err != nil {
		return nil, err
	}
	if err := job.buildPeer(ctx, name); err != nil {
		return nil, err
	}
	target := filepath.Join(job.Root, "bench", "peers", name, "target")
	classes := []string{filepath.Join(target, "classes"), filepath.Join(target, "dependency", "*")}
	process, err := job.newProcess(ctx, job.Workload.Name+"-"+name, func(stateDir string) []string {
		return slices.Concat([]string{
			"java", "-cp", strings.Join(classes, ":"), "-XX:+ExitOnOutOfMemoryError", "-XX:+UseCompactObjectHeaders",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-Dworkload=" + job.Workload.Name, "-Dbrokers=" + strings.Join(job.Kafka, ","), "-Dinputs=" + job.Inputs,
			"-Dstate.dir=" + stateDir, "-Djava.io.tmpdir=" + stateDir,
		}, options, job.JavaOptions, []string{"bench.Main"})
	})
	if err != nil {
		return nil, err
	}
	process.Env = append(os.Environ(), "BENCH_USER="+database.User, "BENCH_PASSWORD="+database.Passwd,
		"BENCH_JDBC_URL=jdbc:mysql://"+database.Addr+"/"+database.DBName+"?sslMode=DISABLED&allowPublicKeyRetrieval=true")
	requests, inErr := process.StdinPipe()
	replies, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		process.Close()
		return nil, err
	}
	return &jvm{process, job, requests, bufio.NewScanner(replies)}, nil
}

// Run measures from the first input record that reaches the job, so starting the job is left out too.
func (j *jvm) Run(ctx context.Context, namespace string) (Usage, error) {
	if err := j.job.Kafka.Create(ctx, namespace, outputPartitions, j.job.Workload.Outputs...); err != nil {
		return Usage{}, err
	}
	if _, err := fmt.Fprintln(j.requests, namespace); err != nil {
		return Usage{}, j.Explain(err)
	}
	before, err := j.await("started")
	if err != nil {
		return Usage{}, err
	}
	began := time.Now()
	if err := resetPeakRSS(j.Pid()); err != nil {
		return Usage{}, err
	}
	after, err := j.await("finished")
	return Usage{CPU: after.CPU - before.CPU, BrokerCPU: after.BrokerCPU - before.BrokerCPU, Wall: time.Since(began), PeakRSS: after.PeakRSS}, err
}

// await waits for a reply, and reads the counters.
func (j *jvm) await(reply string) (usage Usage, err error) {
	if !j.replies.Scan() || j.replies.Text() != reply {
		return usage, j.Explain(fmt.Errorf("the JVM said %q; want %q", j.replies.Text(), reply))
	}
	var errs [3]error
	usage.CPU, errs[0] = cpuOf(j.Pid())
	usage.BrokerCPU, errs[1] = cpuOf(j.job.BrokerPID)
	usage.PeakRSS, errs[2] = peakRSS(j.Pid())
	return usage, errors.Join(errs[:]...)
}

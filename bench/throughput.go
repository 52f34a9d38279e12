package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"runtime/debug"
	"time"

	"github.com/millrace-go/millrace/bench/internal/cluster"
	"github.com/millrace-go/millrace/bench/internal/engine"
	"github.com/millrace-go/millrace/bench/internal/report"
	"github.com/millrace-go/millrace/bench/internal/workload"
)

// settleTime lets the broker finish deleting the last run's topics before the next is measured.
const settleTime = 1500 * time.Millisecond

// throughput writes a workload's input once, and gives it to each engine in turn.
func (b *bench) throughput(ctx context.Context, w workload.Workload) (err error) {
	job := engine.Job{Site: b.site, Workload: w, Inputs: cluster.NewNamespace()}
	defer func() { err = errors.Join(err, job.Kafka.Delete(job.Inputs)) }()
	if err := job.Kafka.Create(ctx, job.Inputs, workload.Partitions, w.InputTopics()...); err != nil {
		return err
	}
	data := w.Generate(b.seed, cmp.Or(b.rows, w.Rows))
	if job.Rows, err = job.Kafka.Write(ctx, job.Inputs, data.Records()); err != nil {
		return err
	}
	runAll := func(dsn string) error {
		job.DSN = dsn
		for _, e := range b.engines {
			run := report.Run{Workload: w.Name, Engine: e.Name, Rows: job.Rows}
			run.Finish(b.sample(ctx, job, e, data, &run))
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if !run.Correct {
				log.Printf("%s on %s: %s", w.Name, e.Name, run.Fault)
			}
			b.results.Runs = append(b.results.Runs, run)
		}
		return nil
	}
	if tables, ok := data.(workload.Tables); ok {
		return cluster.WithDatabase(ctx, b.mysql, tables, runAll)
	}
	return runAll("")
}

func (b *bench) sample(ctx context.Context, job engine.Job, e engine.Engine, data workload.Dataset, run *report.Run) error {
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, errors.New("it took longer than -timeout"))
	defer cancel()
	runner, err := e.Open(ctx, job)
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	defer runner.Close()
	for range b.repeats {
		debug.FreeOSMemory() // so that the harness collects nothing beside the run
		time.Sleep(settleTime)
		namespace := cluster.NewNamespace()
		usage, err := runner.Run(ctx, namespace)
		if err == nil {
			log.Printf("%s on %s: %.2f s of CPU, %.2f s of wall time", run.Workload, e.Name, usage.CPU.Seconds(), usage.Wall.Seconds())
			run.Samples = append(run.Samples, report.Cost{
				CPUSeconds: usage.CPU.Seconds(), BrokerCPUSeconds: usage.BrokerCPU.Seconds(),
				WallSeconds: usage.Wall.Seconds(), PeakRSSBytes: usage.PeakRSS,
			})
			err = check(ctx, job, e, data, namespace)
		}
		if err = errors.Join(context.Cause(ctx), err, job.Kafka.Delete(namespace)); err != nil {
			return err
		}
	}
	return nil
}

func check(ctx context.Context, job engine.Job, e engine.Engine, data workload.Dataset, namespace string) error {
	var fault, readErr error
	topics := job.Workload.Outputs
	outputs := func(yield func(workload.Record) bool) { readErr = job.Kafka.Read(ctx, namespace, topics, yield) }
	if e.Name == engine.Copy.Name {
		topics = job.Workload.InputTopics()
		fault = workload.CheckCopy(data.Records(), outputs)
	} else {
		fault = data.Check(outputs)
	}
	return cmp.Or(readErr, fault)
}

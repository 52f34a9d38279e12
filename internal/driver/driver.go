package driver

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A Driver is one instance of a service.
type Driver struct {
	config  Config
	plan    *graph.Plan
	monitor monitor
	url     string

	listed    sync.Once
	tables    []Table
	tablesErr error
}

// New checks the configuration. It does not contact the cluster.
func New(g *graph.Graph, config Config) (*Driver, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	plan, err := g.Plan(graph.Naming{Namespace: config.Namespace, Inputs: config.Inputs})
	if err != nil {
		return nil, err
	}
	return &Driver{config: config, plan: plan, monitor: monitor{status: Status{History: newHistory()}}}, nil
}

// Plan returns the topology as it is laid out on the cluster.
func (d *Driver) Plan() *graph.Plan { return d.plan }

// IdleTimeout is that of the configuration, or its default.
func (d *Driver) IdleTimeout() time.Duration { return d.config.IdleTimeout }

// Status may be called from any goroutine.
func (d *Driver) Status() Status { return d.monitor.read() }

// Run processes records until ctx ends or a drain is done. It then commits, leaves the
// group and returns nil. An error says why the service had to stop.
func (d *Driver) Run(ctx context.Context) error {
	identity, err := lockStateDir(&d.config, d.plan.App)
	if err != nil {
		return err
	}
	defer func() { _ = identity.lock.Close() }() // the lock ends with the process anyway
	defer d.leaveURL(identity.dir)()

	cluster, err := connect(ctx, &d.config)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer cluster.client.Close()
	if d.url != "" { // only now, so that a start that fails says one thing
		d.config.Logger.Info("serving HTTP", zap.String("url", d.url))
	}
	for {
		layout, err := cluster.layOut(ctx, d.plan, &d.config, &d.monitor)
		var drain *drainPlan
		if err == nil && d.config.Drain {
			drain, err = proposeDrain(ctx, cluster, layout.Env)
		}
		if err != nil {
			return unlessStopped(ctx, err)
		}
		member := &member{
			client: cluster.client, config: &d.config, env: layout.Env, identity: identity, drain: drain, url: d.url,
			events: make(chan groupEvent), rejoin: make(chan struct{}, 1),
		}
		if err = d.serve(ctx, cluster, layout, member); !errors.Is(err, errStartOver) {
			return err
		}
		d.config.Logger.Warn(err.Error())
	}
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being told to stop is no failure
	}
	return err
}

// serve runs a loop and the goroutines around it, and ends them all before it returns.
func (d *Driver) serve(stop context.Context, cluster *cluster, layout *layout, member *member) (err error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	log, now := d.config.Logger, time.Now()
	l := &loop{
		ctx: ctx, config: &d.config, log: log, layout: layout, env: layout.Env, cluster: cluster, monitor: &d.monitor, member: member,
		replies: make(chan func() error), edits: make(chan func() error), slots: map[task.ID]*slot{}, positions: map[task.Partition]*positionsCopy{},
		purgedAt:  map[task.Partition]int64{},
		committer: committer{failures: patience{log: log, what: "start a transactional producer"}},
		chores:    chores{reportAt: now, surveyAt: now, sweepAt: now, warnedAt: map[*graph.Node]time.Time{}},
	}
	for _, f := range []**fetcher{&l.fetcher, &l.restorer} {
		if *f, err = startFetcher(ctx, &d.config); err != nil {
			return err
		}
		defer (*f).wait()
		defer cancel()
	}
	l.openDisk(filepath.Join(member.identity.dir, "tables"))
	defer l.closeDisk()
	defer d.monitor.attach(l)()
	l.startGlobals()
	l.offerCopies()
	l.background.Go(func() { member.run(ctx) })

	err = l.run(stop.Done())
	if err == nil {
		err = l.saveAll()
	}
	if diskErr := l.disk.Err(); diskErr != nil {
		err = diskFailure(diskErr) // whatever else went wrong may have come of it
	}

	l.closeProducer()
	cancel()
	l.background.Wait()
	farewell, cancelFarewell := context.WithTimeout(context.WithoutCancel(stop), 2*time.Second)
	defer cancelFarewell()
	member.leave(farewell, member.id)
	cluster.purge(farewell, l.purgeable)
	return err
}

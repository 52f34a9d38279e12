package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Short segments have the changelogs compacted during a run.
const brokerSettings = `
process.roles=broker,controller
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
auto.create.topics.enable=false
default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=1000
broker.session.timeout.ms=6000
leader.imbalance.check.interval.seconds=20
log.roll.ms=120000
log.cleaner.dedupe.buffer.size=16777216
num.network.threads=2
num.io.threads=4
`

// A broker is one of three Kafka processes that the test owns.
type broker struct {
	*process
	address string
	command []string
}

func startCluster(t *testing.T, jars string) []*broker {
	addresses := freeAddresses(t, 6)
	voters := fmt.Sprintf("0@%s,1@%s,2@%s", addresses[3], addresses[4], addresses[5])
	java := []string{
		"java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS", "-cp", filepath.Join(jars, "*"),
	}
	var brokers []*broker
	for id, address := range addresses[:3] {
		dir, log := t.TempDir(), filepath.Join(t.ArtifactDir(), fmt.Sprintf("broker-%d.log", id))
		file := filepath.Join(dir, "server.properties")
		must(t, os.WriteFile(file, fmt.Appendf(nil, "%snode.id=%d\nlisteners=PLAINTEXT://%s,CONTROLLER://%s\ncontroller.quorum.voters=%s\nlog.dirs=%s/data\n",
			brokerSettings, id, address, addresses[3+id], voters, dir), 0o600))
		format := []string{"kafka.tools.StorageTool", "format", "--cluster-id", "bWlsbHJhY2UtY2hhb3MtMw", "--config", file}
		brokers = append(brokers, &broker{startProcess(t, log, slices.Concat(java, format)...), address, slices.Concat(java, []string{"kafka.Kafka", file})})
	}
	for _, b := range brokers {
		must(t, b.wait())
		b.start(t)
	}
	return brokers
}

func (b *broker) start(t *testing.T) { b.process = startProcess(t, b.log, b.command...) }

// freeAddresses stays below the ports that the system hands out, and apart from another run's, so
// that none is taken while its broker restarts.
func freeAddresses(t *testing.T, count int) (addresses []string) {
	for port := 22000 + 10*rand.IntN(900); len(addresses) < count; port++ {
		if port == 32000 {
			t.Fatal("no free ports for the brokers")
		}
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, listener.Addr().String())
			listener.Close()
		}
	}
	return addresses
}

// awaitWholeCluster returns once every broker answers and every replica is in sync.
func (r *run) awaitWholeCluster() bool {
	return r.await("the cluster to be whole", func(ctx context.Context) error {
		for _, b := range r.brokers {
			if !b.running() {
				r.abort("a broker has stopped by itself; see %s", b.log)
			}
			client, err := kgo.NewClient(kgo.SeedBrokers(b.address))
			if err != nil {
				return err
			}
			metadata, err := kadm.NewClient(client).Metadata(ctx)
			if client.Close(); err != nil {
				return err
			}
			behind := 0
			metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
				if len(p.ISR) < len(p.Replicas) {
					behind++
				}
			})
			if behind > 0 || len(metadata.Brokers) < len(r.brokers) {
				return fmt.Errorf("%d brokers are up, and %d partitions have a replica behind", len(metadata.Brokers), behind)
			}
		}
		return nil
	})
}

// await repeats an attempt until it succeeds, and otherwise ends the run.
func (r *run) await(what string, attempt func(context.Context) error) bool {
	for deadline := time.Now().Add(patience); ; {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Second)
		err := attempt(ctx)
		if cancel(); err == nil {
			return true
		}
		if time.Now().After(deadline) {
			r.abort("gave up waiting for %s: %v", what, err)
		}
		if !pause(r.ctx, 500*time.Millisecond) {
			return false
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package deploy

import (
	"cmp"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
)

// BenchmarkSizing measures what docs/operations.md says an order costs, and how long restores take.
func BenchmarkSizing(b *testing.B) {
	brokers, namespace := testenv.Kafka(b), testenv.Namespace(b)
	dsn, db := testenv.MySQL(b)
	shop := shoptest.Generate(shoptest.Bench(1, 600_000))
	perOrder := func(bytes float64, what string) { b.ReportMetric(bytes/float64(len(shop.Orders)), what+"-B/order") }
	must(b, (&shoptest.Shop{Orders: shop.Orders}).Load(b.Context(), db))
	client := connect(b, brokers)
	admin := kadm.NewClient(client)
	created, err := admin.CreateTopics(b.Context(), 1, -1, nil, namespace+"ordermain", namespace+"orderdetail")
	must(b, cmp.Or(err, created.Error()))
	produced := kgo.AbortingFirstErrPromise(client)
	for r := range shop.Records(shoptest.Canal) {
		client.Produce(b.Context(), &kgo.Record{Topic: namespace + string(r.Table), Key: r.Key, Value: r.Value}, produced.Promise())
	}
	must(b, produced.Err())

	binary, address, stateDir := testenv.Build(b, "../services/orderjoin"), freeAddresses(b, 1)[0], b.TempDir()
	run := func(dir string, flags ...string) *exec.Cmd {
		return exec.Command(binary, append([]string{
			"run", "--brokers", strings.Join(brokers, ","), "--namespace", namespace, "--mysql", dsn, "--paid-status=1", "--backfill=off",
			"--state-dir", dir, "--http", address,
		}, flags...)...)
	}
	output(b, run(stateDir, "--drain"))
	b.ReportMetric(float64(len(shop.Orders)), "orders")
	b.ReportMetric(0, "ns/op")
	perOrder(directoryBytes(b, stateDir), "disk")
	logs, err := admin.DescribeAllLogDirs(b.Context(), nil)
	must(b, err)
	sizes := map[string]float64{}
	logs.Each(func(dir kadm.DescribedLogDir) {
		dir.Topics.Each(func(p kadm.DescribedLogDirPartition) { sizes[p.Topic] += float64(p.Size) })
	})
	for _, topic := range []string{"-ledger-changelog", "-join-changelog", ".joined"} {
		perOrder(sizes[namespace+"orderjoin"+topic], topic[1:])
	}

	restore := func(name, dir string, flags ...string) (metrics string) {
		began := time.Now()
		p := testenv.StartCommand(b, run(dir, flags...))
		await(b, "the restore", func() bool { metrics = scrape(address); return metric(metrics, "millrace_ready") == 1 })
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		b.ReportMetric(metric(metrics, "process_resident_memory_bytes")/1e6, name+"-RSS-MB")
		stop(b, p)
		return metrics
	}
	restore("kept-disk", stateDir)
	perOrder(metric(restore("new-disk", b.TempDir()), "millrace_instance_state_memory_bytes"), "memory")
	restore("new-disk-64MB", b.TempDir(), "--memory=64MB")
}

func directoryBytes(t testing.TB, dir string) (total float64) {
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += float64(info.Size())
		}
		return err
	}))
	return total
}

// scrape returns nothing while no instance answers.
func scrape(address string) string {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func metric(metrics, name string) (value float64) {
	if found := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)$`).FindStringSubmatch(metrics); found != nil {
		value, _ = strconv.ParseFloat(found[1], 64)
	}
	return value
}

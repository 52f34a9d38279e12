package deploy

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
)

func podman(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(output(t, exec.Command("podman", append([]string{"--runtime=runc"}, args...)...)))
}

// buildImage builds the Dockerfile's final stage. The script of its first stage runs on this host,
// so that no image need be pulled.
func buildImage(t *testing.T, program, tag string) {
	dockerfile, err := os.ReadFile("../Dockerfile")
	must(t, err)
	final, dir := dockerfile[strings.LastIndex(string(dockerfile), "\nFROM "):], t.TempDir()
	if said, err := exec.Command("../scripts/image-files.sh", program, filepath.Join(dir, "out")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	must(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), append([]byte("FROM scratch AS build\nCOPY out /out\n"), final...), 0o600))
	podman(t, "build", "--format=docker", "--layers=false", "--tag", tag, dir) // OCI's format has no health check
	t.Cleanup(func() { podman(t, "rmi", tag) })
}

func TestTwoContainersShareOrderjoinAndStopCleanly(t *testing.T) {
	if os.Getenv("MILLRACE_TEST_PODMAN") == "" {
		t.Skip("needs podman and runc: run `make test-image`")
	}
	brokers, namespace := testenv.Kafka(t), testenv.Namespace(t)
	dsn, db := testenv.MySQL(t)
	image := "localhost/" + namespace + "orderjoin"
	buildImage(t, "services/orderjoin", image)

	shop := shoptest.Generate(shoptest.Hostile(1, 5000))
	must(t, shop.Load(t.Context(), db))
	client := connect(t, brokers)
	admin := kadm.NewClient(client)
	created, err := admin.CreateTopics(t.Context(), 1, -1, nil, namespace+"ordermain", namespace+"orderdetail")
	must(t, cmp.Or(err, created.Error()))
	secret := writeFile(t, "dsn", dsn+"\n")
	must(t, os.Chmod(secret, 0o644))

	var containers []string
	for _, address := range freeAddresses(t, 2) {
		id := podman(t, "run", "--detach", "--network=host", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024",
			"--read-only", "--cap-drop=all", "--volume", secret+":/run/secrets/dsn:ro", "--env=MILLRACE_MYSQL_FILE=/run/secrets/dsn",
			"--env=MILLRACE_HTTP="+address, "--env=MILLRACE_BROKERS="+strings.Join(brokers, ","),
			image, "run", "--namespace", namespace, "--paid-status=1", "--idle-timeout=1s", "--time-zone=Etc/UTC")
		t.Cleanup(func() {
			if logs, _ := exec.Command("podman", "logs", id).CombinedOutput(); t.Failed() {
				t.Logf("%s", logs)
			}
			podman(t, "rm", "--force", "--volumes", id)
		})
		containers = append(containers, id)
		await(t, "a healthy container", func() bool { return exec.Command("podman", "--runtime=runc", "healthcheck", "run", id).Run() == nil })
		status, err := os.ReadFile("/proc/" + podman(t, "inspect", "--format={{.State.Pid}}", id) + "/status")
		if must(t, err); strings.Contains(string(status), "Uid:\t0\t") {
			t.Error("the service runs as root")
		}
	}
	members := func() int {
		groups, err := admin.DescribeGroups(t.Context(), namespace+"orderjoin")
		must(t, err)
		return len(groups[namespace+"orderjoin"].Members)
	}
	stopCleanly := func(id string) {
		before := members()
		podman(t, "kill", "--signal=TERM", id)
		if code := podman(t, "wait", id); code != "0" || members() != before-1 {
			t.Fatalf("after SIGTERM: exit code %s, and the group has %d of %d members", code, members(), before)
		}
	}
	await(t, "a group of two", func() bool { return members() == 2 })

	var records []*kgo.Record
	for r := range shop.Records(shoptest.Canal) {
		records = append(records, &kgo.Record{Topic: namespace + string(r.Table), Key: r.Key, Value: r.Value})
	}
	halves := slices.Collect(slices.Chunk(records, len(records)/2+1))
	must(t, client.ProduceSync(t.Context(), halves[0]...).FirstErr())
	awaitValue(t, brokers, namespace+"orderjoin.joined", `"source":"window"`)
	stopCleanly(containers[0])
	must(t, client.ProduceSync(t.Context(), halves[1]...).FirstErr())

	changes := 0
	for _, sent := range shop.LineChanges() {
		changes += len(sent)
	}
	awaitRecords(t, brokers, namespace+"orderjoin.joined", func(*kgo.Record) bool { changes--; return changes == 0 })
	want, err := shoptest.QueryRevenue(t.Context(), db, shoptest.Paid)
	must(t, err)
	got := map[string]string{}
	awaitRecords(t, brokers, namespace+"orderjoin.revenue", func(r *kgo.Record) bool {
		var total struct{ Revenue string }
		must(t, json.Unmarshal(r.Value, &total))
		if got[string(r.Key)] = total.Revenue; total.Revenue == "0.00" {
			delete(got, string(r.Key))
		}
		return maps.Equal(got, want)
	})
	stopCleanly(containers[1])
}

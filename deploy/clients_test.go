package deploy

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

// keys have every length modulo the hash's four bytes, and bytes that Java takes as negative.
func keys() []string {
	keys := []string{"a", "Zürich", "日本語", "🌊", "order:2024/07"}
	for i := range 200 {
		keys = append(keys, fmt.Sprint(strings.Repeat("é", i%3), "w", i*i))
	}
	return keys
}

const outputPartitions = 7

// countWords has produce send each key twice, and drains them through wordcount.
func countWords(t *testing.T, produce func(topic string, lines []string)) (namespace string) {
	brokers, namespace := testenv.Kafka(t), testenv.Namespace(t)
	_, err := kadm.NewClient(connect(t, brokers)).CreateTopic(t.Context(), 2, -1, nil, namespace+"words")
	must(t, err)
	var lines []string
	for _, key := range keys() {
		lines = append(lines, "1000,"+key, "2000,"+key)
	}
	produce(namespace+"words", lines)
	output(t, exec.Command(testenv.Build(t, "../services/wordcount"), "run", "--drain", "--brokers", strings.Join(brokers, ","),
		"--namespace", namespace, "--state-dir", t.TempDir(), "--http=off", fmt.Sprint("--partitions=", outputPartitions)))
	return namespace
}

func TestKcatFeedsAServiceAndReadsWhatItCommits(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("needs kcat: install it")
	}
	kcat := func(input string, args ...string) string {
		cmd := exec.Command("kcat", append([]string{"-b", strings.Join(testenv.Kafka(t), ",")}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return output(t, cmd)
	}
	namespace := countWords(t, func(topic string, lines []string) {
		kcat(strings.Join(append(lines, "no time"), "\n"), "-P", "-t", topic, "-z", "zstd")
	})
	read := func(topic, format string) []string {
		return slices.Sorted(strings.Lines(kcat("", "-C", "-e", "-X", "isolation.level=read_committed", "-t", namespace+topic, "-f", format+`\n`)))
	}
	var want []string
	for _, key := range keys() {
		want = append(want, fmt.Sprintf(`%s {"word":"%[1]s","window_start":0,"window_end":5000,"count":2}`+"\n", key))
	}
	slices.Sort(want)
	if got := read("wordcount.windows", "%k %s"); !slices.Equal(got, want) {
		t.Errorf("kcat read %q; want %q", got, want)
	}
	if got := read("wordcount.dlq", "%s %h"); len(got) != 1 || !strings.HasPrefix(got[0], "no time ") || !strings.Contains(got[0], "origin="+namespace+"words:") {
		t.Errorf("kcat read the dead letters %q", got)
	}
}

func TestKeysLandWhereTheJavaProducerPutsThem(t *testing.T) {
	t.Parallel()
	java(t) // to skip before any work
	brokers := testenv.Kafka(t)
	client := connect(t, brokers)
	namespace := countWords(t, func(topic string, lines []string) {
		var records []*kgo.Record
		for _, line := range lines {
			records = append(records, &kgo.Record{Topic: topic, Value: []byte(line)})
		}
		must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	})
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), outputPartitions, -1, nil, namespace+"java")
	must(t, err)
	producer := java(t, "testdata/Place.java", strings.Join(brokers, ","), namespace+"java")
	producer.Stdin = strings.NewReader(strings.Join(keys(), "\n"))
	output(t, producer)

	count := len(keys())
	placement := func(topic string) map[string]int32 {
		placed := map[string]int32{}
		awaitRecords(t, brokers, namespace+topic, func(r *kgo.Record) bool {
			placed[string(r.Key)] = r.Partition
			return len(placed) == count
		})
		return placed
	}
	want := placement("java")
	for _, topic := range []string{"wordcount.windows", "wordcount.totals"} {
		for key, partition := range placement(topic) {
			if byJava, sent := want[key]; !sent || partition != byJava {
				t.Errorf("%s has %q on partition %d; Java puts it on %d", topic, key, partition, byJava)
			}
		}
	}
}

package topology_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func expectOneLetter(t *testing.T, c *topologytest.Cluster, value, origin, operator, cause string) {
	t.Helper()
	letters := c.DeadLetters()
	expect(t, "dead letters", len(letters), 1)
	l := letters[0]
	expect(t, "key, value and origin", []string{l.Key, l.Value, l.Headers["origin"]}, []string{"k", value, origin})
	if !strings.HasPrefix(l.Headers["operator"], operator) || !strings.Contains(l.Headers["cause"], cause) {
		t.Fatalf("headers are %v; want operator %q and cause %q", l.Headers, operator, cause)
	}
}

func TestFailedRecordIsOneDeadLetterAndLeavesNothingInAnyBranch(t *testing.T) {
	failures := map[string]func() error{
		"unlucky":                     func() error { return errors.New("unlucky") },
		"panic at deadletter_test.go": func() error { panic("unlucky") },
	}
	for cause, fail := range failures {
		// After a shuffle the original is gone, and the letter holds the row.
		for letter, shuffled := range map[string]bool{"13": false, "130": true} {
			t.Run(cause+"/"+letter, func(t *testing.T) {
				c := topologytest.New(t, func(b *topology.Builder) {
					stream := topology.Read(b, numbers).Map(func(_ string, n int64) int64 { return 10 * n })
					if shuffled {
						stream = stream.Repartition("placed")
					}
					stream.To(copies)
					processors.Reduce(stream, "sum", add).To(results)
					stream.TryMap(func(_ string, n int64) (int64, error) {
						if n == 130 {
							return 0, fail()
						}
						return n, nil
					}).Discard()
				}, topologytest.Options{})
				c.Send(numbers, "k", 1, 13, 2)
				c.Run()
				expectOneLetter(t, c, letter, "numbers:0:1", "TryMap at deadletter_test.go:", cause)
				expect(t, "copies", c.Values(copies), []int64{10, 20})
				expect(t, "sums", c.Latest(results), map[string]int64{"k": 30})
				expect(t, "state", c.State[string, int64]("sum", "totals"), map[string]int64{"k": 30})
			})
		}
	}
}

func copyNumbers(b *topology.Builder) { topology.Read(b, numbers).Repartition("placed").To(results) }

func TestGoodCorruptGoodGivesTwoResultsAndOneDeadLetterAcrossCrashes(t *testing.T) {
	for seed := range uint64(200) {
		c := topologytest.New(t, copyNumbers, topologytest.Options{Seed: seed})
		for _, value := range []string{"1", "\xff{", "2"} {
			c.SendBytes("numbers", 0, []byte("k"), []byte(value))
		}
		c.Run()
		c.Restart()
		c.Run()
		expect(t, "results", c.Values(results), []int64{1, 2})
		expectOneLetter(t, c, "\xff{", "numbers:0:1", "numbers", "decode value")
	}
}

func TestOutputTooLargeForTheBrokerIsADeadLetter(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		topology.Read(b, numbers).SetHeader("padding", func(_ string, n int64) string { return strings.Repeat("x", int(n)) }).To(results)
	}, topologytest.Options{})
	c.Send(numbers, "k", 1, 2_000_000, 2)
	c.Run()
	expect(t, "results", c.Values(results), []int64{1, 2})
	expectOneLetter(t, c, "2000000", "numbers:0:1", "results", "topic results accepts 999000")
}

func TestAThousandDeadLettersInARowStopTheServiceUncommitted(t *testing.T) {
	c := topologytest.New(t, copyNumbers, topologytest.Options{})
	sendCorrupt := func(n int) {
		for range n {
			c.SendBytes("numbers", 0, []byte("k"), []byte("corrupt"))
		}
	}
	sendCorrupt(999)
	c.Send(numbers, "k", 1)
	c.Run()
	sendCorrupt(1000)
	for range 2 {
		if err := c.Stopped(); err == nil || !strings.Contains(err.Error(), "1000 records in a row failed") {
			t.Fatalf("the service stopped with %v; want the run of dead letters", err)
		}
		expect(t, "dead letters", len(c.DeadLetters()), 999)
		c.Restart()
	}
}

func TestHeadersCrossShufflesAndReachDeadLetters(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		stream := topology.Read(b, numbers).RemoveHeaders("secret").Repartition("placed")
		stream.Map(func(_ string, n int64) int64 { return 6 / n }).SetHeader("hop", func(string, int64) string { return "2" }).To(results)
	}, topologytest.Options{})
	for _, value := range []string{"3", "0"} {
		c.SendBytes("numbers", 0, []byte("k"), []byte(value),
			topology.Header{Key: "trace", Value: []byte("t")}, topology.Header{Key: "secret", Value: []byte("s")}, topology.Header{Key: "hop", Value: []byte("1")})
	}
	c.Run()
	expect(t, "headers", c.Read(results)[0].Headers, map[string]string{"trace": "t", "hop": "2"})
	expect(t, "the dead letter's trace", c.DeadLetters()[0].Headers["trace"], "t")
}

func TestRouteToAnUnlistedTopicIsADeadLetter(t *testing.T) {
	c := topologytest.New(t, func(b *topology.Builder) {
		topology.Read(b, numbers).Route(func(string, int64) topology.Topic[string, int64] { return copies }, results)
	}, topologytest.Options{})
	c.Send(numbers, "k", 1)
	c.Run()
	expectOneLetter(t, c, "1", "numbers:0:0", "Route", `"copies" was chosen`)
}

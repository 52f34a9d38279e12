package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t testing.TB, address string) *Client {
	client := must(Open(address))
	t.Cleanup(func() { client.Close() })
	return client
}

func TestBadAddressesAreRefusedWithoutTheirPassword(t *testing.T) {
	for _, address := range []string{
		"", "localhost", "s3cret@localhost:6379", "redis://:s3cret@local host", "http://:s3cret@localhost:6379",
		"redis://:s3cret/@localhost", "redis://s3cret:1#@localhost", "redis://s3cret:1?client_name=@localhost", "redis://:s3cret@localhost/x",
	} {
		if _, err := Open(address); !errors.Is(err, errBadAddress) {
			t.Errorf("%q: got %v", address, err)
		}
	}
	if tls := open(t, "rediss://app:s3cret@localhost:6380/2").pool.Options(); tls.TLSConfig == nil || tls.DB != 2 || tls.Password != "s3cret" {
		t.Errorf("a rediss URL gave %+v", tls)
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	client := open(t, "redis://nobody:s3cret@"+testenv.Redis(t))
	for _, err := range []error{client.Ping(t.Context()), client.explain(errors.New("unknown command 'auth' 's3cret'"))} {
		if err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), testenv.Redis(t)) {
			t.Errorf("got %v; want an error with the address and without the password", err)
		}
	}
}

// A table has a row for each positive key, and notes what it is asked.
type table struct {
	text  string
	asked []int
	err   error
}

func (s *table) find(_ context.Context, keys []int) (map[int]string, error) {
	rows := map[int]string{}
	for _, key := range keys {
		if s.asked = append(s.asked, key); key > 0 {
			rows[key] = fmt.Sprint(s.text, key)
		}
	}
	return rows, s.err
}

func (s *table) cached(client *Client, ttl time.Duration, scope ...string) topology.Lookup[int, string] {
	return must(Cache(client, s.find, CacheOptions{Scope: scope, TTL: ttl, Timeout: time.Minute}))
}

func wantRows(t *testing.T, find topology.Lookup[int, string], keys []int, want string) {
	t.Helper()
	if rows, err := find(t.Context(), keys); err != nil || fmt.Sprint(rows) != want {
		t.Fatalf("got %v, %v; want %s", rows, err, want)
	}
}

func TestCacheKeepsRowsButNeverMisses(t *testing.T) {
	client, scope, source := open(t, testenv.Redis(t)), rand.Text(), &table{text: "a"}
	wantRows(t, source.cached(client, time.Minute, scope), []int{1, -1}, "map[1:a1]")
	source.text = "b"
	wantRows(t, source.cached(client, time.Minute, scope), []int{1, -1, 2}, "map[1:a1 2:b2]")
	if want := []int{1, -1, -1, 2}; !slices.Equal(source.asked, want) {
		t.Errorf("the source was asked for %v; want %v", source.asked, want)
	}
}

func TestCachesOfOtherScopesShareNothing(t *testing.T) {
	client, unique := open(t, testenv.Redis(t)), rand.Text()
	for i, scope := range [][]string{{"a", "b"}, {"a b"}, {"ab"}, {"a", "c"}} {
		source := &table{text: fmt.Sprint(i, "-")}
		wantRows(t, source.cached(client, time.Minute, append(scope, unique)...), []int{1}, fmt.Sprintf("map[1:%d-1]", i))
	}
}

func TestEntriesExpire(t *testing.T) {
	source := &table{}
	find := source.cached(open(t, testenv.Redis(t)), 50*time.Millisecond, rand.Text())
	for deadline := time.Now().Add(time.Minute); len(source.asked) < 2; time.Sleep(10 * time.Millisecond) {
		if wantRows(t, find, []int{1}, "map[1:1]"); time.Now().After(deadline) {
			t.Fatal("the entry is still there")
		}
	}
}

type keyErrors map[int]error

func (e keyErrors) Error() string            { return "some keys failed" }
func (e keyErrors) KeyErrors() map[int]error { return e }

func TestCachePassesOnTheErrorsOfItsSource(t *testing.T) {
	source := &table{}
	find := source.cached(open(t, testenv.Redis(t)), time.Minute, rand.Text())
	wantRows(t, find, []int{1}, "map[1:1]")
	for _, c := range []struct {
		err  error
		rows int
	}{{context.DeadlineExceeded, 0}, {keyErrors{-1: context.Canceled}, 2}} {
		source.err = c.err
		if rows, err := find(t.Context(), []int{1, 2, -1}); len(rows) != c.rows || fmt.Sprint(err) != c.err.Error() {
			t.Errorf("got %v, %v; want %d rows and %v", rows, err, c.rows, c.err)
		}
	}
}

func TestRedisThatIsDownOrSilentChangesNoResult(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	down := testenv.NewProxy(t, silent.Addr().String())
	down.Cut()
	for _, address := range []string{silent.Addr().String(), down.Addr()} {
		warnings := 0
		find := must(Cache(open(t, address), new(table).find, CacheOptions{
			Scope: []string{"test"}, TTL: time.Minute, Timeout: 50 * time.Millisecond, Warn: func(error) { warnings++ },
		}))
		for range 20 {
			wantRows(t, find, []int{1, -1}, "map[1:1]")
		}
		if warnings != 1 {
			t.Errorf("%d warnings; want 1", warnings)
		}
	}
}

func TestCacheIsUsedAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	proxy, source := testenv.NewProxy(t, testenv.Redis(t)), &table{}
	find := source.cached(open(t, proxy.Addr()), time.Minute, rand.Text())
	proxy.Cut()
	wantRows(t, find, []int{1}, "map[1:1]")
	proxy.Restore()
	for deadline := time.Now().Add(time.Minute); len(source.asked) > 0; time.Sleep(100 * time.Millisecond) {
		source.asked = nil
		if wantRows(t, find, []int{1}, "map[1:1]"); time.Now().After(deadline) {
			t.Fatal("the cache is still bypassed")
		}
	}
}

var totals = topology.NewTopic("totals", codec.String, codec.String)

// newHash returns a name of the test's own, and a function that reads the hash.
func newHash(t testing.TB, client *Client) (string, func() map[string]string) {
	name := "millrace-test:" + rand.Text()
	t.Cleanup(func() { client.pool.Del(context.Background(), name, name+":millrace") })
	return name, func() map[string]string { return must(client.pool.HGetAll(t.Context(), name).Result()) }
}

type change = topology.Record[string, *string]

func batchOf(incarnation string, records ...change) topology.Batch[string, *string] {
	return topology.Batch[string, *string]{Incarnation: incarnation, Topic: "totals", Records: records}
}

func TestMirrorNeverGoesBack(t *testing.T) {
	client := open(t, testenv.Redis(t))
	rapid.Check(t, func(r *rapid.T) {
		hash, read := newHash(t, client)
		sink, log := NewSink(client, hash, totals), make([]change, rapid.IntRange(1, 20).Draw(r, "records"))
		for i := range log {
			log[i].Key, log[i].Origin.Offset = rapid.SampledFrom([]string{"a", "b", ""}).Draw(r, "key"), int64(i)
			log[i].Value = rapid.Ptr(rapid.SampledFrom([]string{"", "=", fmt.Sprint(i)}), true).Draw(r, "value")
		}
		want := map[string]string{}
		for reached := 0; reached < len(log); {
			from := rapid.IntRange(0, reached).Draw(r, "from")
			to := rapid.IntRange(from+1, len(log)).Draw(r, "to")
			must(sink.Write(t.Context(), batchOf("one", log[from:to]...)))
			for ; reached < to; reached++ {
				if delete(want, log[reached].Key); log[reached].Value != nil {
					want[log[reached].Key] = *log[reached].Value
				}
			}
			if got := read(); !maps.Equal(got, want) {
				r.Fatalf("the mirror is %v; want %v", got, want)
			}
		}
	})
}

func TestMirrorTakesABatchOfAnySize(t *testing.T) {
	client := open(t, testenv.Redis(t))
	hash, read := newHash(t, client)
	const keys = 10_001
	sink, log := NewSink(client, hash, totals), make([]change, 2*keys-1)
	for i := range log {
		if log[i].Key, log[i].Origin.Offset = fmt.Sprint(i%keys), int64(i); i < keys {
			log[i].Value = new("value")
		}
	}
	must(sink.Write(t.Context(), batchOf("one", log[:keys]...)))
	before := len(read())
	must(sink.Write(t.Context(), batchOf("one", log...)))
	if after := read(); before != keys || len(after) != 1 || after["10000"] != "value" {
		t.Errorf("the mirror had %d fields, and then %d", before, len(after))
	}
}

func TestResetEmptiesTheMirrorAndShutsOutEarlierWriters(t *testing.T) {
	client := open(t, testenv.Redis(t))
	hash, read := newHash(t, client)
	sink, frozen := NewSink(client, hash, totals), NewSink(client, hash, totals)
	frozen.opened = sink.opened - 1
	late := change{Key: "a", Value: new("old")}
	late.Origin.Offset = 9
	must(sink.Write(t.Context(), batchOf("first", late)))
	must(sink.Write(t.Context(), batchOf("second", change{Key: "b", Value: new("new")})))
	for incarnation, stale := range map[string]*Sink[string, string]{"first": sink, "never wrote": frozen} {
		if _, err := stale.Write(t.Context(), batchOf(incarnation, late)); err == nil || !strings.Contains(err.Error(), "taken it over") {
			t.Errorf("%s: got %v", incarnation, err)
		}
	}
	if got := fmt.Sprint(read()); got != "map[b:new]" {
		t.Errorf("the mirror is %s", got)
	}
}

func TestMirrorLeavesAKeyOfAnotherTypeAlone(t *testing.T) {
	client := open(t, testenv.Redis(t))
	hash, _ := newHash(t, client)
	client.pool.Set(t.Context(), hash, "mine", 0)
	for _, incarnation := range []string{"first", "second"} {
		if _, err := NewSink(client, hash, totals).Write(t.Context(), batchOf(incarnation, change{})); err == nil {
			t.Error("the write succeeded")
		}
	}
	if got := client.pool.Get(t.Context(), hash).Val(); got != "mine" {
		t.Errorf("the key holds %q", got)
	}
}

func TestMirrorFollowsATopicThroughCrashesAndAnOutage(t *testing.T) {
	hash, read := newHash(t, open(t, testenv.Redis(t)))
	proxy := testenv.NewProxy(t, testenv.Redis(t))
	sink := NewSink(open(t, proxy.Addr()), hash, totals)
	c := topologytest.New(t, func(b *topology.Builder) { processors.WriteTo(b, topology.WithTombstones(totals), "mirror", sink) },
		topologytest.Options{Seed: 1, InputPartitions: map[string]int{"totals": 2}})
	for n := range 30 {
		if c.Send(totals, fmt.Sprint(n%3), fmt.Sprint(n)); n == 25 {
			proxy.Cut()
		}
		c.Advance(100 * time.Millisecond)
	}
	c.Send(topology.WithTombstones(totals), "1", nil)
	proxy.Restore()
	c.Drain()
	if got := fmt.Sprint(read()); got != "map[0:27 2:29]" || len(c.DeadLetters()) > 0 {
		t.Errorf("the mirror is %s, with the dead letters %v", got, c.DeadLetters())
	}
}

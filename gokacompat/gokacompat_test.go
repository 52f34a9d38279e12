package gokacompat_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/gokacompat"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// counter has the shape and the format of goka's codec for int64.
type counter struct{}

func (counter) Encode(value any) ([]byte, error) {
	return strconv.AppendInt(nil, value.(int64), 10), nil
}
func (counter) Decode(data []byte) (any, error) { return strconv.ParseInt(string(data), 10, 64) }

// raw keeps its input.
type raw struct{}

func (raw) Encode(value any) ([]byte, error) { return value.([]byte), nil }
func (raw) Decode(data []byte) (any, error)  { return data, nil }

func ExampleGroupTable() {
	visits := gokacompat.GroupTable("visits", gokacompat.Adapt[int64](counter{}))
	_, err := topology.Build("copy", func(b *topology.Builder) {
		processors.ReadTable(b, visits).To(topology.NewTopic("visits", codec.String, codec.Int64).Compacted())
	})
	fmt.Println(visits.Name(), err)
	// Output: visits-table <nil>
}

func TestAGroupTableIsReadAsATableAndAsAGlobalTable(t *testing.T) {
	visits := gokacompat.GroupTable("visits", gokacompat.Adapt[int64](counter{}))
	users := topology.NewTopic("users", codec.String, codec.String)
	out := gokacompat.Stream("out", gokacompat.Adapt[int64](counter{}))
	type joined = topology.Stream[string, processors.Joined[string, int64]]
	for name, join := range map[string]func(*topology.Builder) joined{
		"table": func(b *topology.Builder) joined {
			return processors.JoinTable(topology.Read(b, users), processors.ReadTable(b, visits), "join")
		},
		"global": func(b *topology.Builder) joined {
			return processors.JoinGlobal(topology.Read(b, users), topology.ReadGlobalTable(b, visits), func(user string) string { return user })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := topologytest.New(t, func(b *topology.Builder) {
				join(b).Map(func(_ string, j processors.Joined[string, int64]) int64 { return j.Right }).To(out)
			}, topologytest.Options{Partitions: 10, InputPartitions: map[string]int{"visits-table": 4, "users": 4}})
			c.SendBytes("visits-table", 0, []byte("a"), []byte("1"))
			c.SendBytes("visits-table", 0, []byte("a"), []byte("2"))
			c.SendBytes("visits-table", 3, []byte("user-42"), []byte("-7"))
			c.SendBytes("visits-table", 1, []byte("日本語"), []byte("3"))
			c.SendBytes("visits-table", 1, []byte("日本語"), nil)
			c.Run()
			for _, user := range []string{"a", "user-42", "日本語"} {
				c.Send(users, user, user) // placed by the Java client's hash
			}
			c.Run()
			got := map[string]string{}
			for _, r := range c.Read(out) {
				got[r.Key] = fmt.Sprint(r.Value, " in ", r.Partition)
			}
			if want := map[string]string{"a": "2 in 6", "user-42": "-7 in 9"}; !maps.Equal(got, want) || len(c.DeadLetters()) > 0 {
				t.Fatalf("got %v and dead letters %v; want %v", got, c.DeadLetters(), want)
			}
		})
	}
}

func TestADecodedValueSharesNothingWithItsData(t *testing.T) {
	data, value := []byte("kept"), []byte(nil)
	err := gokacompat.Adapt[[]byte](raw{}).Decode(data, &value)
	if clear(data); err != nil || string(value) != "kept" {
		t.Fatalf("got %q, %v", value, err)
	}
}

func TestAWrongTypeIsNamed(t *testing.T) {
	err := gokacompat.Adapt[*int64](counter{}).Decode([]byte("1"), new(*int64))
	if err == nil || !strings.Contains(err.Error(), "decoded a int64, not a *int64") {
		t.Fatalf("got %v", err)
	}
}

func BenchmarkAdapt(b *testing.B) {
	c, buffer, value := gokacompat.Adapt[int64](counter{}), make([]byte, 0, 64), int64(123456)
	b.ReportAllocs()
	for b.Loop() {
		data, _ := c.Append(buffer, &value)
		_ = c.Decode(data, &value)
	}
}

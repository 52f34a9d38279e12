package redis

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/testenv"
)

const benchRows = 1000

func rate(b *testing.B, name string, run func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run()
		}
		b.ReportMetric(float64(b.N*benchRows)/b.Elapsed().Seconds(), "rows/s")
	})
}

func BenchmarkCacheHits(b *testing.B) {
	client, scope := open(b, testenv.Redis(b)), rand.Text()
	keys, names := make([]int, benchRows), make([]string, benchRows)
	for i := range keys {
		keys[i], names[i] = i+1, fmt.Sprint("millrace-test:", scope, i)
		must(client.pool.Set(b.Context(), names[i], i, time.Minute).Result())
	}
	find := new(table).cached(client, time.Minute, scope)
	must(find(b.Context(), keys))
	rate(b, "millrace", func() { must(find(b.Context(), keys)) })
	rate(b, "driver", func() { must(client.pool.MGet(b.Context(), names...).Result()) })
}

func BenchmarkMirror(b *testing.B) {
	client := open(b, testenv.Redis(b))
	hash, _ := newHash(b, client)
	sink, records, pairs := NewSink(client, hash, totals), make([]change, benchRows), []string(nil)
	for i := range records {
		records[i].Key, records[i].Value, records[i].Origin.Offset = fmt.Sprint(i), new("514.96"), int64(i)
		pairs = append(pairs, records[i].Key, *records[i].Value)
	}
	rate(b, "millrace", func() {
		for i := range records {
			records[i].Origin.Offset += benchRows
		}
		must(sink.Write(b.Context(), batchOf("one", records...)))
	})
	rate(b, "driver", func() { must(client.pool.HSet(b.Context(), hash, pairs).Result()) })
}

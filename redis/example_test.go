package redis_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/redis"
	"github.com/millrace-go/millrace/topology"
)

// The answer is the same whether Redis can be reached or not. Here it cannot.
func ExampleCache() {
	client, err := redis.Open("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	prices := func(context.Context, []string) (map[string]int, error) { return map[string]int{"bolt": 3}, nil }
	cached, err := redis.Cache(client, prices, redis.CacheOptions{Scope: []string{"billing", "db1/shop", "prices"}, TTL: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cached(context.Background(), []string{"bolt", "nut"}))
	fmt.Println(client.Close())
	// Output:
	// map[bolt:3] <nil>
	// <nil>
}

// Once the topology runs, HGET stock bolt gives the last value of that key.
func ExampleNewSink() {
	client, err := redis.Open("redis://:secret@127.0.0.1:6379/2")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	stock := topology.NewTopic("stock", codec.String, codec.JSON[int]())
	_, err = topology.Build("stock-mirror", func(b *topology.Builder) {
		processors.WriteTo(b, topology.WithTombstones(stock), "redis", redis.NewSink(client, "", stock))
	})
	fmt.Println(client, err)
	// Output: Redis at 127.0.0.1:6379 <nil>
}

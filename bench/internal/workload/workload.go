// Package workload holds the benchmark's seeded inputs, and the checkers that every engine's
// outputs go through.
//
// A checker compares with a plain batch calculation, and shares no code with any engine. Engines
// may differ in which delayed records they call late, so it checks what must hold for all of them.
package workload

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"iter"
	"time"

	"github.com/goccy/go-json"
)

// Partitions is that of every input topic.
const Partitions = 4

// The services' default window, and how the inputs are delayed, in milliseconds.
const (
	window    = 5000
	lateShare = 0.02
	minLag    = 15_000
)

var start = time.Date(2020, time.June, 29, 19, 42, 0, 0, time.UTC).UnixMilli()

// All lists the workloads.
var All = []Workload{orderjoin, wordcount, ctireport, aisfilter}

// A Workload is a service and a way to make its input.
type Workload struct {
	Name string
	// Rows is the default size.
	Rows    int
	Inputs  []string
	Outputs []Topic
	// Flags are those that the service needs, given the DSN of the data set's database.
	Flags func(dsn string) []string
	// Generate makes about that many rows. Equal arguments give equal data.
	Generate func(seed uint64, rows int) Dataset
}

// InputTopics gives the inputs as topics.
func (w Workload) InputTopics() (topics []Topic) {
	for _, name := range w.Inputs {
		topics = append(topics, Topic{Name: name})
	}
	return topics
}

// A Topic is named without its namespace.
type Topic struct {
	Name      string
	Compacted bool
}

// A Record is an input or an output. Its topic has no namespace.
type Record struct {
	Topic      string
	Partition  int32
	Key, Value []byte
}

// A Dataset is one input, and what must come of it.
type Dataset interface {
	Records() iter.Seq[Record]
	// Check returns the first fault in the committed outputs, which are in order within a partition.
	Check(outputs iter.Seq[Record]) error
}

// Tables is a [Dataset] that has tables in MySQL too.
type Tables interface {
	Load(ctx context.Context, db *sql.DB) error
}

// CheckCopy wants each partition of outputs to be that of inputs, in order.
func CheckCopy(inputs, outputs iter.Seq[Record]) error {
	seed := maphash.MakeSeed()
	digest := func(records iter.Seq[Record]) map[place]uint64 {
		sums := map[place]uint64{}
		for r := range records {
			at := place{r.Topic, r.Partition}
			sums[at] = maphash.Comparable(seed, [3]uint64{sums[at], maphash.Bytes(seed, r.Key), maphash.Bytes(seed, r.Value)})
		}
		return sums
	}
	return sameTotals("digest", digest(outputs), digest(inputs))
}

type place struct {
	topic     string
	partition int32
}

// checkEach gives each record to the check of its topic.
func checkEach(outputs iter.Seq[Record], checks map[string]func(Record) error) error {
	for r := range outputs {
		check := checks[r.Topic]
		if check == nil {
			return fmt.Errorf("%s should be empty, and has %s", r.Topic, r.Value)
		}
		if err := check(r); err != nil {
			return fmt.Errorf("%s has %s=%s: %w", r.Topic, r.Key, r.Value, err)
		}
	}
	return nil
}

func decoded[T any](check func(key string, value T) error) func(Record) error {
	return func(r Record) error {
		var value T
		if err := json.Unmarshal(r.Value, &value); err != nil {
			return err
		}
		return check(string(r.Key), value)
	}
}

// sameTotals takes an absent key for a zero.
func sameTotals[K, V comparable](what string, got, want map[K]V) error {
	for _, keys := range []map[K]V{want, got} {
		for key := range keys {
			if got[key] != want[key] {
				return fmt.Errorf("the %s of %v is %v; want %v", what, key, got[key], want[key])
			}
		}
	}
	return nil
}

func wantKey(got, want string) error {
	if got != want {
		return fmt.Errorf("want the key %s", want)
	}
	return nil
}

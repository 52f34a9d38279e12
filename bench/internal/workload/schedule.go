package workload

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	countedWords = 1000
	// Records are due in small bursts, so that the broker is not kept busy with one request for each.
	burstInterval = 5 * time.Millisecond
)

// A Schedule is the input of the latency benchmark, and its checker. A word's nth record has been
// answered when a count of n or more is read, however many steps the engine leaves out. Latency
// runs from when a record was due, so a stalled sender hides nothing.
type Schedule struct {
	rate       int
	warmUp     time.Duration
	words      []int
	unanswered [countedWords][]time.Duration
	counts     [countedWords]int
	answered   int
	latencies  []time.Duration
}

// NewSchedule sends rate records a second, and measures those that are due after the warm-up.
func NewSchedule(seed uint64, rate int, warmUp, measured time.Duration) *Schedule {
	s := &Schedule{rate: rate, warmUp: warmUp, words: make([]int, int((warmUp+measured).Seconds()*float64(rate)))}
	keys := rand.NewZipf(rand.New(rand.NewPCG(seed, 4)), 1.1, 1, countedWords-1)
	for i := range s.words {
		word := int(keys.Uint64())
		s.words[i], s.unanswered[word] = word, append(s.unanswered[word], s.due(i))
	}
	return s
}

func (s *Schedule) due(i int) time.Duration {
	return (time.Duration(i) * time.Second / time.Duration(s.rate)).Truncate(burstInterval)
}

// Records yields each record with its time. They have no key, but a word keeps to one partition, so
// its records are counted in order. It may run beside [Schedule.Observe].
func (s *Schedule) Records() iter.Seq2[time.Duration, Record] {
	return func(yield func(time.Duration, Record) bool) {
		for i, word := range s.words {
			if !yield(s.due(i), Record{Partition: roundRobin(word), Value: []byte(strconv.Itoa(word))}) {
				return
			}
		}
	}
}

// Observe takes a word's count, as it was read at now.
func (s *Schedule) Observe(key, value []byte, now time.Duration) error {
	word, keyErr := strconv.Atoi(string(key))
	count, valueErr := strconv.Atoi(string(value))
	if keyErr != nil || valueErr != nil || word < 0 || word >= countedWords {
		return fmt.Errorf("%s=%s is no count of a word that was sent", key, value)
	}
	added, waiting := count-s.counts[word], s.unanswered[word]
	if added < 1 || added > len(waiting) || waiting[added-1] > now {
		return fmt.Errorf("the count of %s went from %d to %d, which the records sent so far do not explain", key, s.counts[word], count)
	}
	for _, due := range waiting[:added] {
		if due >= s.warmUp {
			s.latencies = append(s.latencies, now-due)
		}
	}
	s.counts[word], s.unanswered[word] = count, waiting[added:]
	s.answered += added
	return nil
}

// Done reports whether every record has been answered.
func (s *Schedule) Done() bool { return s.answered == len(s.words) }

// Quantile is that of the measured latencies, or zero if there are none.
func (s *Schedule) Quantile(q float64) time.Duration {
	if len(s.latencies) == 0 {
		return 0
	}
	slices.Sort(s.latencies)
	return s.latencies[int(q*float64(len(s.latencies)-1))]
}

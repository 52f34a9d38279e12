package driver

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An EndTxn without a reply may yet arrive, and would commit half of the next transaction.
func TestUnansweredCommitIsFencedBeforeAnythingMoreIsWritten(t *testing.T) {
	onBoth(t, func(r *rig) {
		input := r.newTally(2, 5)
		var lost, unfenced atomic.Bool
		r.start(summing, func(c *Config) {
			c.KafkaOptions = watchRequests(func(key kmsg.Key) bool {
				switch {
				case key == kmsg.EndTxn && !lost.Swap(true):
					unfenced.Store(true)
					return false
				case key == kmsg.InitProducerID:
					unfenced.Store(false)
				case key == kmsg.Produce && unfenced.Swap(false):
					r.Error("a transaction was written under the epoch of an unanswered commit")
				}
				return true
			})
		})
		for range 2 {
			input.add(20)
			input.awaitSums()
		}
		input.expectExactlyOnce()
	})
}

package processors

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-go/millrace/changelog"
)

// windowShards keeps a window's rows so that it can be closed a few keys at a time, in little
// memory, however large it is.
//
// Rows go to part 0 of the window's bucket until it is full. Then they are spread by key over
// four parts, then sixteen, and so on: level l has the parts from 4^l. A pass takes one part of
// the last level, and the same keys' rows out of one part of each earlier level.
type windowShards struct {
	*changelog.Buffer
	growth    map[int64]*shardGrowth
	recent    *shardGrowth
	recentEnd int64
}

type shardGrowth struct{ level, bytes int }

const (
	shardBytes    = 1 << 20
	maxShardLevel = 8
	// latePart holds late rows, which a closed window can still gain.
	latePart = 1
)

func shardsAt(level int) int { return 1 << (2 * level) }

func (w *windowShards) level(end int64) int { return max(bits.Len32(w.LastPart(end))-1, 0) / 2 }

// shardOf takes a tag and a record. It uses bits of the hash that chose no partition.
func shardOf(row []byte, level int) int {
	keyLength, n := binary.Uvarint(row[1:])
	return int(xxhash.Sum64(row[1+n:][:keyLength])>>40) & (shardsAt(level) - 1)
}

func partOf(level, shard int) uint32 {
	if level == 0 {
		return 0
	}
	return uint32(shardsAt(level) + shard&(shardsAt(level)-1))
}

func (w *windowShards) add(end int64, row []byte) {
	if w.recent == nil || w.recentEnd != end {
		if w.growth[end] == nil {
			w.growth[end] = &shardGrowth{level: w.level(end)}
		}
		w.recent, w.recentEnd = w.growth[end], end
	}
	g := w.recent
	if g.bytes += len(row); g.bytes > shardBytes*shardsAt(g.level) && g.level < maxShardLevel {
		g.level, g.bytes = g.level+1, 0
	}
	if g.level == 0 {
		w.Append(end, row)
	} else {
		w.AppendToPart(end, partOf(g.level, shardOf(row, g.level)), row)
	}
}

// pass yields, in the order they came, the rows of one of a window's shardsAt(top) passes.
func (w *windowShards) pass(end int64, top, pass int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for level := 0; level <= top; level++ {
			reader := w.Read(end, partOf(level, pass))
			for row, ok := reader.Next(); ok; row, ok = reader.Next() {
				if (level == top || shardOf(row, top) == pass) && !yield(row) {
					return
				}
			}
		}
	}
}

func (w *windowShards) drop(end int64) {
	w.Drop(end)
	delete(w.growth, end)
	w.recent = nil
}

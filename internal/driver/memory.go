package driver

import "github.com/KimMachineGun/automemlimit/memlimit"

const minMemory = 32_000_000

// DefaultMemory leaves room, within a container's limit, for the collector and the program.
func DefaultMemory() int64 {
	if limit, err := memlimit.FromCgroup(); err == nil {
		return max(int64(limit)/10*6, minMemory)
	}
	return 1 << 30
}

// Memory is shared out so that what is live stays near two thirds of it. The rest is garbage
// that waits for the collector.

// tableBytes is for state. It is saved at three quarters, and evicted at seven eighths.
func (c *Config) tableBytes() int { return int(c.Memory / 100 * 35) }

// commitBytes is for the output of one commit; that of the one before may still be in flight.
func (c *Config) commitBytes() int { return int(min(c.Memory/16, 32<<20)) }

// queueBytes is for input that is fetched, and mostly still compressed.
func (c *Config) queueBytes() int { return int(min(c.Memory/16, 32<<20)) }

// fetchBytes is for one response, which may take ten times as much once it is decompressed.
func (c *Config) fetchBytes() int32 { return int32(min(c.Memory/256, 4<<20)) }

// cacheBytes is for Pebble's blocks.
func (c *Config) cacheBytes() int64 { return c.Memory / 8 }

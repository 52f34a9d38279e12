package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// tuneCollector keeps garbage within the memory that the engine's own limits leave for it.
// GOMEMLIMIT and GOGC, if the user has set them, win.
func tuneCollector(memory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory)
	}
	if os.Getenv("GOGC") == "" {
		startPacing()
	}
}

var startPacing = sync.OnceFunc(pace)

// pace sets how much garbage may gather, and runs again after each collection. Go's default is as
// much as is live. But a collection costs only what it must scan, and state holds no pointers, so
// that default doubles a large state for nothing, and collects a small one far too often.
func pace() {
	const leastGarbage, leastLive = 40 << 20, 4 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), leastLive), samples[1].Value.Uint64()
	debug.SetGCPercent(int(100 * max(leastGarbage, live/4, min(live, 2*scanned)) / live))
	runtime.AddCleanup(new(*byte), func(struct{}) { pace() }, struct{}{})
}

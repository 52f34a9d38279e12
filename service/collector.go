package service

import (
	"os"
	"runtime/debug"
)

// tuneCollector keeps garbage within the memory that the engine's own limits leave for it.
// GOMEMLIMIT, if the user has set it, wins.
func tuneCollector(memory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory)
	}
}

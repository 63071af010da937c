package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	gcPercent = 50
	// ballast counts as live, and is never touched, so it is never resident.
	ballast = 64 << 20
)

// tuneCollector lets garbage grow to 32 MiB plus half of what is live, until restore is called. By
// Go's default, as much again as is live, a busy edge would collect dozens of times a second and a
// server would double its caches. GOGC or GOMEMLIMIT turns it off.
func tuneCollector() (restore func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	block, before := make([]byte, ballast), debug.SetGCPercent(gcPercent)
	return func() {
		debug.SetGCPercent(before)
		runtime.KeepAlive(block)
	}
}

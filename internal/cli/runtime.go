package cli

import (
	"os"
	"runtime"
)

// headroom is garbage that may gather between collections, on top of as much again as is live.
const headroom = 24 << 20

// spaceCollections makes Go collect garbage less often until release is called. A busy Kanca keeps
// little and discards much, so Go would otherwise collect dozens of times a second. The block that
// does it is never touched, and so is never resident. GOGC or GOMEMLIMIT turns it off.
func spaceCollections() (release func()) {
	var block []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		block = make([]byte, headroom)
	}
	return func() { runtime.KeepAlive(block) }
}

package delivery

import (
	"math/rand/v2"
	"time"
)

// Settings are the parts of a subscription's definition that the rules use.
type Settings struct {
	MaxAttempts, MaxBrokenStreams int32
	MinBackoff, MaxBackoff        time.Duration
	Lease                         time.Duration
	HoldOnDeadLetter              bool
	Paused                        bool
}

// backoff is the wait after the nth failure: doubling, capped, less up to a fifth at random.
func (s Settings) backoff(n int32, random *rand.Rand) time.Duration {
	wait := s.MinBackoff
	for ; n > 1 && wait < s.MaxBackoff; n-- {
		wait *= 2
	}
	wait = min(wait, s.MaxBackoff)
	return wait - time.Duration(random.Int64N(int64(wait/5)+1))
}

// suspect reports whether an event may be what breaks its streams. A stream gets one such event at
// a time, so that those which merely travelled with a poisonous one do not share its fate.
func (s Settings) suspect(brokenStreams int32) bool {
	return brokenStreams > 0 && brokenStreams >= min(2, s.MaxBrokenStreams-1)
}

package drain

import (
	"sync/atomic"
	"time"
)

const cacheLine = 128

// traffic is all that ordinary work touches, so that it takes no lock. An
// arrival only records its time. The timer sees that when it fires, and is set again.
type traffic struct {
	draining     atomic.Bool
	wakeWhenIdle atomic.Bool // the quiet period is over, so no timer will notice the last work end

	// What every request writes stays off the cache lines that it only reads.
	_           [cacheLine]byte
	inFlight    atomic.Int64
	lastArrival atomic.Int64 // kept only in a drain
	_           [cacheLine]byte
}

func (t *traffic) noteArrival(now time.Duration) {
	for {
		last := t.lastArrival.Load()
		if last >= int64(now) || t.lastArrival.CompareAndSwap(last, int64(now)) {
			return
		}
	}
}

// Package backoff computes retry delays.
package backoff

import (
	"math"
	"math/rand/v2"
	"time"
)

// JitterFraction is the most that jitter takes off a delay. It only shortens,
// so that a configured maximum is one.
const JitterFraction = 0.1

// Policy doubles a delay from Initial up to Max.
type Policy struct {
	Initial, Max time.Duration
	NoJitter     bool
}

// Delay is the wait after that many failures in a row, counted from 1.
func (p Policy) Delay(failures int) time.Duration {
	delay := p.Max
	if shift := max(failures-1, 0); p.Initial <= time.Duration(math.MaxInt64)>>shift {
		delay = min(p.Initial<<shift, p.Max)
	}
	if p.NoJitter {
		return delay
	}
	return Jitter(delay)
}

// Jitter shortens d by a random part of JitterFraction.
func Jitter(d time.Duration) time.Duration {
	return d - time.Duration(rand.Float64()*JitterFraction*float64(d))
}

// Package fault has what the fakes share: seeded randomness, and calls that hang.
package fault

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"
)

// Rand returns the random numbers for the nth call that has these names, such as
// a method and a key. Each call has numbers of its own, so that a seed gives the
// same faults in whatever order the goroutines run.
func Rand(seed uint64, n int, names ...string) *rand.Rand {
	// Users' tests depend on what a seed gives, so this text must not change.
	text := fmt.Appendf(nil, "%d", seed)
	for _, name := range names {
		text = fmt.Appendf(text, " %q", name)
	}
	key := sha256.Sum256(fmt.Appendf(text, " %d", n))
	return rand.New(rand.NewChaCha8(key))
}

// Hang blocks calls until it is released. A nil Hang blocks nothing.
type Hang struct {
	released chan struct{}
	once     sync.Once
}

// NewHang returns a Hang that blocks.
func NewHang() *Hang { return &Hang{released: make(chan struct{})} }

// Release lets all calls go on, now and later. It may be called more than once.
func (h *Hang) Release() {
	if h != nil {
		h.once.Do(func() { close(h.released) })
	}
}

// Wait blocks until the Hang is released or ctx ends, and returns ctx's error, if any.
func (h *Hang) Wait(ctx context.Context) error {
	if h != nil {
		select {
		case <-h.released:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

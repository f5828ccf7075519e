package attachtest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/podrig/podrig/internal/conf"
)

// ErrInjected matches every failure that comes from [Faults].
var ErrInjected = errors.New("attachtest: injected fault")

// Faults gives the chance of each fault in a call. They add up to at most 1.
// A List that meets any but Hang returns half of its answer, and an error.
type Faults struct {
	// Refuse fails the call with no effect, and marks the error as final.
	Refuse float64
	// LoseRequest fails the call with no effect, which the error does not tell.
	LoseRequest float64
	// LoseReply fails the call with the same error, though it took effect.
	LoseReply float64
	// Hang blocks the call until its context ends. It leaves the volume attached,
	// the worst case: an attach takes effect, and a detach does not.
	Hang float64
}

type fault int

const (
	refuse fault = iota
	loseRequest
	loseReply
	hang
	none
)

// chances is indexed by fault.
func (f Faults) chances() [none]float64 {
	return [...]float64{refuse: f.Refuse, loseRequest: f.LoseRequest, loseReply: f.LoseReply, hang: f.Hang}
}

func (f Faults) check(check *conf.Checker) {
	const rounding = 1e-9
	sum, valid := 0.0, true
	for _, chance := range f.chances() {
		sum += chance
		valid = valid && chance >= 0 // false for NaN
	}
	if !valid || sum > 1+rounding {
		check.Fail("Faults", fmt.Sprintf("is %+v; chances must not be negative, nor add up to more than 1", f))
	}
}

// draw picks the fault for the nth call of its kind.
func (f Faults) draw(seed uint64, c call, n int) fault {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q %d", seed, c.method, c.volume, c.node, n))
	roll := rand.New(rand.NewChaCha8(key)).Float64()
	for kind, chance := range f.chances() {
		if roll -= chance; roll < 0 {
			return fault(kind)
		}
	}
	return none
}

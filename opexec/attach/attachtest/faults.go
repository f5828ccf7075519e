package attachtest

import (
	"errors"
	"fmt"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/fault"
)

// ErrInjected is in every failure that comes from [Faults].
var ErrInjected = errors.New("attachtest: injected fault")

// Faults says what goes wrong. Each rate is a probability for one call, and they
// add up to at most 1.
// A listing that meets any but a hang returns half of its answer, and an error.
type Faults struct {
	// RefusalRate is how often a call fails with no effect, and a final error.
	RefusalRate float64
	// LostRequestRate is how often it fails with no effect, which the error does not tell.
	LostRequestRate float64
	// LostReplyRate is how often it fails with the same error, though it took effect.
	LostReplyRate float64
	// HangRate is how often it blocks until its context ends or SetFaults is called,
	// and then fails. It leaves the volume attached, the worst case: an attach
	// takes effect, and a detach does not.
	HangRate float64
}

type faultKind int

const (
	refuse faultKind = iota
	loseRequest
	loseReply
	hang
	none
)

// chances is indexed by faultKind.
func (f Faults) chances() [none]float64 {
	return [...]float64{refuse: f.RefusalRate, loseRequest: f.LostRequestRate, loseReply: f.LostReplyRate, hang: f.HangRate}
}

func (f Faults) check(check *conf.Checker) {
	const rounding = 1e-9
	sum, valid := 0.0, true
	for _, chance := range f.chances() {
		sum += chance
		valid = valid && chance >= 0 // false for NaN
	}
	if !valid || sum > 1+rounding {
		check.Fail("Faults", fmt.Sprintf("is %+v; rates must not be negative, nor add up to more than 1", f))
	}
}

// draw picks the fault for the nth call of its kind.
func (f Faults) draw(seed uint64, c call, n int) faultKind {
	roll := fault.Rand(seed, n, c.method, c.volume, c.node).Float64()
	for kind, chance := range f.chances() {
		roll -= chance
		if roll < 0 {
			return faultKind(kind)
		}
	}
	return none
}

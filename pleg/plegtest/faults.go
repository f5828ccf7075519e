package plegtest

import (
	"errors"
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
)

// ErrInjected is in every error that this package makes up.
var ErrInjected = errors.New("plegtest: injected fault")

// Op names a kind of call. [FaultyRuntime.Do] takes names of your own too.
type Op string

// The operations of a runtime. OpList and OpWatch have an empty pod ID.
const (
	OpList    Op = "list"
	OpInspect Op = "inspect"
	OpWatch   Op = "watch" // subscribing
	OpHint    Op = "hint"  // one hint on a stream
)

// FaultConfig configures a [FaultyRuntime]. Its zero value injects nothing.
type FaultConfig struct {
	// Faults apply until [FaultyRuntime.SetFaults].
	Faults Faults
	// Seed chooses the faults.
	Seed uint64
	// Clock times the delays. Nil is the real one.
	Clock clock.Clock
	// Match limits faults to the calls for which it is true. Nil matches all.
	Match func(op Op, pod pleg.PodID) bool
}

// Faults says what goes wrong. A rate is a probability, from 0 to 1.
type Faults struct {
	// MaxLatency bounds the random delay of each call. Part of it comes after
	// the runtime has answered, so that an answer can be stale on arrival.
	MaxLatency time.Duration
	// ErrorRate is how often a call fails with ErrInjected.
	ErrorRate float64
	// HangRate is how often a call blocks until its context ends or SetFaults is
	// called.
	HangRate float64

	// LostHintRate is how often a hint is dropped.
	LostHintRate float64
	// LateHintRate is how often a hint is delayed by up to a second, so that others overtake it.
	LateHintRate float64
}

func (f *Faults) complete() error {
	check := conf.For("plegtest: Faults")
	check.Duration("MaxLatency", &f.MaxLatency, 0)
	rate := func(field string, p float64) {
		if valid := p >= 0 && p <= 1; !valid {
			check.Fail(field, fmt.Sprintf("is %v, and must be from 0 to 1", p))
		}
	}
	rate("ErrorRate", f.ErrorRate)
	rate("HangRate", f.HangRate)
	rate("LostHintRate", f.LostHintRate)
	rate("LateHintRate", f.LateHintRate)
	return check.Err()
}

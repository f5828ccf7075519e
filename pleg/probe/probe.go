package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
)

// Check asks a container how it is, and returns nil if it is well.
type Check func(ctx context.Context) error

// ErrNotRun is in the error of a [Check] that could not be run, as when the
// runtime is down. It counts neither for nor against the container.
var ErrNotRun = errors.New("probe: the check could not be run")

// PanicError is a panic in a [Check]. Its field Value is what
// was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// Kind is the question that a probe answers.
type Kind string

// The kinds.
const (
	Startup   Kind = "startup"
	Liveness  Kind = "liveness"
	Readiness Kind = "readiness"
)

// Probe is a check, and when to run and believe it. The defaults are the kubelet's.
type Probe struct {
	// Check asks the container. Its context ends after Timeout, which is a failure.
	// With neither Check nor Exec, the container has no such probe.
	Check Check
	// Exec takes the place of Check where the runtime runs a command in the container.
	// It is given Timeout for the runtime to enforce, and answers as a Check does.
	// Its context lasts two minutes longer. If that runs out, the runtime is slow,
	// so the check counts as [ErrNotRun].
	Exec func(ctx context.Context, timeout time.Duration) error
	// InitialDelay is the time from the instance's start to the first check.
	InitialDelay time.Duration
	// Period is the time from the start of one check to that of the next. Default: 10s.
	Period time.Duration
	// Timeout bounds one check. Default: 1s.
	Timeout time.Duration
	// SuccessThreshold is how many checks in a row have to pass. Only readiness
	// may have more than the default, 1.
	SuccessThreshold int
	// FailureThreshold is how many checks in a row have to fail. Default: 3.
	FailureThreshold int
}

// Container is how to probe one instance of a container.
type Container struct {
	Startup, Liveness, Readiness Probe
	// Previous is this instance's last result from before a restart of the agent,
	// if the caller kept it. It holds until a probe says otherwise.
	Previous Result
}

// Result is what the probes say of one instance. It is plain data, to be stored or sent.
type Result struct {
	Started bool `json:"started"`
	Ready   bool `json:"ready"`
	// Failed is Startup or Liveness once that probe has failed, and the instance
	// should be stopped. It stays after the exit, since the kubelet restarts such
	// a container under OnFailure even if it exits with 0.
	Failed Kind `json:"failed,omitempty"`
	// Message is the error of the check that made the instance fail or not ready,
	// cut to 1 KiB.
	Message string `json:"message,omitempty"`
}

// complete fills in the defaults, and names the fields that are wrong.
func (c *Container) complete() error {
	return errors.Join(
		c.Startup.complete("Startup", Startup),
		c.Liveness.complete("Liveness", Liveness),
		c.Readiness.complete("Readiness", Readiness),
	)
}

func (p *Probe) complete(field string, kind Kind) error {
	check := conf.For("Container." + field)
	check.Duration("InitialDelay", &p.InitialDelay, 0)
	check.Duration("Period", &p.Period, 10*time.Second)
	check.Duration("Timeout", &p.Timeout, time.Second)
	check.Int("SuccessThreshold", &p.SuccessThreshold, 1)
	check.Int("FailureThreshold", &p.FailureThreshold, 3)
	if p.Check != nil && p.Exec != nil {
		check.Fail("Exec", "is set, and so is Check; set only one")
	}
	if kind != Readiness && p.SuccessThreshold > 1 {
		check.Fail("SuccessThreshold", fmt.Sprintf("is %d; it must be 1", p.SuccessThreshold))
	}
	return check.Err()
}

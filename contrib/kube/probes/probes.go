package probes

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/pleg/probe"
)

// Target says how to reach one instance of a container.
type Target struct {
	// Host is the pod's address. Default: 127.0.0.1.
	Host string
	// Exec runs a command on this machine, and answers as a [probe.Check] does.
	Exec func(ctx context.Context, command []string) error
}

// For returns the probes of an instance of c. The check of a probe that [Validate]
// refuses returns [probe.ErrNotRun] and the cause.
func For(c v1.Container, target Target) probe.Container {
	target.Host = cmp.Or(target.Host, "127.0.0.1")
	return probe.Container{
		Startup:   convert(c, probe.Startup, target),
		Liveness:  convert(c, probe.Liveness, target),
		Readiness: convert(c, probe.Readiness, target),
	}
}

// GracePeriod is how long an instance of c gets to stop once that probe has failed:
// the probe's own grace period if it has one, and otherwise the pod's.
func GracePeriod(c v1.Container, failed probe.Kind, podGrace time.Duration) time.Duration {
	p := probeOf(c, failed)
	if p == nil || p.TerminationGracePeriodSeconds == nil {
		return podGrace
	}
	return seconds(int32(min(*p.TerminationGracePeriodSeconds, maxGraceSeconds)))
}

func probeOf(c v1.Container, kind probe.Kind) *v1.Probe {
	switch kind {
	case probe.Startup:
		return c.StartupProbe
	case probe.Liveness:
		return c.LivenessProbe
	case probe.Readiness:
		return c.ReadinessProbe
	}
	return nil
}

func convert(c v1.Container, kind probe.Kind, target Target) probe.Probe {
	if errs := validate(nil, c, kind); len(errs) > 0 {
		return probe.Probe{Check: cannotRun(errs.ToAggregate().Error())}
	}
	p := planProbe(c, kind, target.Host)
	if p == nil {
		return probe.Probe{}
	}
	out := probe.Probe{
		InitialDelay: p.InitialDelay, Period: p.Period, Timeout: p.Timeout,
		SuccessThreshold: p.SuccessThreshold, FailureThreshold: p.FailureThreshold,
	}
	switch {
	case p.HTTP != "":
		out.Check = probe.HTTP(p.HTTP, p.Header)
	case p.TCP != "":
		out.Check = probe.TCP(p.TCP)
	case p.GRPC != "":
		out.Check = GRPC(p.GRPC, p.Service)
	case target.Exec != nil:
		out.Check = func(ctx context.Context) error { return target.Exec(ctx, p.Exec) }
	default:
		out.Check = cannotRun("Target.Exec is nil")
	}
	return out
}

// portNumber looks a named port up among those that c declares.
func portNumber(c v1.Container, port intstr.IntOrString) (number int, found bool) {
	if port.Type == intstr.Int {
		return int(port.IntVal), true
	}
	for _, declared := range c.Ports {
		if declared.Name == port.StrVal {
			return int(declared.ContainerPort), true
		}
	}
	return 0, false
}

func cannotRun(cause string) probe.Check {
	err := fmt.Errorf("%w: %s", probe.ErrNotRun, cause)
	return func(context.Context) error { return err }
}

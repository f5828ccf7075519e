package probes

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/pleg/probe"
)

// Target says how to reach one instance of a container.
type Target struct {
	// Host is the pod's address. Default: 127.0.0.1.
	Host string
	// Exec runs a command in the instance, and answers as a [probe.Check] does.
	// Without it, an exec probe cannot be run.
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
	p := probeOf(c, kind)
	if p == nil {
		return probe.Probe{}
	}
	if errs := validate(nil, c, kind); len(errs) > 0 {
		return probe.Probe{Check: cannotRun(errs.ToAggregate().Error())}
	}
	return probe.Probe{
		Check:            check(c, p.ProbeHandler, target),
		InitialDelay:     seconds(p.InitialDelaySeconds),
		Period:           seconds(p.PeriodSeconds),
		Timeout:          seconds(p.TimeoutSeconds),
		SuccessThreshold: int(p.SuccessThreshold),
		FailureThreshold: int(p.FailureThreshold),
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// check needs a handler that is valid.
func check(c v1.Container, h v1.ProbeHandler, target Target) probe.Check {
	address := func(host string, port intstr.IntOrString) string {
		number, _ := portNumber(c, port)
		return net.JoinHostPort(cmp.Or(host, target.Host), strconv.Itoa(number))
	}
	switch {
	case h.HTTPGet != nil:
		return httpGet(h.HTTPGet, address(h.HTTPGet.Host, h.HTTPGet.Port))
	case h.TCPSocket != nil:
		return probe.TCP(address(h.TCPSocket.Host, h.TCPSocket.Port))
	case h.GRPC != nil:
		service := cmp.Or(h.GRPC.Service, new(""))
		return GRPC(address("", intstr.FromInt32(h.GRPC.Port)), *service)
	case target.Exec == nil:
		return cannotRun("Target.Exec is nil")
	}
	return func(ctx context.Context) error { return target.Exec(ctx, h.Exec.Command) }
}

func httpGet(action *v1.HTTPGetAction, address string) probe.Check {
	// The path may have a query. One that does not parse is sent as text.
	u, err := url.Parse(action.Path)
	if err != nil || u.Opaque != "" {
		u = &url.URL{Path: action.Path}
	}
	u.Scheme = strings.ToLower(string(cmp.Or(action.Scheme, v1.URISchemeHTTP)))
	u.Host = address

	header := http.Header{}
	for _, h := range action.HTTPHeaders {
		header.Add(h.Name, h.Value)
	}
	return probe.HTTP(u.String(), header)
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

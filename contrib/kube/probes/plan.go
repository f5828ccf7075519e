package probes

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
)

// Fill sets the probes and hooks of out to those of c, which has to have passed [Validate].
func Fill[C any](out *podplan.Container[C], c v1.Container) {
	out.Startup = planProbe(c, probe.Startup, "")
	out.Liveness = planProbe(c, probe.Liveness, "")
	out.Readiness = planProbe(c, probe.Readiness, "")
	if c.Lifecycle != nil {
		out.PostStart, out.PreStop = planHook(c, c.Lifecycle.PostStart), planHook(c, c.Lifecycle.PreStop)
	}
}

func planProbe(c v1.Container, kind probe.Kind, podHost string) *podplan.Probe {
	p := probeOf(c, kind)
	if p == nil {
		return nil
	}
	return &podplan.Probe{
		Handler:          planHandler(c, p.ProbeHandler, podHost),
		InitialDelay:     seconds(p.InitialDelaySeconds),
		Period:           seconds(p.PeriodSeconds),
		Timeout:          seconds(p.TimeoutSeconds),
		SuccessThreshold: int(p.SuccessThreshold),
		FailureThreshold: int(p.FailureThreshold),
		Grace:            GracePeriod(c, kind, 0),
	}
}

func planHook(c v1.Container, h *v1.LifecycleHandler) *podplan.Handler {
	switch {
	case h == nil, h.Sleep != nil && h.Sleep.Seconds == 0:
		return nil
	case h.Sleep != nil:
		return &podplan.Handler{Sleep: seconds(int32(min(h.Sleep.Seconds, maxGraceSeconds)))}
	}
	return new(planHandler(c, v1.ProbeHandler{Exec: h.Exec, HTTPGet: h.HTTPGet}, ""))
}

func planHandler(c v1.Container, h v1.ProbeHandler, podHost string) podplan.Handler {
	address := func(host string, port intstr.IntOrString) string {
		number, _ := portNumber(c, port)
		return net.JoinHostPort(cmp.Or(host, podHost), strconv.Itoa(number))
	}
	switch {
	case h.HTTPGet != nil:
		return httpGet(h.HTTPGet, address(h.HTTPGet.Host, h.HTTPGet.Port))
	case h.TCPSocket != nil:
		return podplan.Handler{TCP: address(h.TCPSocket.Host, h.TCPSocket.Port)}
	case h.GRPC != nil:
		return podplan.Handler{GRPC: address("", intstr.FromInt32(h.GRPC.Port)), Service: *cmp.Or(h.GRPC.Service, new(""))}
	}
	return podplan.Handler{Exec: h.Exec.Command}
}

func httpGet(action *v1.HTTPGetAction, address string) podplan.Handler {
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
	return podplan.Handler{HTTP: u.String(), Header: header}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

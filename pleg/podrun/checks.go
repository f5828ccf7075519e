package podrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// syncProbes has the pod's containers probed, and takes in the verdicts.
func (w *worker[C]) syncProbes(s *spec[C], status pleg.PodStatus) {
	ending := w.Observed.Ending.Kind != ""
	if ending {
		w.prober.Terminate(s.ID) // a container is not failed for shutting down
	} else if w.probesEnded {
		w.prober.Remove(s.ID) // the pod has resumed
	}
	w.probesEnded = ending
	status.ID = s.ID
	status.Containers = slices.DeleteFunc(slices.Clone(status.Containers), func(shown pleg.ContainerStatus) bool {
		c, i := s.container(shown.Name), w.Observed.Containers[shown.Name].Current
		probed := c.Startup != nil || c.Liveness != nil || c.Readiness != nil
		return !probed || shown.ID != i.ID || c.PostStart != nil && !i.PostStarted
	})
	err := w.prober.Sync(status, func(shown pleg.ContainerStatus) probe.Container {
		c := s.container(shown.Name)
		return probe.Container{
			Startup:   w.probeOf(c.Startup, "Startup", shown),
			Liveness:  w.probeOf(c.Liveness, "Liveness", shown),
			Readiness: w.probeOf(c.Readiness, "Readiness", shown),
			Previous:  w.Observed.Containers[shown.Name].Current.Probes,
		}
	})
	if err != nil {
		w.cfg.Logger.Error("cannot probe a pod", "pod", s.title(), "err", err)
	}
	for _, shown := range status.Containers {
		if shown.State == pleg.StateRunning {
			w.Observed.Probed(shown.Name, w.prober.Result(s.ID, shown.ID))
		}
	}
}

func (w *worker[C]) probeOf(p *Probe, kind string, c pleg.ContainerStatus) probe.Probe {
	if p == nil {
		return probe.Probe{}
	}
	ips := w.Observed.IPs
	check := func(ctx context.Context, timeout time.Duration) error {
		err := w.check(ctx, p.Handler, c.ID, ips, timeout)
		if err != nil && !errors.Is(err, probe.ErrNotRun) && !errors.Is(ctx.Err(), context.Canceled) {
			w.event(Event{Container: c.Name, Reason: "Unhealthy", Message: fmt.Sprintf("%s probe failed: %v", kind, err), Warning: true})
		}
		return err
	}
	out := probe.Probe{
		InitialDelay: p.InitialDelay, Period: p.Period, Timeout: p.Timeout,
		SuccessThreshold: p.SuccessThreshold, FailureThreshold: p.FailureThreshold,
	}
	if len(p.Exec) > 0 {
		out.Exec = check
	} else {
		out.Check = func(ctx context.Context) error { return check(ctx, 0) }
	}
	return out
}

func (r *Runner[C]) runHook(ctx context.Context, h Handler, id string, ips []string) error {
	if len(h.Exec) == 0 && h.HTTP == "" && h.TCP == "" && h.GRPC == "" {
		return alarm.Sleep(ctx, r.cfg.Clock, r.cfg.Clock.Now().Add(h.Sleep))
	}
	return r.check(ctx, h, id, ips, 0)
}

// check runs a handler against an instance. Its error has no command, URL or output, any of
// which may hold a secret.
func (r *Runner[C]) check(ctx context.Context, h Handler, id string, ips []string, execTimeout time.Duration) error {
	switch {
	case len(h.Exec) > 0:
		code, err := r.can.execer.ExecContainer(ctx, id, h.Exec, execTimeout)
		switch {
		case errors.Is(err, ErrExecTimeout):
			return ErrExecTimeout
		case err != nil:
			return fmt.Errorf("%w: %w", probe.ErrNotRun, err)
		case code != 0:
			return fmt.Errorf("the command exited with %d", code)
		}
		return nil
	case h.TCP != "":
		return probe.TCP(atPod(h.TCP, ips))(ctx)
	case h.GRPC != "":
		return r.can.grpc.CheckGRPC(ctx, atPod(h.GRPC, ips), h.Service)
	}
	target, err := url.Parse(h.HTTP)
	if err != nil {
		return fmt.Errorf("%w: its URL is not valid", probe.ErrNotRun)
	}
	if target.Hostname() == "" {
		defaultPort := map[string]string{"http": "80", "https": "443"}[target.Scheme]
		target.Host = atPod(":"+cmp.Or(target.Port(), defaultPort), ips)
	}
	err = probe.HTTP(target.String(), h.Header)(ctx)
	if quoting := (*url.Error)(nil); errors.As(err, &quoting) {
		if errors.Is(err, probe.ErrNotRun) {
			return fmt.Errorf("%w: %w", probe.ErrNotRun, quoting.Err)
		}
		return quoting.Err
	}
	return err
}

// atPod fills in the host of an address that has none. A pod with no IP has the host's network.
func atPod(address string, ips []string) string {
	host, port, _ := net.SplitHostPort(address) // validate has seen to it
	if host == "" && len(ips) > 0 {
		host = ips[0]
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}

package drain

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config tunes a [Drainer]. Its zero value works.
type Config struct {
	// QuietPeriod is how long nothing may arrive for a drain to complete. Make
	// it longer than your load balancer takes to notice. Default: 10s.
	QuietPeriod time.Duration
	// DrainTimeout bounds the wait for quiet and for ordinary work, from the
	// drain's start, or from the first call after it completed. It must be at
	// least QuietPeriod. Default: none, so a request has all of the pod's grace period.
	DrainTimeout time.Duration

	// LongLivedTimeout is how long Shutdown waits for long-lived work, from its
	// first call. Default: 10s.
	LongLivedTimeout time.Duration
	// NoLongLivedTimeout waits for long-lived work without limit.
	NoLongLivedTimeout bool
	// WaitForLongLived makes Drain and preStop wait for long-lived work too, for
	// LongLivedTimeout from the point where DrainTimeout starts.
	WaitForLongLived bool

	// HealthCheck returns nil if the application is up. It is polled only after
	// preStop, one call at a time, and a panic counts as a failure. Nothing
	// waits for it: its context ends when the answer is no longer wanted.
	HealthCheck func(ctx context.Context) error
	// HealthCheckPeriod is the pause between checks. Default: 250ms.
	HealthCheckPeriod time.Duration
	// HealthCheckTimeout ends a check's context. Default: 5s.
	HealthCheckTimeout time.Duration
	// ResumeAfter is how long after the last preStop call the old application is
	// taken to be gone, though no check failed. Set it to the pod's grace
	// period. Default: 30s.
	ResumeAfter time.Duration

	// ProbeHandler answers probes in place of the application. If it answers a
	// gRPC probe in plain HTTP, a status below 400 becomes SERVING.
	ProbeHandler http.Handler
	// ProbeUserAgents are prefixes of User-Agent that mark a probe, beside the
	// kubelet's "kube-probe/". A health check that counted as a request would keep a
	// drain from ever completing. If nil: those of AWS's and Google's load balancers,
	// and Envoy's: "ELB-HealthChecker/", "GoogleHC/" and "Envoy/HC".
	ProbeUserAgents []string
	// IsLiveness picks the probes that always pass to the application. Without it,
	// a drain spares the probes whose path has a part livez, live or liveness, and the
	// gRPC probes of the service "liveness".
	IsLiveness func(*http.Request) bool
	// IsExcluded picks requests that are served, but neither restart the quiet period
	// nor delay a drain. Without it, those are the scrapes that arrive during a drain,
	// known by Prometheus's header X-Prometheus-Scrape-Timeout-Seconds.
	IsExcluded func(*http.Request) bool
	// IsLongLived picks requests, such as watches, that are long-lived work.
	IsLongLived func(*http.Request) bool

	// NoGoAway lets HTTP clients keep their connections during a drain: they get
	// neither "Connection: close" nor GOAWAY. Set it behind a proxy that stops
	// sending by itself, and cannot retry a request that crosses a GOAWAY.
	NoGoAway bool

	// CloseTimeout is how long, after the drain, Serve lets each server finish
	// its responses before it cuts the connections. Default: 4s.
	CloseTimeout time.Duration
	// NoCloseTimeout waits for those responses without limit.
	NoCloseTimeout bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional, and its panic is logged. For gauges
// of the work in flight, read [Drainer.Snapshot].
type Hooks struct {
	// OnStateChange is called after each change. Calls for changes in quick
	// succession may overtake each other.
	OnStateChange func(from, to State)
	// OnFinish is called as a call of Drain, Shutdown or preStop ends.
	OnFinish func(call Call, took time.Duration, err error)
	// OnHealthCheck is called after each health check.
	OnHealthCheck func(took time.Duration, err error)
}

func (c *Config) complete() error {
	check := conf.For("drain: Config")
	check.Duration("QuietPeriod", &c.QuietPeriod, 10*time.Second)
	check.Duration("DrainTimeout", &c.DrainTimeout, 0)
	if c.DrainTimeout > 0 && c.DrainTimeout < c.QuietPeriod {
		check.Fail("DrainTimeout", "is "+c.DrainTimeout.String()+"; it must be at least QuietPeriod, "+c.QuietPeriod.String())
	}
	// From here on, a timeout of zero means none.
	check.Optional("LongLivedTimeout", &c.LongLivedTimeout, 10*time.Second, c.NoLongLivedTimeout)
	check.Optional("CloseTimeout", &c.CloseTimeout, 4*time.Second, c.NoCloseTimeout)
	check.Duration("HealthCheckTimeout", &c.HealthCheckTimeout, 5*time.Second)
	check.Duration("HealthCheckPeriod", &c.HealthCheckPeriod, 250*time.Millisecond)
	check.Duration("ResumeAfter", &c.ResumeAfter, 30*time.Second)
	if slices.Contains(c.ProbeUserAgents, "") {
		check.Fail("ProbeUserAgents", "has an empty prefix, which would make every request a probe")
	}
	if c.ProbeUserAgents = slices.Clone(c.ProbeUserAgents); c.ProbeUserAgents == nil {
		c.ProbeUserAgents = []string{"ELB-HealthChecker/", "GoogleHC/", "Envoy/HC"}
	}
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	return check.Err()
}

// Package knative has the Drainer of knative.dev/pkg/network/handlers, with the
// same fields and methods, on package drain. It does not import Knative. To move,
// change the import:
//
//	import handlers "github.com/podrig/podrig/contrib/knative"
//
// Drain then also waits for the requests in flight. Two more methods tell a
// restart of the application from the end of the pod: serve the preStop hook with
// [Drainer.PreStopHandler], and call [Drainer.Shutdown] on SIGTERM. The drainer
// then resets itself once the application is back, and never after SIGTERM.
package knative

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/podrig/podrig/drain"
)

// Drainer answers probes, and passes other requests to Inner. Its zero value works.
//
// HealthCheckUAPrefixes, Config and CloseConnections are read once, at its first use. A value that
// [drain.New] refuses, such as an empty prefix, makes the methods panic, since
// none of Knative's returns an error.
type Drainer struct {
	// RWMutex is here because Knative's Drainer has its methods. It guards nothing.
	sync.RWMutex

	// HealthCheck answers probes until a drain starts. Default: 200.
	HealthCheck http.HandlerFunc
	// Inner serves the requests that are not probes.
	Inner http.Handler
	// QuietPeriod is how long no request may arrive for Drain to return. Zero or
	// less means 45s.
	QuietPeriod time.Duration
	// HealthCheckUAPrefixes are prefixes of User-Agent that mark a probe, beside the kubelet's.
	HealthCheckUAPrefixes []string

	// Config has the settings that Knative lacks, such as the check that tells when
	// the application is back. The fields above replace QuietPeriod, ProbeHandler
	// and ProbeUserAgents in it. As in Knative, clients keep their connections, and a
	// drain fails every probe that IsLiveness does not pick.
	Config drain.Config
	// CloseConnections tells clients to go during a drain, as package drain does by default.
	CloseConnections bool

	once    sync.Once // sets the fields below
	drainer *drain.Drainer
	handler http.Handler
	err     error
}

func (d *Drainer) get() *drain.Drainer {
	d.once.Do(func() {
		cfg := d.Config
		cfg.QuietPeriod = d.quietPeriod()
		cfg.ProbeHandler = http.HandlerFunc(d.serveProbe)
		cfg.ProbeUserAgents = append([]string{}, d.HealthCheckUAPrefixes...) // not nil, since Knative has no defaults
		cfg.NoGoAway = !d.CloseConnections
		if cfg.IsLiveness == nil {
			cfg.IsLiveness = func(*http.Request) bool { return false }
		}
		if d.drainer, d.err = drain.New(cfg); d.err == nil {
			d.handler = d.drainer.Handler(http.HandlerFunc(d.serveInner))
		}
	})
	must(d.err)
	return d.drainer
}

// forDrain takes up a change of QuietPeriod, which Knative reads as a drain starts.
func (d *Drainer) forDrain() *drain.Drainer {
	drainer := d.get()
	must(drainer.SetQuietPeriod(d.quietPeriod()))
	return drainer
}

func (d *Drainer) quietPeriod() time.Duration {
	if d.QuietPeriod <= 0 {
		return 45 * time.Second
	}
	return d.QuietPeriod
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("knative: Drainer: %w", err))
	}
}

// The two handlers are read for each request, as Knative reads them.

func (d *Drainer) serveInner(w http.ResponseWriter, r *http.Request) { d.Inner.ServeHTTP(w, r) }

func (d *Drainer) serveProbe(w http.ResponseWriter, r *http.Request) {
	if d.HealthCheck == nil {
		w.WriteHeader(http.StatusOK)
		return
	}
	d.HealthCheck(w, r)
}

// ServeHTTP is [drain.Drainer.Handler] around Inner.
func (d *Drainer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.get()
	d.handler.ServeHTTP(w, r)
}

// Drain fails probes from now until Reset. It returns when nothing is in flight
// and the quiet period has passed, or at Reset or Config.DrainTimeout. Do not call
// it from Inner, where it would wait for its own request.
func (d *Drainer) Drain() { _ = d.forDrain().Drain(context.Background()) }

// Reset releases the callers of Drain and serves again. After Shutdown it does nothing.
func (d *Drainer) Reset() { d.get().Reset() }

// PreStopHandler is [drain.Drainer.PreStopHandler]. It replaces a /wait-for-drain
// handler that calls Drain, and the code that calls Reset after it.
func (d *Drainer) PreStopHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.forDrain().PreStopHandler().ServeHTTP(w, r) })
}

// Shutdown is [drain.Drainer.Shutdown]: a Drain that no Reset or restart undoes.
func (d *Drainer) Shutdown(ctx context.Context) error { return d.forDrain().Shutdown(ctx) }

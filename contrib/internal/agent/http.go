//go:build unix

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Handler serves the agent's read-only API through d. Probes and scrapes go
// around it, so they hold no drain and get their own path's answer.
func (a *Agent) Handler(d *drain.Drainer) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /pods", d.Handler(serveJSON(func() v1.PodList {
		return v1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, Items: a.Pods()}
	})))
	mux.Handle("GET /debug/state", serveJSON(func() state { return a.state(d) }))
	mux.Handle("GET /healthz", serveCheck(a.Healthy))
	mux.Handle("GET /readyz", serveCheck(func() error {
		if !d.Ready() {
			return errors.New("shutting down")
		}
		return a.Ready()
	}))
	return mux
}

// state is what each part of the agent is waiting on.
type state struct {
	Problems  []manifest.Problem    `json:"manifestProblems"`
	Leftovers map[pleg.PodID]string `json:"leftovers"`
	PLEG      pleg.Snapshot         `json:"pleg"`
	Workers   lifecycle.Snapshot    `json:"workers"`
	Probes    probe.Snapshot        `json:"probes"`
	Volumes   opexec.Snapshot       `json:"volumes"`
	Eviction  eviction.Snapshot     `json:"eviction"`
	Capacity  capacity.Snapshot     `json:"capacity"`
	Drain     drain.Snapshot        `json:"drain"`
}

func (a *Agent) state(d *drain.Drainer) state {
	s := state{
		PLEG:     a.pleg.Snapshot(),
		Workers:  a.workers.Snapshot(),
		Probes:   a.prober.Snapshot(),
		Volumes:  a.volumes.ops.Snapshot(),
		Eviction: a.workers.Pressure().Snapshot(),
		Capacity: a.workers.Ledger().Snapshot(),
		Drain:    d.Snapshot(),
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Problems = a.problems
	s.Leftovers = maps.Clone(a.leftovers)
	return s
}

func serveJSON[T any](get func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(get()) // fails only if the client has left
	}
}

func serveCheck(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

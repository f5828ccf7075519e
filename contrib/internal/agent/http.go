//go:build unix

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/manifests"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/pleg/podrun"
)

// handler serves the read-only API until ctx ends. Only /pods goes through d, so that probes
// and scrapes hold no drain and get their own path's answer.
func (a *agent) handler(ctx context.Context, d *drain.Drainer, token string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /pods", d.Handler(serveJSON(a.podList)))
	mux.Handle("GET /logs", a.serveLogs(ctx, token))
	mux.Handle("GET /debug/pods", a.runner.Handler())
	mux.Handle("GET /debug/state", serveJSON(func() State {
		snapshot := a.runner.Snapshot()
		a.mu.Lock()
		defer a.mu.Unlock()
		return State{a.StateDir, a.problems, snapshot, d.Snapshot()}
	}))
	mux.Handle("GET /healthz", serveCheck(a.healthy))
	mux.Handle("GET /readyz", serveCheck(func() error {
		if !d.Ready() {
			return errors.New("shutting down")
		}
		return a.healthy()
	}))
	return mux
}

// State is what each part of the agent is waiting on.
type State struct {
	StateDir string              `json:"stateDir"`
	Problems []manifests.Problem `json:"manifestProblems"`
	podrun.Snapshot
	Drain drain.Snapshot `json:"drain"`
}

// byName returns one pod for each "namespace/name". A pod that is being replaced
// shows until its successor has been admitted.
func (a *agent) byName() map[string]podrun.Report[kube.Spec] {
	pods := map[string]podrun.Report[kube.Spec]{}
	for _, r := range a.runner.Pods() {
		name := r.Pod.Namespace + "/" + r.Pod.Name
		if other, taken := pods[name]; !taken || r.Status.StartTime.After(other.Status.StartTime) {
			pods[name] = r
		}
	}
	return pods
}

func (a *agent) podList() v1.PodList {
	list := v1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, Items: []v1.Pod{}}
	a.mu.Lock()
	pods, deleted := a.byName(), a.deleted
	a.mu.Unlock()
	node := a.node
	node.HostIPs = a.runtime.HostIPs()
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		r := pods[name]
		pod := *r.Pod.Sandbox.Pod
		pod.Kind, pod.APIVersion, pod.CreationTimestamp = "Pod", "v1", metav1.NewTime(r.Status.StartTime)
		if since, ok := deleted[r.Pod.ID]; ok {
			pod.DeletionTimestamp = new(metav1.NewTime(since))
		}
		node.SetStatus(&pod, r)
		list.Items = append(list.Items, *kube.WithoutSecrets(&pod))
	}
	return list
}

// gate answers from the start, so that an agent that waits for its runtime can say so.
type gate struct {
	runtime string
	opened  chan struct{}
	routes  http.Handler // set before opened is closed
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const usualStart = 2 * time.Second
	select {
	case <-g.opened:
		g.routes.ServeHTTP(w, r)
	case <-time.After(usualStart):
		http.Error(w, "the agent is waiting for the runtime "+g.runtime, http.StatusServiceUnavailable)
	}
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

//go:build linux

// Edgeagent is an example of an agent that runs processes for a control plane. It
// restarts and probes them, evicts them under pressure, and reports how they are.
//
//	edgeagent -server http://127.0.0.1:8080 -state /tmp/edge -eviction-hard 'memory.available<200Mi'
//
// It polls GET /pods for a JSON object with a spec for each pod's name, and sends
// each change of status to POST /status:
//
//	{"web": {"command": ["python3", "-m", "http.server", "8000"], "readiness": "http://127.0.0.1:8000"}}
//	{"Key": "web", "Value": {"state": "running", "ready": true, "restarts": 0}, "Deleted": false}
//
// Without the control plane it carries on with the pods that it last got, even
// across a restart. If it is killed, its processes keep running and the next agent
// adopts them. On SIGTERM it ends them, the critical ones last. An evicted or refused
// pod stays ended until its spec changes or the agent restarts.
//
// Whoever answers at -server can run any command as the agent's user. A real agent
// would authenticate it.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

var (
	server   = flag.String("server", "http://127.0.0.1:8080", "the control plane's URL")
	stateDir = flag.String("state", "edgeagent-state", "the folder for records and logs")
	period   = flag.Duration("period", 10*time.Second, "the period of polls and probes, and the first crash-loop backoff")
)

// spec is a pod of one process.
type spec struct {
	Command      []string       `json:"command"`
	Restart      restart.Policy `json:"restart"`      // default: Always
	Priority     int32          `json:"priority"`     // critical from 2,000,000,000
	GraceSeconds uint16         `json:"graceSeconds"` // default: 30
	Liveness     []string       `json:"liveness"`     // a command
	Readiness    string         `json:"readiness"`    // a URL
}

type status struct {
	State    pleg.State `json:"state"`
	Ready    bool       `json:"ready"`
	Restarts int        `json:"restarts"`
	Message  string     `json:"message,omitempty"`
}

type agent struct {
	runtime  *process.Runtime
	statuses *pleg.Generator
	pods     *admission.Workers[pleg.PodID, spec]
	probes   *probe.Prober
	reports  *outbox.Outbox[pleg.PodID, status]
}

func main() {
	var config admission.Config[pleg.PodID, spec]
	config.Eviction.Settings.AddFlags(flag.CommandLine)
	flag.Parse()
	if *period <= 0 {
		log.Fatal("-period has to be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	a := new(agent)
	config.Logger = slog.Default()
	host := must(hoststats.New(hoststats.Config{NodeFS: *stateDir}))
	a.runtime = must(process.Open(ctx, filepath.Join(*stateDir, "runtime"), process.Config{Adopt: true, Logger: config.Logger}))
	a.statuses = must(pleg.New(a.runtime, pleg.Config{Logger: config.Logger}))
	a.pods = must(admission.New(a, describe, admission.NodeOf(host, a.runtime.Usage), config))
	a.probes = must(probe.New(func(id pleg.PodID) { a.pods.Wake(id) }, probe.Config{Logger: config.Logger}))
	a.reports = must(outbox.New(outbox.SenderFunc[pleg.PodID, status](send), outbox.Config{MaxBackoff: 6 * *period, Logger: config.Logger}))
	for _, pod := range must(a.runtime.List(ctx)) {
		a.pods.Adopt(pod.ID)
	}
	if err := errors.Join(a.run(ctx), a.runtime.Close()); err != nil {
		log.Fatal(err)
	}
}

// must ends the program if a part of it cannot be set up.
func must[T any](part T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return part
}

// run manages the pods until ctx ends, and then shuts them down.
func (a *agent) run(ctx context.Context) error {
	// The shutdown needs the services, so they outlive ctx.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	events := a.statuses.Subscribe()
	go events.Follow(background, func(e pleg.Event) { a.pods.Wake(e.Pod) }, a.pods.WakeAll)
	var services errgroup.Group
	for _, run := range []func(context.Context) error{a.statuses.Run, a.pods.Run, a.probes.Run, a.reports.Run} {
		services.Go(func() error { return run(background) })
	}

	a.poll(ctx, filepath.Join(*stateDir, "pods.json"))

	stopping, cancel := context.WithTimeout(background, 2*time.Minute)
	defer cancel()
	ordinary := func(_ pleg.PodID, s spec) bool { return s.Priority < eviction.SystemClusterCritical }
	stopErr := a.pods.Shutdown(stopping, lifecycle.Tier[pleg.PodID, spec]{Match: ordinary, Grace: time.Minute})
	flushing, cancel := context.WithTimeout(background, 5*time.Second)
	defer cancel()
	_, flushErr := a.reports.Flush(flushing)
	stop()
	return errors.Join(stopErr, flushErr, services.Wait())
}

func describe(_ pleg.PodID, s spec) eviction.Pod {
	return eviction.Pod{Priority: s.Priority, GracePeriod: time.Duration(cmp.Or(s.GraceSeconds, 30)) * time.Second}
}

// Sync reports an admitted pod's status, and takes one step towards its spec.
func (a *agent) Sync(ctx context.Context, c lifecycle.Call[pleg.PodID, spec]) (lifecycle.Result, error) {
	pod, err := a.statuses.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if err := a.probes.Sync(pod, func(instance pleg.ContainerStatus) probe.Container { return a.probesOf(c.Value, instance.ID) }); err != nil {
		return lifecycle.Result{}, err
	}
	latest, exists := pod.LatestContainer("main")
	health := a.probes.Result(c.Key, latest.ID)
	a.reports.Put(c.Key, status{cmp.Or(latest.State, "pending"), health.Ready, latest.Attempt, cmp.Or(health.Message, latest.Message)})

	policy := c.Value.Restart
	if health.Failed != "" {
		policy = policy.AfterFailedProbe()
	}
	backoff := restart.Backoff{Initial: *period}
	next := backoff.Decide(policy, pod, "main", time.Now())
	// The version is kept with the process, so the next agent too can tell that it is outdated.
	version := fmt.Sprintf("%q %q %q", c.Value.Command, c.Value.Liveness, c.Value.Readiness)
	outdated := exists && latest.Image != version
	again := lifecycle.Result{Again: true}
	switch obsolete := backoff.Obsolete(pod); {
	case latest.State == pleg.StateRunning && (outdated || health.Failed != ""):
		return again, a.runtime.Stop(ctx, latest.ID, describe(c.Key, c.Value).GracePeriod)
	case outdated:
		return again, a.runtime.RemovePod(ctx, c.Key)
	case len(obsolete) > 0:
		return again, a.runtime.Remove(ctx, obsolete[0].ID)
	case next.Action == restart.ActionStart:
		_, err := a.runtime.Start(ctx, c.Key, process.Container{Name: "main", Command: c.Value.Command, Image: version})
		return again, err
	case next.Action == restart.ActionWait:
		return lifecycle.Result{After: time.Until(next.At)}, nil
	}
	return lifecycle.Result{}, nil
}

func (a *agent) probesOf(s spec, instance string) (probes probe.Container) {
	if len(s.Liveness) > 0 {
		exec := func(ctx context.Context) error { return a.runtime.Exec(ctx, instance, s.Liveness) }
		probes.Liveness = probe.Probe{Check: exec, Period: *period}
	}
	if s.Readiness != "" {
		probes.Readiness = probe.Probe{Check: probe.HTTP(s.Readiness, nil), Period: *period}
	}
	return probes
}

func (a *agent) Terminating(ctx context.Context, c lifecycle.Call[pleg.PodID, spec]) error {
	a.probes.Remove(c.Key)
	return a.runtime.StopPod(ctx, c.Key, time.Until(c.Deadline))
}

func (a *agent) Terminated(ctx context.Context, c lifecycle.Call[pleg.PodID, spec]) error {
	if errors.Is(c.Cause, lifecycle.ErrDeleted) {
		a.reports.Delete(c.Key)
	} else {
		a.reports.Put(c.Key, status{State: pleg.StateExited, Message: c.Cause.Error()})
	}
	return a.runtime.RemovePod(ctx, c.Key)
}

// poll applies the pods that the last agent saved in file, and then the control plane's until ctx ends.
func (a *agent) poll(ctx context.Context, file string) {
	if saved, err := os.ReadFile(file); err != nil || a.apply(saved) != nil {
		slog.Info("no saved pods can be used; waiting for the control plane", "file", file)
	}
	for tick := time.Tick(*period); ctx.Err() == nil; {
		if err := a.fetch(ctx, file); err != nil {
			slog.Warn("cannot get or save the pods", "error", err)
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

func (a *agent) fetch(ctx context.Context, file string) error {
	answer, err := request(ctx, http.MethodGet, "/pods", nil)
	if err != nil {
		return err
	}
	if err := a.apply(answer); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", answer, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

func (a *agent) apply(text []byte) error {
	var specs map[pleg.PodID]spec
	if err := json.Unmarshal(text, &specs); err != nil || specs == nil {
		return errors.Join(errors.New("the pods are not a JSON object of specs"), err)
	}
	a.pods.Replace(maps.All(specs))
	return nil
}

// send delivers one status. The outbox retries it, and waits out an outage.
func send(ctx context.Context, change outbox.Change[pleg.PodID, status]) error {
	body, err := json.Marshal(change)
	if err == nil {
		_, err = request(ctx, http.MethodPost, "/status", body)
	}
	return err
}

func request(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, *server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, 16<<20))
}

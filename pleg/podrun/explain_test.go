package podrun_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func TestTheAnswerNamesTheTrueCause(t *testing.T) {
	forever := run("forever")
	hang := func(op podruntest.Op) func(*rig) {
		return func(r *rig) { r.runtime.Hang(match{Op: op}) }
	}
	fail := func(op podruntest.Op) func(*rig) {
		return func(r *rig) { r.runtime.Fail(match{Op: op}, errDown) }
	}
	for want, c := range map[string]struct {
		edit    func(*pod)
		arrange func(*rig)
		deleted bool
	}{
		"is Running, and is waiting for nothing":                                       {},
		"19s for the runtime to answer an inspect":                                     {arrange: hang(podruntest.OpInspect)},
		"19s for another try of an inspect, which failed: ":                            {arrange: fail(podruntest.OpInspect)},
		"20s for the start of its sandbox":                                             {arrange: hang(podruntest.OpStartSandbox)},
		"20s for the pull for container main":                                          {arrange: hang(podruntest.OpPull)},
		"20s for another try of the pull for container main, which failed: it is down": {arrange: fail(podruntest.OpPull)},
		"20s for the start of container main":                                          {arrange: hang(podruntest.OpStart)},
		"20s for another try of the start of container main, which failed: it is down": {arrange: fail(podruntest.OpCreate)},
		"20s for the postStart hook of container main":                                 {edit: func(p *pod) { p.Containers[0].PostStart = &forever }},
		"20s for the startup probe of container main":                                  {edit: func(p *pod) { p.Containers[0].Startup = &podrun.Probe{Handler: run("false")} }},
		"20s for the readiness probe of container main":                                {edit: func(p *pod) { p.Containers[0].Readiness = &podrun.Probe{Handler: run("false")} }},
		"20s for the readiness gate lb":                                                {edit: func(p *pod) { p.ReadinessGates = map[string]bool{"lb": false} }},
		"7s for the crash-loop backoff of container main, which exited with 7 (13s left)": {
			edit: func(p *pod) { p.Containers[0].Spec = spec{RunFor: time.Second, ExitCode: 7} },
		},
		"20s for init container setup to finish": {
			edit: func(p *pod) { p.Containers = append(p.Containers, container{Name: "setup", Role: podplan.RoleInit}) },
		},
		"20s for the preStop hook of container main":              {deleted: true, edit: func(p *pod) { p.Containers[0].PreStop = &forever }},
		"20s for the stop of container main (pod ended) (10s lef": {deleted: true, arrange: hang(podruntest.OpStop)},
		"20s for the runtime to remove it":                        {deleted: true, arrange: hang(podruntest.OpRemoveSandbox)},
		"20s for the control plane to take its last status":       {deleted: true, arrange: func(r *rig) { r.failReports(errDown) }},
	} {
		t.Run(want, func(t *testing.T) {
			test(t, config{}, func(t *testing.T, r *rig) {
				p := server("web")
				if c.edit != nil {
					c.edit(&p)
				}
				if c.arrange != nil {
					c.arrange(r)
				}
				r.want(p)
				if c.deleted {
					r.want()
				}
				r.pass(20 * time.Second)
				assert.Contains(t, r.why("web"), want)
			})
		})
	}
}

func TestTheAnswerSaysWhatThePredecessorWaitsFor(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		forever := run("forever")
		r.want(pod{ID: "old", Name: "web", Containers: []container{{Name: "main", PreStop: &forever}}})
		r.want(pod{ID: "new", Name: "web", Containers: []container{{Name: "main"}}})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_, err := r.Wait(ctx, "new", podrun.Status.Ready)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "web has been waiting 20s for its predecessor old to end, which has been waiting 20s for the preStop hook of container main")
	})
}

func TestAVolumeIsKeptAcrossARestartAndItsHolderIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver, err := attachtest.NewDriver[struct{}](attachtest.Config{})
		require.NoError(t, err)
		attacher, err := attach.New(driver, attach.Config{})
		require.NoError(t, err)
		r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{})
		start := func() (stop func()) {
			volumes, err := reconcile.New(attacher, reconcile.Config{})
			require.NoError(t, err)
			r.cfg.Volumes = podrun.AttachVolumes(volumes, func(p pod) []attach.Request[struct{}] {
				return []attach.Request[struct{}]{{Volume: "data", Node: "node-of-" + string(p.ID), Mode: attach.ReadWriteOnce}}
			})
			ctx, cancel := context.WithCancel(t.Context())
			go func() { assert.NoError(t, volumes.Run(ctx)) }()
			r.start()
			return cancel
		}
		stop := start()
		r.want(server("holder"))
		r.stop()
		stop()
		defer start()()

		r.want(server("holder"), server("web"))
		r.pass(time.Minute)
		assert.Equal(t, []string{"node-of-holder"}, driver.Nodes("data"))
		assert.Regexp(t, `1m0s for its volumes: volume data: .*"holder"`, r.why("web"))
		r.want(server("web"))
		r.pass(time.Second)
		assert.Equal(t, []string{"node-of-web"}, driver.Nodes("data"))
		assert.True(t, r.status("web").Ready())
	})
}

// deafRuntime's Stop ignores its context.
type deafRuntime struct {
	*podruntest.Runtime[spec]
	release chan struct{}
}

func (d deafRuntime) Stop(ctx context.Context, id string, grace time.Duration) error {
	<-d.release
	return d.Runtime.Stop(ctx, id, grace)
}

func TestAStopThatBlocksIsWarnedOfOnceAndThenRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{})
		r.cfg.PLEG.RelistPeriod = time.Minute
		deaf := deafRuntime{r.runtime, make(chan struct{})}
		defer close(deaf.release)
		pods, err := podrun.New(deaf, r.store, r.cfg)
		require.NoError(t, err)
		go func() { assert.NoError(t, pods.Run(t.Context())) }()
		require.NoError(t, pods.Update(server("web")))
		r.pass(time.Second)
		pods.Delete("web")
		r.pass(8 * time.Hour)
		assert.Len(t, r.log.Lines("call=Stop"), 16)
		assert.Equal(t, 8*time.Hour, pods.Snapshot().OldestCall)
	})
}

func TestTheLogAndTheHandlerTellTheStoryWithNoSecret(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		check := podrun.Handler{Exec: []string{"false", "hunter2"}}
		r.want(pod{ID: "uid", Namespace: "ns", Name: "web\x1b", Containers: []container{
			{Name: "main", Spec: spec{Secret: "hunter2"}, Liveness: &podrun.Probe{Handler: check}, PreStop: &check},
		}})
		r.pass(45 * time.Second)
		get := func(target string, code int) string {
			reply := httptest.NewRecorder()
			r.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, target, nil))
			assert.Equal(t, code, reply.Code, target)
			assert.NotContains(t, reply.Body.String(), "hunter2")
			assert.NotContains(t, reply.Body.String(), "\x1b")
			return reply.Body.String()
		}
		assert.Equal(t, "NAME READY STATUS RESTARTS AGE ns/web 1/1 Running 1 45s", strings.Join(strings.Fields(get("/", 200)), " "))
		assert.Regexp(t, `\(x\d\) +Warning +Unhealthy +Liveness probe failed: the command exited with 1`, get("/?pod=web%1b", 200))
		get("/?pod=other", 404)
		var snapshot podrun.Snapshot
		require.NoError(t, json.Unmarshal([]byte(get("/?format=json", 200)), &snapshot))
		assert.Equal(t, "Running", snapshot.Pods[0].State)

		r.want()
		for _, reason := range []string{"Admitted", "Started", "Ready", "Unhealthy", "FailedPreStopHook", "Killing", "Exited", "Deleting", "Removed"} {
			assert.NotEmpty(t, r.log.Lines("reason="+reason), reason)
		}
		assert.Empty(t, r.log.Lines("hunter2"))
	})
}

func TestEventsAreBounded(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		for code := range 40 {
			require.True(t, r.runtime.Exit("web", "main", code))
			r.pass(5 * time.Minute)
		}
		x, _ := r.Explain("web")
		assert.Len(t, x.Events, 20)
	})
}

func TestAPodsStartIsOneTrace(t *testing.T) {
	type path struct{}
	var mu sync.Mutex
	ended := map[string]error{}
	trace := func(ctx context.Context, name string, _ ...slog.Attr) (context.Context, func(error)) {
		parent, _ := ctx.Value(path{}).(string)
		if label, _ := pprof.Label(ctx, "pod"); name == "Start" {
			name += " of " + label
		}
		return context.WithValue(ctx, path{}, parent+"/"+name), func(err error) {
			mu.Lock()
			defer mu.Unlock()
			ended[parent+"/"+name] = errors.Join(ended[parent+"/"+name], err)
		}
	}
	test(t, config{Trace: trace}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		r.runtime.Fail(match{Op: podruntest.OpStop}, errDown)
		r.want()
		r.stop()
		for _, span := range []string{"/startPod", "/startPod/syncPod/StartSandbox", "/startPod/syncPod/Pull", "/startPod/syncPod/Start of web"} {
			assert.Contains(t, ended, span)
		}
		assert.ErrorIs(t, ended["/syncTerminatingPod/Stop"], errDown)
	})
}

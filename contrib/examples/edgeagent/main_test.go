//go:build linux

package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

func TestRestartsChangesAndDeletion(t *testing.T) {
	r := newRig(t)
	job := r.pod("job", "exit 0")
	job.Policy = restart.OnFailure
	typo := r.pod("../typo", "")
	typo.Containers[0].Spec.Command = []string{"no-such-program"}
	r.want(r.pod("web", idle), job, typo)
	r.start("")
	r.untilStatus("web", running(0))
	r.untilMessage("../typo", "no-such-program")

	require.NoError(t, syscall.Kill(r.pid("web", 1), syscall.SIGKILL))
	r.untilStatus("web", running(1))
	old := r.pid("web", 2)

	r.want(r.pod("web", ": version 2; "+idle), job)
	changed := r.pid("web", 3)
	require.False(t, alive(old))
	r.untilStatus("web", running(2))
	r.untilStatus("job", status{State: "terminated"})

	r.want()
	r.untilStatus("web", status{})
	require.False(t, alive(changed))
	require.Len(t, r.lines("job.pids"), 1)
}

func TestProbes(t *testing.T) {
	r := newRig(t)
	var warm atomic.Bool
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !warm.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer endpoint.Close()
	web := r.pod("web", "rm -f hung; trap 'exit 0' TERM; sleep 300 & wait")
	web.Policy = restart.OnFailure
	const often = 200 * time.Millisecond
	web.Containers[0].Readiness = &podrun.Probe{Handler: podrun.Handler{HTTP: endpoint.URL}, Period: often}
	web.Containers[0].Liveness = &podrun.Probe{Handler: podrun.Handler{Exec: []string{"test", "!", "-e", r.path("hung")}}, Period: often, Timeout: time.Minute}
	r.want(web)
	r.start("")
	r.until("web to run", func() bool { return r.status("web").State == "running" })
	require.False(t, r.status("web").Ready)

	warm.Store(true)
	r.untilStatus("web", running(0))
	require.NoError(t, os.WriteFile(r.path("hung"), nil, 0o600))
	r.untilStatus("web", running(1))
	require.False(t, alive(r.pid("web", 1)))
}

func TestAKilledAgentsProcessesAreAdopted(t *testing.T) {
	r := newRig(t)
	web := r.pod("web", idle)
	r.want(web, r.pod("old", idle))
	r.start("")
	r.untilStatus("old", running(0))
	kept, unwanted := r.pid("web", 1), r.pid("old", 1)
	r.kill()
	require.True(t, alive(kept) && alive(unwanted))

	require.NoError(t, os.RemoveAll(r.path("state/store")))
	r.want(web)
	r.start("")
	r.until("the unwanted pod to end", func() bool { return !alive(unwanted) })
	require.True(t, alive(kept))
	require.Len(t, r.lines("web.pids"), 1)

	require.NoError(t, syscall.Kill(kept, syscall.SIGKILL))
	r.untilStatus("web", running(1))
}

func TestTheControlPlaneGoesAway(t *testing.T) {
	r := newRig(t)
	r.want(r.pod("web", idle))
	r.start("")
	r.untilStatus("web", running(0))

	// Answers that are not a set of pods, such as a proxy's error page, delete nothing.
	for _, answer := range []string{"", "null", "<html>", `{}`, `[{"id": 1}]`, `[{"id": "other", "typo": 1}]`} {
		polls := r.say([]byte(answer))
		r.until("two more polls", func() bool { return r.say([]byte(answer)) >= polls+2 })
	}
	require.True(t, alive(r.pid("web", 1)))

	r.down()
	require.NoError(t, syscall.Kill(r.pid("web", 1), syscall.SIGKILL))
	second := r.pid("web", 2)
	r.kill()
	require.NoError(t, syscall.Kill(second, syscall.SIGKILL))
	r.start("")
	r.pid("web", 3)
	require.Equal(t, running(0), r.status("web"))

	r.up(t)
	r.untilStatus("web", running(2))
}

func TestShutdownEndsCriticalPodsLast(t *testing.T) {
	r := newRig(t)
	// Each notes its end, and the ordinary one takes its time.
	app := r.pod("app", "trap 'sleep 0.5; echo app >>ended; exit' TERM; echo app >>ready; sleep 300 & wait")
	dns := r.pod("dns", "trap 'echo dns >>ended; exit' TERM; echo dns >>ready; sleep 300 & wait")
	dns.Admission.Priority = eviction.SystemNodeCritical
	r.want(app, dns)
	r.start("")
	r.until("both traps", func() bool { return len(r.lines("ready")) == 2 })
	r.stop()
	require.Equal(t, []string{"app", "dns"}, r.lines("ended"))
	require.Contains(t, r.status("dns").Message, "shutting down", "the last statuses are flushed")
}

// No machine has the memory that the second agent asks for, so it is under pressure at once.
func TestPressureSparesCriticalPodsAndRefusesNewOnes(t *testing.T) {
	r := newRig(t)
	dns := r.pod("dns", idle)
	dns.Admission.Priority = eviction.SystemNodeCritical
	r.want(r.pod("app", idle), dns)
	r.start("")
	evicted, spared := r.pid("app", 1), r.pid("dns", 1)
	r.kill()

	r.start("memory.available<1Pi")
	r.untilMessage("app", "Evicted")
	r.until("the evicted pod to end", func() bool { return !alive(evicted) })
	r.want(r.pod("app", idle), dns, r.pod("late", idle))
	r.untilMessage("late", "MemoryPressure")
	require.True(t, alive(spared))
	require.Len(t, r.lines("app.pids"), 1)
	require.Empty(t, r.lines("late.pids"))
}

// The state folder is a tmpfs of 16 MiB, in a mount namespace of the agent's own.
func TestThePodThatFillsTheDiskIsEvicted(t *testing.T) {
	testenv.RequirePrograms(t, "unshare", "mount")
	if out, err := exec.Command("unshare", "--mount", "true").CombinedOutput(); err != nil {
		testenv.Unavailable(t, "a mount namespace cannot be made here: %s", out)
	}
	r := newRig(t)
	require.NoError(t, os.Mkdir(r.path("state"), 0o700))
	r.want(r.pod("quiet", idle))
	r.start("nodefs.available<10Mi",
		"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"`, r.path("state"))
	r.untilStatus("quiet", running(0))

	r.want(r.pod("quiet", idle), r.pod("noisy", "head -c 8000000 /dev/zero; "+idle))
	r.untilMessage("noisy", "Evicted")
	noisy := r.pid("noisy", 1)
	r.until("the evicted pod to end", func() bool { return !alive(noisy) })

	// A second eviction would have followed the first at once.
	r.stop()
	require.Contains(t, r.status("quiet").Message, "shutting down")
}

func TestTheRecipeInTheDocsIsOurCrashTest(t *testing.T) {
	doc, err := os.ReadFile("../../../docs/testing.md")
	if err != nil {
		t.Skip("the docs are not in this module:", err)
	}
	source, err := os.ReadFile("crash_test.go")
	require.NoError(t, err)
	require.Contains(t, string(doc), strings.TrimPrefix(string(source), "//go:build linux\n\n"))
}

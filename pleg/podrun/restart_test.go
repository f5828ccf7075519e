package podrun_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var errDown = errors.New("it is down")

func TestAFinishedJobNeverRunsAgainAndItsStatusIsDelivered(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.failReports(errDown)
		r.want(job("job"))
		r.pass(2 * time.Minute)
		r.stop()
		r.runtime.ForgetPod("job")
		r.failReports(nil)
		r.start()
		for range 20 {
			r.want(job("job"))
			r.pass(30 * time.Second)
		}
		assert.Equal(t, podplan.Succeeded, r.lastReport().Status.Phase)
		assert.Equal(t, 1, r.starts())

		r.want(edited(job("job"), func(p *pod) { p.Version = "2" }))
		r.pass(2 * time.Minute)
		assert.Equal(t, 2, r.starts())
	})
}

func TestARestartOfTheAgentChangesNoStatus(t *testing.T) {
	p := pod{ID: "web", Containers: []container{
		{Name: "init", Role: podplan.RoleInit, Spec: spec{RunFor: time.Second}},
		{Name: "main", Readiness: &podrun.Probe{Handler: run("true"), InitialDelay: time.Minute}, PostStart: &podrun.Handler{Exec: []string{"hook"}}},
	}}
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(p)
		r.pass(time.Minute)
		r.runtime.Exit("web", "main", 3)
		r.pass(2 * time.Minute)
		before := r.lastReport().Status
		require.True(t, before.Ready())

		r.stop()
		r.runtime.Forget("web", "init")
		defer r.runtime.Hang(match{Op: podruntest.OpExec})()
		r.start(func() { assert.Equal(t, before, r.status("web")) })
		r.want(p)
		r.pass(time.Minute)
		assert.Equal(t, []podrun.Report[spec]{{Pod: p, Status: before}}, r.takeReports())
		assert.Equal(t, 3, r.starts())
	})
}

// releasingRuntime counts the calls of ReleasePod.
type releasingRuntime struct {
	*podruntest.Runtime[spec]
	released *atomic.Int32
}

func (r releasingRuntime) ReleasePod(context.Context, pleg.PodID) error {
	r.released.Add(1)
	return nil
}

func TestAFinishedPodIsReleasedByThisAgentAndTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{})
		runtime := releasingRuntime{r.runtime, new(atomic.Int32)}
		for agent := range int32(2) {
			pods, err := podrun.New(runtime, r.store, r.cfg)
			require.NoError(t, err)
			require.NoError(t, pods.Replace(job("job"), server("web")))
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			require.NoError(t, pods.Run(ctx))
			cancel()
			assert.Equal(t, agent+1, runtime.released.Load())
		}
	})
}

func TestStoredPodsRunWithoutTheControlPlane(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		r.stop()
		r.runtime.ForgetPod("web")
		r.start()
		r.pass(time.Second)
		assert.Equal(t, []string{"main"}, r.runtime.Running("web"))
	})
}

func TestACrashBetweenCreateAndStartRecovers(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		release := r.runtime.Hang(match{Op: podruntest.OpStart})
		r.want(job("job"))
		r.stop()
		release()
		require.Equal(t, pleg.StateCreated, r.runtime.Status("job").Containers[0].State)
		r.start()
		r.pass(2 * time.Minute)
		assert.Equal(t, podplan.Succeeded, r.status("job").Phase)
	})
}

func TestWithTheStoreLostWantedPodsAreAdoptedAndOthersEnded(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("wanted"), server("unwanted"), server("invalid"))
		r.stop()
		r.store = new(flakyStore)
		r.runtime.Fail(match{Op: podruntest.OpInspect, Pod: "unwanted"}, errDown)
		r.start()
		r.pass(10 * time.Minute)
		require.Len(t, r.runtime.Pods(), 3, "nothing says yet what is wanted")

		require.Error(t, r.Replace(server("wanted"), pod{ID: "invalid"}))
		r.pass(time.Second)
		r.runtime.Fail(match{Op: podruntest.OpInspect, Pod: "unwanted"}, nil)
		r.pass(time.Minute)
		assert.Equal(t, []pleg.PodID{"invalid", "wanted"}, r.runtime.Pods())
		assert.Equal(t, 3, r.starts())
		assert.True(t, r.status("wanted").Ready())
	})
}

func TestAProgramThatOnlyUpdatesHasItsStraysEndedToo(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("a"), server("b"))
		r.stop()
		r.store = new(flakyStore)
		r.start()
		require.NoError(t, r.Update(server("a")))
		r.pass(4 * time.Minute)
		assert.Len(t, r.runtime.Pods(), 2)
		r.pass(2 * time.Minute)
		assert.Equal(t, []pleg.PodID{"a"}, r.runtime.Pods())
	})
}

func TestADeletionIsCarriedOnAndReportedByTheNextAgent(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(edited(server("web"), func(p *pod) { p.Containers[0].Spec.Stubborn = true }))
		r.failReports(errDown)
		r.Delete("web")
		r.pass(time.Second)
		r.restart()
		r.pass(time.Minute)
		require.Empty(t, r.runtime.Pods())
		require.Equal(t, 1, r.records())

		r.stop()
		r.failReports(nil)
		r.start()
		last := r.lastReport()
		assert.True(t, last.Gone)
		assert.Equal(t, 137, last.Status.Container("main").Current.ExitCode)
		assert.Zero(t, r.records())
		assert.Empty(t, r.Snapshot().Pods)
	})
}

func TestAStoreThatFailsHoldsBackOnlyWhatACrashCouldRepeat(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"), job("job"))
		r.store.fail(errDown)
		r.want(server("web"), job("job"), server("new"))
		r.runtime.Exit("web", "main", 1)
		r.pass(5 * time.Minute)
		assert.Equal(t, []string{"main"}, r.runtime.Running("web"))
		assert.Empty(t, r.runtime.Running("new"))
		assert.False(t, r.status("job").Finished())
		assert.Contains(t, r.why("new"), "saving its record")

		r.store.fail(nil)
		r.pass(time.Minute)
		assert.Equal(t, []string{"main"}, r.runtime.Running("new"))
		assert.True(t, r.status("job").Finished())
	})
}

func TestAShutdownEndsCriticalPodsLastAndKeepsWhatIsWanted(t *testing.T) {
	stubborn := func(p *pod) { p.Containers[0].Spec.Stubborn = true }
	static := edited(server("static"), func(p *pod) { p.Admission.Source = eviction.SourceStatic })
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{NotDurable: true})
		r.start()
		r.want(static, edited(server("web"), stubborn), job("job"))
		r.stop()

		stops := r.runtime.Calls(podruntest.OpStop)
		require.Len(t, stops, 3)
		assert.Equal(t, pleg.PodID("static"), stops[2].Pod)
		assert.Equal(t, 30*time.Second, stops[2].At.Sub(stops[0].At))
		assert.Empty(t, r.calls(podruntest.OpRemove, podruntest.OpRemoveSandbox))
		assert.Equal(t, "NodeShutdown", r.lastReport().Status.Reason)

		r.start()
		r.pass(2 * time.Minute)
		assert.True(t, r.status("static").Ready())
		assert.True(t, r.status("web").Ready())
		assert.Equal(t, podplan.Succeeded, r.status("job").Phase)
	})
}

func TestASandboxIsNotStoppedBeforeTheRecordSaysWhy(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		r.runtime.Exit("web", "main", 1)
		r.pass(time.Second)
		r.runtime.Exit("web", "main", 1)
		r.pass(time.Second)
		r.store.slow.Store(true)
		r.want()
		assert.Zero(t, r.runtime.Count(podruntest.OpStopSandbox))
		r.pass(2 * time.Second)
		assert.Equal(t, 1, r.runtime.Count(podruntest.OpStopSandbox))
	})
}

package podrun_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

const gpu = "example.com/gpu"

func gpuJob(id pleg.PodID) pod {
	return edited(job(id), func(p *pod) { p.Admission.Requests = eviction.Resources{gpu: 1} })
}

func TestAThirdJobWaitsForOneOfTwoGPUs(t *testing.T) {
	test(t, config{Allocatable: eviction.Resources{gpu: 2}}, func(t *testing.T, r *rig) {
		r.want(gpuJob("a"), gpuJob("b"), gpuJob("c"))
		r.pass(30 * time.Second)
		assert.Equal(t, podplan.Pending, r.status("c").Phase)
		assert.Equal(t, "OutOf"+gpu, r.status("c").Reason)
		assert.Regexp(t, `^c has been waiting 30s for room on the node: .*example.com/gpu.*\ba\b.*\bb\b`, r.why("c"))
		r.pass(2 * time.Minute)
		assert.Equal(t, podplan.Succeeded, r.status("c").Phase)
		assert.Empty(t, r.status("c").Reason)
	})
}

func TestUnderAnAPIServerAPodThatDoesNotFitFails(t *testing.T) {
	test(t, config{Allocatable: eviction.Resources{gpu: 1}, ControlPlaneReplaces: true}, func(t *testing.T, r *rig) {
		r.want(gpuJob("a"), gpuJob("b"))
		r.pass(2 * time.Minute)
		r.restart()
		r.want(gpuJob("a"), gpuJob("b"))
		r.pass(2 * time.Minute)
		assert.Equal(t, podplan.Failed, r.status("b").Phase)
		assert.Equal(t, "OutOf"+gpu, r.status("b").Reason)
		assert.Equal(t, 1, r.starts())
	})
}

func TestASecondPodWaitsForAHostPort(t *testing.T) {
	listens := func(p *pod) { p.Admission.HostPorts = []eviction.HostPort{{Port: 80}} }
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(edited(server("z"), listens))
		r.want(edited(server("z"), listens), edited(server("a"), listens))
		r.restart()
		r.want(edited(server("a"), listens), edited(server("z"), listens))
		r.pass(time.Minute)
		assert.Empty(t, r.runtime.Running("a"))
		assert.Regexp(t, `room on the node: .*80.*\bz\b`, r.why("a"))
		r.want(edited(server("a"), listens))
		assert.True(t, r.status("a").Ready())
	})
}

func TestPreemption(t *testing.T) {
	for _, never := range []bool{false, true} {
		test(t, config{Allocatable: eviction.Resources{gpu: 1}}, func(t *testing.T, r *rig) {
			r.want(gpuJob("modest"))
			r.want(gpuJob("modest"), edited(gpuJob("critical"), func(p *pod) {
				p.Admission.Priority, p.Admission.NoPreempt = eviction.SystemNodeCritical, never
			}))
			r.pass(5 * time.Second)
			assert.Equal(t, never, r.status("modest").Ready())
			assert.Equal(t, !never, r.status("critical").Ready())
			r.pass(5 * time.Minute)
			assert.Equal(t, podplan.Succeeded, r.status("modest").Phase)
			assert.Equal(t, podplan.Succeeded, r.status("critical").Phase)
		})
	}
}

func diskNode() *evictiontest.Node {
	node := new(evictiontest.Node)
	node.SetCapacity(eviction.NodeFSAvailable, 100<<30)
	return node
}

func TestAnEvictedPodReturnsUnlessSomethingReplacesIt(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			node := diskNode()
			r := newRig(t, config{Node: node, ControlPlaneReplaces: replaced}, podruntest.RuntimeConfig[spec]{})
			r.start()
			static := edited(server("static"), func(p *pod) { p.Admission.Source = eviction.SourceStatic })
			r.want(server("web"), static, job("job"))
			r.pass(2 * time.Minute)

			node.SetAvailable(eviction.NodeFSAvailable, 1<<30)
			r.pass(time.Minute)
			assert.Equal(t, []pleg.PodID{"static"}, r.runtime.Pods())
			assert.Equal(t, "Evicted", r.status("web").Reason)
			assert.Equal(t, podplan.Succeeded, r.status("job").Phase)

			r.restart()
			r.pass(time.Minute)
			require.Equal(t, 3, r.starts())
			node.SetAvailable(eviction.NodeFSAvailable, 50<<30)
			r.pass(10 * time.Minute)
			assert.Equal(t, !replaced, r.status("web").Ready())
			assert.Equal(t, replaced, r.status("web").Phase == podplan.Failed)
			assert.Equal(t, podplan.Succeeded, r.status("job").Phase)
		})
	}
}

func TestRestartCriticalRestartsAStaticPodInItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := new(evictiontest.Node)
		node.SetCapacity(eviction.MemoryAvailable, 1<<30)
		r := newRig(t, config{Node: node, Eviction: eviction.Config{RestartCritical: true}}, podruntest.RuntimeConfig[spec]{})
		r.start()
		r.want(edited(server("static"), func(p *pod) { p.Admission.Source = eviction.SourceStatic }))
		node.SetPod(eviction.Pod{ID: "static"}, eviction.Usage{Memory: 1<<30 - 1})
		for i := 0; r.starts() < 2 && i < 600; i++ {
			r.pass(time.Second)
		}
		node.SetUsage("static", eviction.Usage{})
		r.pass(time.Minute)
		assert.Equal(t, 2, r.starts())
		assert.True(t, r.status("static").Ready())
	})
}

func TestAFinishedPodIsReclaimedEvenWhileItsSandboxStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := diskNode()
		r := newRig(t, config{Node: node}, podruntest.RuntimeConfig[spec]{})
		r.start()
		defer r.runtime.Hang(match{Op: podruntest.OpStopSandbox})()
		r.want(job("job"))
		r.pass(61 * time.Second)
		node.SetAvailable(eviction.NodeFSAvailable, 1<<30)
		r.pass(30 * time.Second)
		assert.Empty(t, r.runtime.Pods())
		assert.Equal(t, podplan.Succeeded, r.status("job").Phase)
	})
}

func TestAnAdoptedPodKeepsItsRoomWhileItsPredecessorIsRemovedAgain(t *testing.T) {
	named := func(p *pod) { p.Name = "trainer" }
	test(t, config{Allocatable: eviction.Resources{gpu: 1}}, func(t *testing.T, r *rig) {
		r.want(edited(server("old"), named))
		r.runtime.Fail(match{Op: podruntest.OpRemoveSandbox}, errDown)
		r.want(edited(gpuJob("new"), named))
		r.pass(5 * time.Second)
		r.stop()
		r.runtime.Fail(match{Op: podruntest.OpRemoveSandbox}, nil)
		defer r.runtime.Hang(match{Op: podruntest.OpRemoveSandbox})()
		r.start()
		r.want(edited(gpuJob("new"), named), gpuJob("rival"))
		r.pass(5 * time.Second)
		assert.Equal(t, []string{"main"}, r.runtime.Running("new"))
		assert.Empty(t, r.runtime.Running("rival"))
	})
}

func TestAPodThatAsksForMoreAfterARestartHasToFit(t *testing.T) {
	test(t, config{Allocatable: eviction.Resources{gpu: 1}}, func(t *testing.T, r *rig) {
		r.want(job("a"), gpuJob("b"))
		r.stop()
		r.start(func() { require.NoError(t, r.Replace(gpuJob("a"), gpuJob("b"))) })
		r.pass(30 * time.Second)
		assert.Empty(t, r.runtime.Running("a"))
		assert.Equal(t, "OutOf"+gpu, r.status("a").Reason)
		assert.True(t, r.status("b").Ready())
		r.pass(2 * time.Minute)
		assert.Equal(t, podplan.Succeeded, r.status("a").Phase)
	})
}

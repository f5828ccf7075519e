package podplan_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

func TestOrderOfStarting(t *testing.T) {
	r := newRig(t, pod{Sandboxed: true, Volumes: "v", Containers: []container{
		with(app("web"), withPostStart), app("worker"),
		initial("setup"), with(with(sidecar("proxy"), withPostStart), withStartup), initial("warm"),
	}})
	r.hang["PostStart proxy"], r.hang["PostStart web"] = true, true
	r.expect(r.settle(), "PrepareVolumes", "StartSandbox", "Start setup")
	assert.Equal(t, "PodInitializing", r.status().Container("web").Reason)
	assert.Equal(t, "containers with incomplete status: [setup proxy warm]", r.status().Condition(podplan.Initialized).Message)

	r.expect(r.exit("setup", 0), "Start proxy", "PostStart proxy")
	r.expect(r.release("PostStart proxy"))
	r.expect(r.probed("proxy", probe.Result{Started: true}), "Start warm")
	assert.Equal(t, podplan.Pending, r.status().Phase)
	r.expect(r.exit("warm", 0), "Start web", "PostStart web")
	r.expect(r.release("PostStart web"), "Start worker")

	assert.Equal(t, podplan.Running, r.status().Phase)
	assert.True(t, r.status().Ready())
	assert.True(t, r.status().Container("setup").Ready)
	assert.Empty(t, r.plan.Waits)
}

func TestRestartPolicies(t *testing.T) {
	in42, not42 := []podplan.Rule{{ExitCodes: []int{42}}}, []podplan.Rule{{ExitCodes: []int{42}, NotIn: true}}
	for _, c := range []struct {
		pod, own restart.Policy
		rules    []podplan.Rule
		code     int
		want     podplan.Phase
	}{
		{"", "", nil, 0, podplan.Running},
		{restart.OnFailure, "", nil, 0, podplan.Succeeded},
		{restart.OnFailure, "", nil, 1, podplan.Running},
		{restart.Never, "", nil, 1, podplan.Failed},
		{restart.Always, restart.Never, nil, 1, podplan.Failed},
		{restart.Never, restart.Always, nil, 0, podplan.Running},
		{restart.Never, restart.Never, in42, 42, podplan.Running},
		{restart.Never, restart.Never, in42, 1, podplan.Failed},
		{restart.Never, restart.Never, not42, 42, podplan.Failed},
		{restart.Never, restart.Never, not42, 0, podplan.Running},
	} {
		r := newRig(t, pod{Policy: c.pod, Containers: []container{{Name: "a", Policy: c.own, Rules: c.rules}}})
		r.settle()
		restarted := len(r.exit("a", c.code)) > 0
		assert.Equal(t, c.want, r.status().Phase, "%+v", c)
		assert.Equal(t, c.want == podplan.Running, restarted, "%+v", c)
	}
}

func TestBackoffLastsAcrossAnAgentThatRestartsAndARuntimeThatForgets(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("a"), app("b")}})
	r.settle()
	r.expect(r.exit("a", 1), "Start a")
	for _, wait := range []time.Duration{10, 20, 40, 80, 160, 300, 300} {
		wait *= time.Second
		r.exit("a", 1)
		r.restartAgent()
		b, _ := r.runtime.LatestContainer("b")
		r.runtime.Containers = []pleg.ContainerStatus{b}
		r.expect(r.after(wait - time.Millisecond))
		require.Equal(t, "CrashLoopBackOff", r.status().Container("a").Reason)
		require.Equal(t, 1, r.status().Container("a").Last.ExitCode)
		require.Equal(t, r.now.Add(time.Millisecond), r.plan.At)
		r.expect(r.after(time.Millisecond), "Start a")
	}
	assert.Equal(t, 8, r.status().Container("a").Restarts)
	r.after(11 * time.Minute)
	r.expect(r.exit("a", 1), "Start a")
}

func TestAClockThatIsSetBackDelaysNoRestart(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("a")}})
	r.settle()
	r.exit("a", 1)
	r.expect(r.exit("a", 1))
	assert.Contains(t, r.after(-time.Hour), "Start a")
}

func TestAFailedInitContainerEndsThePodAfterItsSidecars(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{sidecar("s"), initial("i"), app("a")}})
	r.hang["Stop s"] = true
	r.settle()
	r.runtime.Containers[1].Reason = "OOMKilled"
	r.expect(r.exit("i", 0), "Stop s")
	assert.Equal(t, podplan.Pending, r.status().Phase)
	r.release("Stop s")
	assert.Equal(t, podplan.Failed, r.status().Phase)
	assert.Equal(t, "PodFailed", r.status().Condition(podplan.Ready).Reason)
}

func TestANewVersionReplacesOneContainer(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{initial("i"), with(app("a"), withPreStop), app("b"), app("done")}})
	r.settle()
	r.exit("i", 0)
	r.exit("done", 0)
	for _, i := range []int{0, 1, 3} {
		r.want.Containers[i].Version = "2"
	}
	r.expect(r.settle(), "PreStop a", "Stop a", "Start a")
	assert.Equal(t, 1, r.status().Container("a").Restarts)
}

// An API server would refuse every status after one that shows such an exit as terminated.
func TestAnExitThatThePolicyDoesNotRestartShowsAsWaitingIfItIsRestarted(t *testing.T) {
	for _, policy := range []restart.Policy{restart.Never, restart.OnFailure} {
		r := newRig(t, pod{Policy: policy, Containers: []container{app("a")}})
		r.settle()
		r.hang["Stop a"], r.hang["Start a"] = true, true
		r.want.Containers[0].Version = "2"
		r.expect(r.settle(), "Stop a")
		r.exit("a", 0)
		a := r.status().Container("a")
		assert.Equal(t, podplan.StateWaiting, a.State, policy)
		assert.NotEmpty(t, a.Last.ID)
		assert.Equal(t, podplan.Running, r.status().Phase)
	}
}

func TestNoSidecarRestartsWhileTheLastAppIsStoppedForGood(t *testing.T) {
	for policy, want := range map[restart.Policy][]string{restart.Never: nil, restart.OnFailure: {"Start s"}} {
		probed := with(app("a"), func(c *container) { c.Liveness = new(podplan.Probe) })
		r := newRig(t, pod{Policy: policy, Containers: []container{sidecar("s"), with(probed, withPreStop)}})
		r.settle()
		r.hang["PreStop a"] = true
		r.expect(r.probed("a", probe.Result{Started: true, Failed: probe.Liveness}), "PreStop a")
		r.expect(r.exit("s", 1), want...)
	}
}

func TestAContainerThatIsNoLongerListedGoes(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("a"), app("b")}})
	r.settle()
	r.want.Containers = r.want.Containers[:1]
	r.expect(r.settle(), "Stop b", "Remove b")
	assert.NotContains(t, r.seen.Containers, "b")
}

func TestACreatedInstanceIsReplacedUnlessItsStartIsInProgress(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{app("a")}})
	r.hang["Start a"] = true
	r.settle()
	r.runtime.Containers = []pleg.ContainerStatus{{ID: "created", Name: "a", State: pleg.StateCreated}}
	r.expect(r.settle())
	r.restartAgent()
	r.expect(r.release("Start a"), "Remove a", "Start a")
	assert.Zero(t, r.status().Container("a").Restarts)
}

func TestALostSandbox(t *testing.T) {
	lose := func(policy, own restart.Policy) (*rig, []string) {
		r := newRig(t, pod{Sandboxed: true, Policy: policy, Containers: []container{initial("i"), app("done"), {Name: "a", Policy: own}}})
		r.settle()
		r.exit("i", 0)
		r.exit("done", 0)
		r.runtime.Sandboxes[0].State = pleg.StateExited
		return r, r.after(time.Minute)
	}
	r, did := lose(restart.OnFailure, "")
	r.expect(did, "Stop a", "StopSandbox", "StartSandbox", "Start i")
	r.expect(r.exit("i", 0), "Start a")

	r, did = lose(restart.Never, "")
	r.expect(did, "Stop a", "StopSandbox")
	assert.Equal(t, podplan.Failed, r.status().Phase)

	r, did = lose(restart.Never, restart.Always)
	r.expect(did, "Stop a", "StopSandbox", "StartSandbox", "Start i")
}

func TestAfterARebootInitContainersRunAgainAndFinishedAppsDoNot(t *testing.T) {
	r := newRig(t, pod{Policy: restart.OnFailure, Containers: []container{initial("i"), app("done"), app("a")}})
	r.settle()
	r.exit("i", 0)
	r.exit("done", 0)
	r.restartAgent()
	r.runtime = pleg.PodStatus{}
	r.expect(r.settle(), "Start i")
	r.expect(r.exit("i", 0), "Start a")
	assert.Equal(t, "ContainerStatusUnknown", r.status().Container("a").Last.Reason)
}

func TestAFailedPullBacksOffAndDelaysNoOtherContainer(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("bad"), app("good")}})
	r.fail["Start bad"] = &podplan.StartError{Reason: podplan.ReasonPullFailed, Err: errors.New("not found")}
	r.expect(r.settle(), "Start bad", "Start good")
	assert.Equal(t, "ErrImagePull", r.status().Container("bad").Reason)
	r.expect(r.after(r.plan.At.Sub(r.now)))
	assert.Equal(t, "ImagePullBackOff", r.status().Container("bad").Reason)
	assert.Equal(t, epoch.Add(10*time.Second), r.plan.At)

	r.hang["Start bad"] = true
	r.expect(r.after(8*time.Second), "Start bad")
	r.expect(r.exit("good", 1), "Start good")
	r.release("Start bad")
	assert.Equal(t, r.now.Add(20*time.Second), r.plan.Waits[0].Until)

	r.want.Containers[0].Version = "2"
	delete(r.fail, "Start bad")
	r.expect(r.settle(), "Start bad")
}

func TestAnActionThatChangesNothingIsRetriedWithABackoff(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("a")}})
	r.settle()
	leftover := pleg.ContainerStatus{ID: "old", Name: "x", State: pleg.StateCreated}
	r.runtime.Containers = append(r.runtime.Containers, leftover)
	r.seen.Update(r.runtime, r.now)
	plan := podplan.Next(r.want, r.seen, r.now)
	r.seen = plan.Observed
	r.seen.Done(plan.Begin[0], "", nil, r.now)
	r.expect(r.settle())
	assert.Contains(t, r.plan.Waits[0].For, "changed nothing")
	r.expect(r.after(time.Second), "Remove x")
}

func TestAnUnreadableInstanceStaysAsItWas(t *testing.T) {
	r := newRig(t, pod{Containers: []container{app("a")}})
	r.settle()
	before := r.status()
	r.runtime.Containers[0].State, r.runtime.Containers[0].StatusError = pleg.StateUnknown, "timeout"
	r.expect(r.after(time.Hour))
	assert.Equal(t, before, r.status())

	r.runtime.Containers[0].StatusError = ""
	r.expect(r.settle(), "Stop a", "Start a")
}

func TestReadinessGates(t *testing.T) {
	r := newRig(t, pod{ReadinessGates: map[string]bool{"lb": false}, Containers: []container{app("a")}})
	r.settle()
	assert.True(t, r.status().Condition(podplan.ContainersReady).True)
	assert.Equal(t, "ReadinessGatesNotReady", r.status().Condition(podplan.Ready).Reason)
	r.want.ReadinessGates = map[string]bool{"lb": true}
	r.after(time.Minute)
	assert.Equal(t, podplan.Condition{Type: podplan.Ready, True: true, Since: r.now}, r.status().Condition(podplan.Ready))
	assert.Equal(t, epoch, r.status().Condition(podplan.ContainersReady).Since)
}

func TestTerminationMessagesShareTheirRoom(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{app("a"), app("b"), app("c"), app("d")}})
	r.settle()
	r.runtime.Containers[0].Message = strings.Repeat("x", 4<<10)
	r.exit("a", 1)
	assert.Len(t, r.status().Container("a").Current.Message, 3<<10)
}

func TestTheSandboxConditionSaysWhatIsWrong(t *testing.T) {
	why := func(sandboxes ...pleg.SandboxStatus) string {
		r := newRig(t, pod{Sandboxed: true, Containers: []container{app("a")}})
		r.runtime.Sandboxes, r.hang = sandboxes, map[string]bool{"StartSandbox": true, "StopSandbox": true, "RemoveSandbox": true}
		r.settle()
		c := r.status().Condition(podplan.PodReadyToStartContainers)
		require.Equal(t, c.Reason == "", c.True)
		return c.Reason + ": " + c.Message
	}
	first, second := pleg.SandboxStatus{ID: "0", State: pleg.StateRunning}, pleg.SandboxStatus{ID: "1", Attempt: 1, State: pleg.StateRunning}
	require.Equal(t, ": ", why(first))
	require.Equal(t, "PodSandboxNotReady: no pod sandbox exists", why())
	require.Equal(t, "PodSandboxNotReady: pod sandbox is not ready", why(pleg.SandboxStatus{ID: "0", State: pleg.StateExited}))
	require.Equal(t, "PodSandboxNotReady: multiple pod sandboxes are ready and need to be reconciled", why(first, second))
}

func TestAMistypedPolicyStartsNothingAndIsNamed(t *testing.T) {
	r := newRig(t, pod{Policy: "never", Containers: []container{app("a")}})
	r.expect(r.settle())
	assert.Contains(t, r.plan.Waits[0].For, `in place of "never"`)
}

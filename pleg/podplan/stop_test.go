package podplan_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

func meshPod() pod {
	return pod{Sandboxed: true, Volumes: "v", Containers: []container{
		sidecar("first"), with(sidecar("second"), withPreStop), with(app("a"), withPreStop), app("b"),
	}}
}

func TestOrderOfStopping(t *testing.T) {
	r := newRig(t, meshPod())
	r.settle()
	r.hang["PreStop a"], r.hang["Stop second"] = true, true
	r.expect(r.end(podplan.EndFinished, time.Minute), "PreStop a", "Stop b", "PreStop second")
	r.expect(r.release("PreStop a"), "Stop a", "Stop second")
	assert.Equal(t, podplan.Running, r.status().Phase)
	r.expect(r.release("Stop second"), "Stop first", "StopSandbox", "ReleaseVolumes")
	assert.True(t, r.plan.Stopped)
	assert.Equal(t, podplan.Failed, r.status().Phase)
}

func TestAShortenedGraceCutsHooksAndStops(t *testing.T) {
	r := newRig(t, meshPod())
	r.settle()
	for _, action := range []string{"PreStop a", "Stop a", "Stop b", "Stop first", "Stop second"} {
		r.hang[action] = true
	}
	r.end(podplan.EndFinished, time.Hour)
	r.expect(r.end(podplan.EndFinished, 2*time.Hour))
	r.expect(r.end(podplan.EndFinished, 5*time.Second), "cancel Stop b", "Stop b")
	assert.Equal(t, epoch.Add(5*time.Second), r.pending[len(r.pending)-1].Deadline)
	assert.Equal(t, epoch.Add(5*time.Second), r.plan.At)
	r.expect(r.after(5*time.Second), "cancel PreStop a", "Stop a", "Stop second", "Stop first")
}

func TestTheEndCancelsAPullAndAPostStartHook(t *testing.T) {
	for action, want := range map[string][]string{
		"Start a":     {"cancel Start a"},
		"PostStart a": {"cancel PostStart a", "Stop a"},
	} {
		r := newRig(t, pod{Containers: []container{with(app("a"), withPostStart)}})
		r.hang[action] = true
		r.settle()
		r.expect(r.end(podplan.EndFinished, time.Minute), want...)
		assert.True(t, r.plan.Stopped)
	}
}

func TestAFailedProbeStopsOneContainerWithItsOwnGrace(t *testing.T) {
	probed := with(with(app("a"), withPreStop), func(c *container) { c.Liveness = &podplan.Probe{Grace: time.Hour} })
	r := newRig(t, pod{Policy: restart.OnFailure, Containers: []container{probed, app("b")}})
	r.settle()
	r.hang["Stop a"] = true
	r.expect(r.probed("a", probe.Result{Started: true, Failed: probe.Liveness}), "PreStop a", "Stop a")
	assert.Equal(t, epoch.Add(time.Hour), r.pending[0].Deadline)
	r.expect(r.exit("a", 0), "Start a")
}

func TestAFailedPostStartHookStopsTheContainer(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{with(with(app("a"), withPostStart), withPreStop)}})
	r.fail["PostStart a"] = probe.ErrNotRun
	r.expect(r.settle(), "Start a", "PostStart a")
	r.fail["PostStart a"] = errors.New("exit code 1")
	r.expect(r.after(time.Second), "PostStart a", "PreStop a", "Stop a")
	assert.Equal(t, podplan.Failed, r.status().Phase)
}

func TestAJobEndsItsSidecarsWhoseExitsDoNotCount(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Sandboxed: true, Containers: []container{sidecar("s"), app("job")}})
	r.settle()
	r.expect(r.exit("s", 1), "Start s")
	r.expect(r.exit("job", 0), "Stop s", "StopSandbox")
	final := r.status()
	assert.Equal(t, podplan.Succeeded, final.Phase)

	r.restartAgent()
	r.runtime = pleg.PodStatus{}
	r.want.Containers[1].Version = "2"
	r.expect(r.after(time.Hour))
	assert.Equal(t, final, r.status())
}

func TestActiveDeadline(t *testing.T) {
	r := newRig(t, pod{ActiveDeadline: time.Minute, Containers: []container{app("a")}})
	r.settle()
	assert.Equal(t, epoch.Add(time.Minute), r.plan.At)
	r.restartAgent()
	r.expect(r.after(time.Minute), "Stop a")
	assert.Equal(t, podplan.Failed, r.status().Phase)
	assert.Equal(t, "DeadlineExceeded", r.status().Reason)
}

func TestAPauseInterruptsAJobAndDoesNotFailIt(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Sandboxed: true, Containers: []container{initial("i"), app("done"), app("job")}})
	r.settle()
	r.exit("i", 0)
	r.exit("done", 0)
	r.expect(r.end(podplan.EndPaused, time.Second), "Stop job", "StopSandbox")
	assert.Equal(t, podplan.Pending, r.status().Phase)

	r.restartAgent()
	r.runtime = pleg.PodStatus{}
	r.expect(r.settle())
	r.seen.Resume()
	r.expect(r.settle(), "StartSandbox", "Start i")
	r.expect(r.exit("i", 0), "Start job")
	r.exit("job", 0)
	assert.Equal(t, podplan.Succeeded, r.status().Phase)
}

func TestAPodThatResumesIsPendingUntilItsAppsRun(t *testing.T) {
	r := newRig(t, pod{Sandboxed: true, Containers: []container{app("a")}})
	r.settle()
	r.end(podplan.EndPaused, time.Second)
	r.hang["Start a"] = true
	r.seen.Resume()
	r.expect(r.after(time.Minute), "StartSandbox", "Start a")
	assert.Equal(t, podplan.Pending, r.status().Phase)
}

func TestAJobThatFailedJustBeforeAPauseHasFailed(t *testing.T) {
	r := newRig(t, pod{Policy: restart.Never, Containers: []container{app("job")}})
	r.settle()
	r.hang["Stop job"] = true
	r.after(time.Minute)
	r.end(podplan.EndPaused, time.Second)
	r.exitID(r.runtime.Containers[0].ID, 1)
	r.runtime.Containers[0].FinishedAt = r.now.Add(-time.Millisecond)
	r.settle()
	assert.Equal(t, podplan.Failed, r.status().Phase)
}

func TestTheNextAgentGivesTheGraceAgainAndRunsNoHookTwice(t *testing.T) {
	r := newRig(t, pod{Containers: []container{with(app("a"), withPreStop)}})
	r.settle()
	r.hang["Stop a"] = true
	r.expect(r.end(podplan.EndFinished, time.Minute), "PreStop a", "Stop a")
	r.restartAgent()
	r.expect(r.after(time.Hour), "Stop a")
	assert.Equal(t, r.now.Add(time.Minute), r.pending[0].Deadline)
}

func TestSidecarsDoNotWaitForAnInitContainerToStop(t *testing.T) {
	r := newRig(t, pod{Containers: []container{sidecar("s"), initial("i"), app("a")}})
	r.settle()
	r.hang["Stop i"] = true
	r.expect(r.end(podplan.EndFinished, time.Minute), "Stop i", "Stop s")
}

func TestAFinishedPodDoesNotWaitForItsNextContainer(t *testing.T) {
	reasons := func(containers ...container) (reasons []string) {
		r := newRig(t, pod{Containers: containers})
		r.hang["Start first"] = true
		r.settle()
		r.end(podplan.EndFailed, time.Minute)
		for _, c := range r.status().Containers {
			reasons = append(reasons, string(c.State)+" "+c.Reason+c.Current.Reason)
		}
		return reasons
	}
	const lost = "terminated ContainerStatusUnknown"
	assert.Equal(t, []string{lost, lost}, reasons(app("first"), app("second")))
	assert.Equal(t, []string{lost, "waiting PodInitializing"}, reasons(initial("first"), app("second")))
}

func TestAnEndingWithNoGraceHasThePods(t *testing.T) {
	r := newRig(t, pod{Grace: time.Minute, Containers: []container{app("a")}})
	r.settle()
	r.hang["Stop a"] = true
	r.end(podplan.EndFinished, 0)
	assert.Equal(t, epoch.Add(time.Minute), r.pending[0].Deadline)
}

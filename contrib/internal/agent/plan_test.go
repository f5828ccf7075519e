package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

// statusOf reads words such as "s0=running" for a sandbox, and "app1@s0=exit3"
// for attempt 1 of the container app. A state may end in "!" for a failed liveness
// probe, or in "?" for a status that could not be read.
func statusOf(words string) observed {
	status := observed{Verdicts: verdicts{}}
	for word := range strings.FieldsSeq(words) {
		instance, state, _ := strings.Cut(word, "=")
		id, sandbox, isContainer := strings.Cut(instance, "@")
		state, failed := strings.CutSuffix(state, "!")
		state, unread := strings.CutSuffix(state, "?")
		c := pleg.ContainerStatus{
			ID: id, Name: id[:len(id)-1], Attempt: int(id[len(id)-1] - '0'), SandboxID: sandbox, State: pleg.State(state),
		}
		if _, err := fmt.Sscanf(state, "exit%d", &c.ExitCode); err == nil {
			c.State = pleg.StateExited
		}
		if failed {
			status.Verdicts[id] = probe.Result{Failed: probe.Liveness}
		}
		if unread {
			c.StatusError = "broken"
		}
		if isContainer {
			status.Containers = append(status.Containers, c)
		} else {
			status.Sandboxes = append(status.Sandboxes, pleg.SandboxStatus{ID: id, Attempt: c.Attempt, State: c.State})
		}
	}
	return status
}

func describe(p plan) string {
	var steps []string
	for _, c := range p.stop {
		steps = append(steps, "stop "+c.ID)
	}
	for _, c := range slices.Concat(p.remove, p.obsolete) {
		steps = append(steps, "remove "+c.ID)
	}
	for _, id := range p.obsoleteSandboxes {
		steps = append(steps, "remove "+id)
	}
	if p.newSandbox {
		steps = append(steps, fmt.Sprint("start s", p.sandbox.Attempt))
	}
	for _, s := range p.start {
		steps = append(steps, fmt.Sprint("start ", s.spec.Name, s.Attempt))
	}
	return strings.Join(steps, ", ")
}

func TestPlanAndPhase(t *testing.T) {
	const (
		always, onFailure, never = v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever
		initialized              = "s0=running init0@s0=exit0 "
	)
	for _, tc := range []struct {
		policy v1.RestartPolicy
		status string
		plan   string
		phase  v1.PodPhase
	}{
		{always, "", "start s0, start init0", v1.PodPending},
		{always, "s0=running init0@s0=running", "", v1.PodPending},
		{always, "s0=running init0@s0=exit1", "start init1", v1.PodPending},
		{never, "s0=running init0@s0=exit1", "", v1.PodFailed},
		{always, initialized, "start app0", v1.PodPending},
		{always, initialized + "app0@s0=created", "remove app0", v1.PodPending},
		{always, initialized + "app0@s0=running", "", v1.PodRunning},
		{always, initialized + "app0@s0=exit0", "start app1", v1.PodRunning},
		{onFailure, initialized + "app0@s0=exit0", "", v1.PodSucceeded},
		{onFailure, initialized + "app0@s0=exit2", "start app1", v1.PodRunning},
		{never, initialized + "app0@s0=exit2", "", v1.PodFailed},
		{always, initialized + "app2@s0=running app0@s0=exit1 app1@s0=exit1", "remove app0", v1.PodRunning},

		// A probe fails.
		{always, initialized + "app0@s0=running!", "stop app0", v1.PodRunning},
		{onFailure, initialized + "app0@s0=exit0!", "start app1", v1.PodRunning},
		{never, initialized + "app0@s0=exit137!", "", v1.PodFailed},

		// The runtime cannot say.
		{always, initialized + "app0@s0=running?", "", v1.PodRunning},
		{always, initialized + "app0@s0=unknown?", "", v1.PodRunning},
		{never, initialized + "app0@s0=unknown?", "", v1.PodRunning},
		{always, initialized + "app0@s0=unknown", "stop app0, remove app0", v1.PodPending},

		// An init container is unreadable, or has been removed, after the others have started.
		{always, "s0=running init0@s0=unknown? app0@s0=exit1", "start app1", v1.PodRunning},
		{always, "s0=running app0@s0=running", "", v1.PodRunning},
		{never, "s0=running app0@s0=running", "", v1.PodRunning},

		// The sandbox dies.
		{always, "s0=exited init0@s0=exit0 app0@s0=running", "stop app0", v1.PodRunning},
		{always, "s0=exited init0@s0=exit0 app0@s0=exit137", "start s1, start init1", v1.PodRunning},
		{always, "s0=exited s1=running init0@s0=exit0", "start init1", v1.PodPending},
		{always, "s0=exited s1=running", "remove s0, start init0", v1.PodPending},
		{never, "s0=exited init0@s0=exit0", "", v1.PodFailed},
		{never, "s0=exited init0@s0=exit0 app0@s0=exit0", "", v1.PodSucceeded},
		{never, "s0=exited", "start s1, start init0", v1.PodPending},
	} {
		spec := &v1.PodSpec{
			RestartPolicy: tc.policy, InitContainers: []v1.Container{{Name: "init"}}, Containers: []v1.Container{{Name: "app"}},
		}
		status := statusOf(tc.status)
		assert.Equal(t, tc.plan, describe(makePlan(spec, status, restart.Backoff{}, time.Now())), "%s: %s", tc.policy, tc.status)
		assert.Equal(t, tc.phase, phase(spec, status), "%s: %s", tc.policy, tc.status)
	}
}

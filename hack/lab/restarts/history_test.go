package restarts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/restart"
)

const name = "app"

// kubelet is the kubelet's policy function and its backoff. The method that joins
// them is not exported, so decide makes the same calls, with the same settings.
type kubelet struct {
	clock   *testingclock.FakeClock
	backoff *flowcontrol.Backoff
}

func newKubelet() kubelet {
	clock := testingclock.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	backoff := flowcontrol.NewFakeBackOff(10*time.Second, 5*time.Minute, clock)
	backoff.HasExpiredFunc = func(exit, lastRestart time.Time, _ time.Duration) bool {
		return exit.Sub(lastRestart) > 10*time.Minute
	}
	return kubelet{clock, backoff}
}

func (k kubelet) decide(policy v1.RestartPolicy, last pleg.ContainerStatus) restart.Decision {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: policy}}
	status := &kubecontainer.PodStatus{ContainerStatuses: []*kubecontainer.Status{
		{Name: name, State: kubecontainer.ContainerStateExited, ExitCode: last.ExitCode},
	}}
	if !kubecontainer.ShouldContainerBeRestarted(logr.Discard(), &v1.Container{Name: name}, pod, status) {
		return restart.Decision{Action: restart.ActionNever}
	}
	if k.backoff.IsInBackOffSince(name, last.FinishedAt) {
		return restart.Decision{Action: restart.ActionWait, Attempt: last.Attempt + 1, At: last.FinishedAt.Add(k.backoff.Get(name))}
	}
	k.backoff.Next(name, last.FinishedAt)
	return restart.Decision{Action: restart.ActionStart, Attempt: last.Attempt + 1}
}

// runTime is mostly short, so that backoffs reach their maximum, and often at the
// edge of a reset.
func runTime(rng *rand.Rand) time.Duration {
	switch rng.IntN(12) {
	case 0:
		return 10*time.Minute + time.Duration(rng.IntN(3)-1)
	case 1:
		return time.Duration(rng.Int64N(int64(time.Hour)))
	}
	return time.Duration(rng.Int64N(int64(time.Minute)))
}

// Ours sees only what is left in the runtime once the obsolete instances have gone.
func TestSameDecisionsAsTheKubelet(t *testing.T) {
	policies := []v1.RestartPolicy{v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever}
	seen := map[restart.Action]int{}
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		policy := policies[rng.IntN(len(policies))]
		peer := newKubelet()
		var ours restart.Backoff
		var status pleg.PodStatus

		for attempt := range 40 {
			last := pleg.ContainerStatus{
				ID: fmt.Sprint(attempt), Name: name, Attempt: attempt,
				State: pleg.StateExited, ExitCode: rng.IntN(20), StartedAt: peer.clock.Now(),
			}
			peer.clock.Step(runTime(rng))
			last.FinishedAt = peer.clock.Now()
			status.Containers = append(status.Containers, last)
			obsolete := ours.Obsolete(status)
			status.Containers = slices.DeleteFunc(status.Containers, func(c pleg.ContainerStatus) bool {
				return slices.Contains(obsolete, c)
			})
			require.LessOrEqual(t, len(status.Containers), 3)

			want := restart.Decision{Action: restart.ActionWait}
			for want.Action == restart.ActionWait {
				// The agent looks when the wait is over, or at a random time.
				if !want.At.IsZero() && rng.IntN(2) == 0 {
					peer.clock.SetTime(want.At)
				} else {
					peer.clock.Step(time.Duration(rng.Int64N(int64(15 * time.Second))))
				}
				want = peer.decide(policy, last)
				got := ours.Decide(restart.Policy(policy), status, name, peer.clock.Now())
				require.Equal(t, want, got, "seed %d, attempt %d", seed, attempt)
				seen[want.Action]++
			}
			if want.Action == restart.ActionNever {
				break
			}
		}
	}
	require.Len(t, seen, 3)
	t.Log("decisions compared:", seen)
}

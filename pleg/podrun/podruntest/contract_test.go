package podruntest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var contract = podruntest.Contract[behavior]{
	ExitCode: 3,
	Pod: func(id pleg.PodID) podrun.Pod[behavior] {
		return podrun.Pod[behavior]{ID: id, Containers: []podrun.Container[behavior]{
			{Name: "serves", Spec: behavior{StopAfter: time.Second, Commands: map[string]podruntest.Command{
				"false": {ExitCode: 1}, "no-such-command": {ExitCode: 127}, "sleep": {RunFor: time.Hour},
			}}},
			{Name: "fails", Spec: behavior{RunFor: time.Millisecond, ExitCode: 3}},
			{Name: "stubborn", Spec: behavior{IgnoreSIGTERM: true}},
		}}
	},
}

func TestOurRuntimeKeepsTheContract(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, podruntest.CheckRuntime(t.Context(), newRuntime(), contract))
		require.NoError(t, podruntest.CheckRuntime(t.Context(), newRuntime().WithSandboxes(), contract))
	})
}

// flawed is a runtime with one flaw, which is named as the check should name it.
type flawed struct {
	*podruntest.Runtime[behavior]
	flaw string
}

func (f flawed) StartContainer(ctx context.Context, c podrun.Instance[behavior]) (string, error) {
	switch f.flaw {
	case "was started with":
		c.Version = ""
	case "has two instances":
		if last, ok := f.Status(c.Pod.ID).LatestContainer(c.Name); ok {
			c.Attempt = last.Attempt + 1
		}
	case "should have exited with 3":
		c.Spec.ExitCode = 0
	}
	return f.Runtime.StartContainer(ctx, c)
}

func (f flawed) Stop(ctx context.Context, id string, grace time.Duration) error {
	switch f.flaw {
	case "should be exited":
		if grace > time.Second {
			return nil
		}
	case "killed before its grace period":
		grace = 0
	case "the earliest deadline should hold":
		if grace == time.Second && f.Count(podruntest.OpStop) < 6 {
			grace = time.Hour
		}
	}
	return f.Runtime.Stop(ctx, id, grace)
}

func (f flawed) Remove(ctx context.Context, id string) error {
	before := len(f.Status("contract-1").Containers)
	err := f.Runtime.Remove(ctx, id)
	if f.flaw == "an unknown instance should be no error" && len(f.Status("contract-1").Containers) == before {
		return errors.New("not found")
	}
	return err
}

func (f flawed) ExecContainer(ctx context.Context, id string, command []string, timeout time.Duration) (int, error) {
	code, err := f.Runtime.ExecContainer(ctx, id, command, timeout)
	if f.flaw == "should return its exit code and no error" && code != 0 {
		err = errors.New("exit status 1")
	}
	return code, err
}

func (f flawed) List(ctx context.Context) ([]pleg.Pod, error) {
	if f.flaw == "and List shows" {
		return nil, nil
	}
	return f.Runtime.List(ctx)
}

func TestTheContractNamesEachFlawAndCleansUp(t *testing.T) {
	for _, flaw := range []string{
		"was started with", "has two instances", "should have exited with 3", "should be exited", "and List shows",
		"killed before its grace period", "the earliest deadline should hold", "an unknown instance should be no error",
		"should return its exit code and no error",
	} {
		synctest.Test(t, func(t *testing.T) {
			rt := flawed{newRuntime(), flaw}
			require.ErrorContains(t, podruntest.CheckRuntime(t.Context(), rt, contract), flaw)
			require.Empty(t, rt.Pods(), flaw)
		})
	}
}

// byName makes an instance's ID of its name and attempt, and forgets the pod.
type byName struct{ podrun.Table }

func (r *byName) StartContainer(_ context.Context, c podrun.Instance[behavior]) (string, error) {
	id := fmt.Sprint(c.Name, "/", c.Attempt)
	r.Set(c.Pod.ID, pleg.ContainerStatus{ID: id, Name: c.Name, Attempt: c.Attempt, Version: c.Version, State: pleg.StateRunning})
	return id, nil
}

func (r *byName) Stop(context.Context, string, time.Duration) error { return nil }

func (r *byName) Remove(_ context.Context, id string) error {
	r.Delete(id)
	return nil
}

func TestTheContractNamesAnIDThatTwoPodsShare(t *testing.T) {
	require.ErrorContains(t, podruntest.CheckRuntime(t.Context(), new(byName), contract), `two pods have the one ID "serves/2"`)
}

package attach_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

// failOnce starts a backoff for the call that f makes.
func failOnce(t *testing.T, d *fake, faults attachtest.Faults, f func() error) {
	t.Helper()
	require.NoError(t, d.SetFaults(faults))
	require.ErrorIs(t, f(), attachtest.ErrInjected)
	require.NoError(t, d.SetFaults(attachtest.Faults{}))
}

func TestAttachInBackoffDoesNotUndoALaterDetach(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		attachN1 := func() error { return try(t.Context(), a, exclusive("n1")) }
		failOnce(t, d, attachtest.Faults{LostReplyRate: 1}, attachN1)
		first, repeat := background(attachN1), background(attachN1)
		require.NoError(t, a.Detach(t.Context(), exclusive("n1")))
		require.ErrorIs(t, <-first, attach.ErrSuperseded)
		require.ErrorIs(t, <-repeat, attach.ErrSuperseded)
		require.Empty(t, d.Nodes("v"))
		require.Equal(t, 1, a.Snapshot().Operations.Backoffs[0].Failures, "being superseded is no failure")
		require.NoError(t, attachN1())
	})
}

func TestDetachInBackoffDoesNotUndoALaterAttach(t *testing.T) {
	// After a refusal the table answers the attach, and after a lost request the driver does.
	for _, faults := range []attachtest.Faults{{RefusalRate: 1}, {LostRequestRate: 1}} {
		bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
			detachN1 := func() error { return a.Detach(t.Context(), exclusive("n1")) }
			require.NoError(t, try(t.Context(), a, exclusive("n1")))
			failOnce(t, d, faults, detachN1)
			earlier := background(detachN1)
			require.NoError(t, try(t.Context(), a, exclusive("n1")))
			require.ErrorIs(t, <-earlier, attach.ErrSuperseded)
			require.Equal(t, []string{"n1"}, d.Nodes("v"))
			require.Equal(t, attach.StateAttached, state(a, "n1"))
		})
	}
}

func TestRepeatedAttachRunsBeforeALaterDetach(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		ctx, cancel := context.WithCancel(t.Context())
		first := background(func() error { return try(ctx, a, exclusive("n1")) })
		repeat := background(func() error { return try(t.Context(), a, exclusive("n1")) })
		detach := background(func() error { return a.Detach(t.Context(), exclusive("n1")) })
		cancel()
		require.ErrorIs(t, <-first, context.Canceled)
		require.NoError(t, <-detach)
		require.NoError(t, <-repeat)
		require.Empty(t, d.Nodes("v"))
		require.Zero(t, a.Snapshot())
	})
}

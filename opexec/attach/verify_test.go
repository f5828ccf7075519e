package attach_test

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

func TestRestoreConflictingHolders(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		require.NoError(t, a.Restore(
			attach.Attachment{Volume: "v", Node: "n1", Mode: attach.ReadWriteOnce, State: attach.StateAttached, Metadata: attach.Metadata{"lun": "1"}},
			attach.Attachment{Volume: "v", Node: "n2", Mode: attach.ReadWriteOnce, State: attach.StateAttaching}))
		require.Equal(t, attach.StateUncertain, state(a, "n2"))
		metadata, err := a.Attach(t.Context(), exclusive("n1"))
		require.NoError(t, err)
		require.Equal(t, attach.Metadata{"lun": "1"}, metadata)
		require.ErrorIs(t, try(t.Context(), a, exclusive("n2")), attach.ErrConflict)
		require.Zero(t, d.Calls())
		require.NoError(t, a.Detach(t.Context(), exclusive("n1")))
		require.NoError(t, try(t.Context(), a, exclusive("n2")))
	})
}

func TestVerify(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, d *fake) {
		d.Put("v", "fine", attach.ReadOnlyMany)
		d.Put("v", "stranger", attach.ReadOnlyMany)
		require.NoError(t, a.Restore(
			attach.Attachment{Volume: "v", Node: "fine", State: attach.StateAttached},
			attach.Attachment{Volume: "v", Node: "lost", State: attach.StateAttached},
			attach.Attachment{Volume: "v", Node: "doubtful"},
			attach.Attachment{Volume: "w", Node: "n", State: attach.StateAttached}))
		before := a.Holders("")

		require.NoError(t, d.SetFaults(attachtest.Faults{LostReplyRate: 1}))
		_, err := a.Verify(t.Context(), "")
		require.ErrorIs(t, err, attachtest.ErrInjected)
		require.Equal(t, before, a.Holders(""), "a partial listing was applied")

		require.NoError(t, d.SetFaults(attachtest.Faults{}))
		mismatches, err := a.Verify(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, "[{v lost missing} {v stranger unexpected} {w n unlisted}]", fmt.Sprint(mismatches))
		require.Equal(t, "[{v doubtful  uncertain map[]} {v fine  attached map[]} {v lost  uncertain map[]} {v stranger  foreign map[]} {w n  attached map[]}]",
			fmt.Sprint(a.Holders("")))

		d.Remove("v", "stranger")
		mismatches, err = a.Verify(t.Context(), "v")
		require.NoError(t, err)
		require.Empty(t, mismatches)
		require.Empty(t, state(a, "stranger"))
		require.Equal(t, attachtest.Calls{List: 3}, d.Calls())
	})
}

func TestListingThatSkipsAVolumeKeepsItsForeignHolder(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, _ *fake) {
		require.NoError(t, a.Restore(attach.Attachment{Volume: "v", Node: "n1", State: attach.StateForeign}))
		mismatches, err := a.Verify(t.Context(), "")
		require.NoError(t, err)
		require.ErrorIs(t, try(t.Context(), a, exclusive("n2")), attach.ErrConflict)
		require.Equal(t, []attach.Mismatch{{Volume: "v", Node: "n1", Kind: attach.MismatchUnlisted}}, mismatches)
	})
}

// attachedOnly lists only the volumes that are attached somewhere.
type attachedOnly struct{ *fake }

func (d attachedOnly) ListAttachments(ctx context.Context, volume string) (attach.Listing, error) {
	listing, err := d.fake.ListAttachments(ctx, volume)
	maps.DeleteFunc(listing, func(_ string, nodes []string) bool { return len(nodes) == 0 })
	return listing, err
}

func TestVolumeThatListingsKeepLeavingOutBecomesUncertain(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, _ *attacher, d *fake) {
		a, err := attach.New(attachedOnly{d}, attach.Config{})
		require.NoError(t, err)
		verify := func() string {
			mismatches, _ := a.Verify(t.Context(), "")
			return fmt.Sprint(mismatches, " ", state(a, "n1"))
		}
		require.NoError(t, try(t.Context(), a, exclusive("n1")))

		d.Remove("v", "n1")
		require.Equal(t, "[{v n1 unlisted}] attached", verify())
		d.Put("v", "n1", attach.ReadWriteOnce)
		require.Equal(t, "[] attached", verify())
		d.Remove("v", "n1")
		require.Equal(t, "[{v n1 unlisted}] attached", verify(), "a listing that has the volume restarts the count")
		require.NoError(t, d.SetFaults(attachtest.Faults{LostReplyRate: 1}))
		require.Equal(t, "[] attached", verify(), "a failed listing does not count")
		require.NoError(t, d.SetFaults(attachtest.Faults{}))
		require.Equal(t, "[{v n1 missing}] uncertain", verify())

		require.ErrorIs(t, try(t.Context(), a, exclusive("n2")), attach.ErrConflict)
		require.NoError(t, try(t.Context(), a, exclusive("n1")))
		require.Equal(t, []string{"n1"}, d.Nodes("v"))
	})
}

func TestForeignHolderThatListingsKeepLeavingOutIsForgotten(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, _ *attacher, d *fake) {
		a, err := attach.New(attachedOnly{d}, attach.Config{})
		require.NoError(t, err)
		verify := func() attach.State {
			_, err := a.Verify(t.Context(), "")
			require.NoError(t, err)
			return state(a, "n1")
		}
		for range 2 { // a listing that has the volume restarts the count
			d.Put("v", "n1", attach.ReadWriteOnce)
			require.Equal(t, attach.StateForeign, verify())
			d.Remove("v", "n1")
			require.Equal(t, attach.StateForeign, verify())
			require.Equal(t, attach.StateForeign, verify())
		}
		require.Empty(t, verify())
		require.NoError(t, try(t.Context(), a, exclusive("n2")))
	})
}

func TestVerifyKeepsWhatFinishedMeanwhile(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, a *attacher, _ *fake) {
		require.NoError(t, try(t.Context(), a, exclusive("n1")))
		detached := background(func() error { return a.Detach(t.Context(), exclusive("n1")) })
		time.Sleep(time.Second)
		mismatches, err := a.Verify(t.Context(), "")
		require.NoError(t, err)
		require.NoError(t, <-detached)
		require.Empty(t, mismatches)
		require.Zero(t, a.Snapshot())
	})
}

func TestHooks(t *testing.T) {
	var got []string
	bubble(t, attach.Config{Hooks: attach.Hooks{
		OnCall:        func(name string, took time.Duration, _ error) { got = append(got, fmt.Sprint(name, " ", took)) },
		OnConflict:    func(mode attach.Mode) { got = append(got, string(mode)) },
		OnMismatch:    func(kind attach.MismatchKind) { got = append(got, string(kind)) },
		OnForceDetach: func() { got = append(got, "forced") },
	}}, func(t *testing.T, a *attacher, _ *fake) {
		require.NoError(t, try(t.Context(), a, exclusive("n1")))
		require.Error(t, try(t.Context(), a, exclusive("n2")))
		a.ForceDetach("v", "n1")
		_, err := a.Verify(t.Context(), "")
		require.NoError(t, err)
	})
	require.Equal(t, []string{"attach 18s", "ReadWriteOnce", "forced", "list 18s", "unexpected"}, got)
}

func TestFailingHooksChangeNothing(t *testing.T) {
	for _, fail := range []func(){func() { panic("hook") }} {
		bubble(t, attach.Config{Hooks: attach.Hooks{
			OnCall:        func(string, time.Duration, error) { fail() },
			OnConflict:    func(attach.Mode) { fail() },
			OnMismatch:    func(attach.MismatchKind) { fail() },
			OnForceDetach: fail,
		}}, func(t *testing.T, a *attacher, _ *fake) {
			require.NoError(t, try(t.Context(), a, exclusive("n1")))
			require.ErrorIs(t, try(t.Context(), a, exclusive("n2")), attach.ErrConflict)
			require.True(t, a.ForceDetach("v", "n1"))
			mismatches, err := a.Verify(t.Context(), "")
			require.NoError(t, err)
			require.Len(t, mismatches, 1)
		})
	}
}

func TestANewAttacherListsBeforeItsFirstExclusiveAttach(t *testing.T) {
	bubble(t, attach.Config{}, func(t *testing.T, _ *attacher, d *fake) {
		d.Put("v", "old", attach.ReadWriteOnce)
		a, err := attach.New(d, attach.Config{})
		require.NoError(t, err)

		require.NoError(t, d.SetFaults(attachtest.Faults{LostReplyRate: 1}))
		require.ErrorIs(t, try(t.Context(), a, exclusive("0")), attach.ErrFinal)
		retryAt, _ := a.BackoffUntil("v", "0")
		require.NotZero(t, retryAt)

		require.NoError(t, d.SetFaults(attachtest.Faults{}))
		for _, err := range together(5, func(i int) error { return try(t.Context(), a, exclusive(fmt.Sprint(i))) }) {
			require.ErrorIs(t, err, attach.ErrConflict)
		}
		require.NoError(t, a.Detach(t.Context(), exclusive("old")))
		require.NoError(t, try(t.Context(), a, exclusive("0")))
		require.Equal(t, attachtest.Calls{List: 2, Detach: 1, Attach: 1}, d.Calls())
	})
}

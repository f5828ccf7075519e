package startupmonitortest_test

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

func onDisk(t *testing.T) *staticpod.Store {
	dir := t.TempDir()
	layout := staticpod.Layout{TargetName: "app", ManifestsDir: filepath.Join(dir, "m"), ResourceDir: filepath.Join(dir, "r")}
	store, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{NoSync: true})
	require.NoError(t, err)
	return store
}

func checkAny(t *testing.T, store staticpod.Installer) error {
	return startupmonitortest.CheckAnyStore(t.Context(), store, func(name string) (int, error) {
		return store.Install(t.Context(), startupmonitortest.Manifest(name))
	})
}

type forgetsRefusals struct{ *startupmonitortest.Store }

func (s forgetsRefusals) Promote(ctx context.Context, live startupmonitor.Live) error {
	return errors.Join(s.Store.Promote(ctx, live), s.Clear(ctx, live.Revision-1))
}

func TestCheckAnyStore(t *testing.T) {
	require.NoError(t, checkAny(t, new(startupmonitortest.Store)))
	require.NoError(t, checkAny(t, onDisk(t)))
	require.ErrorContains(t, checkAny(t, forgetsRefusals{new(startupmonitortest.Store)}), "refused content")
}

type neverPromotes struct{ *startupmonitortest.Store }

func (neverPromotes) Promote(context.Context, startupmonitor.Live) error { return nil }

func TestScriptCatchesABrokenStore(t *testing.T) {
	require.ErrorContains(t, checkAny(t, neverPromotes{new(startupmonitortest.Store)}), "Promote")
}

// The fake shares the real store's rules, and none of its files.
func FuzzStoresAgree(f *testing.F) {
	f.Add([]byte{0, 1, 8, 2, 8, 3, 8, 4, 8, 1, 16, 2})
	f.Add([]byte{0, 8, 2, 16, 2, 6, 5, 16, 6, 0, 7, 0})
	f.Fuzz(func(t *testing.T, ops []byte) {
		fake, disk := new(startupmonitortest.Store), onDisk(t)
		for i, op := range ops[:min(len(ops), 40)] {
			require.Equal(t, apply(t, fake, op), apply(t, disk, op), "step %d", i)
			want, got := fake.Snapshot(), disk.Snapshot()
			want.Live.Install, want.Live.UID = got.Live.Install, got.Live.UID // both opaque
			require.Equal(t, want, got, "step %d", i)
		}
	})
}

// apply returns which sentinel the operation ended with.
func apply(t *testing.T, store staticpod.Installer, op byte) error {
	ctx := t.Context()
	live, err := store.Live(ctx)
	require.NoError(t, err)
	watched := max(live.Revision, live.FallbackFor)
	switch kind := op % 8; {
	case kind == 0 || watched == 0:
		_, err = store.Install(ctx, startupmonitortest.Manifest(strconv.Itoa(int(op/8%3))))
	case kind == 1 && live.FallbackFor == 0:
		err = store.Promote(ctx, live)
	case kind == 2 && live.FallbackFor == 0:
		_, err = store.FallBack(ctx, live, "Reason", "message")
	case kind == 3 || kind == 7:
		err = store.SetRecord(ctx, watched, startupmonitor.Record{Failed: true, Refused: kind == 3, Install: live.Install, Verdict: startupmonitor.OutcomeFellBack})
	case kind == 4:
		err = store.Clear(ctx, watched)
	case kind == 5:
		_, err = store.FallBack(ctx, startupmonitor.Live{Revision: watched, Install: "stale"}, "", "")
	default:
		err = store.RemoveMonitor(ctx, live)
	}
	for _, sentinel := range []error{startupmonitor.ErrSuperseded, startupmonitor.ErrNoFallback, startupmonitor.ErrRefused} {
		if errors.Is(err, sentinel) {
			return sentinel
		}
	}
	require.NoError(t, err)
	return nil
}

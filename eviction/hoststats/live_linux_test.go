package hoststats_test

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

func TestLiveMemory(t *testing.T) {
	o, err := hoststats.New(hoststats.Config{})
	require.NoError(t, err)
	obs, err := o.Observe(t.Context(), eviction.Memory)
	if errors.Is(err, errors.ErrUnsupported) && os.Getenv("PODRIG_E2E") != "required" {
		t.Skip(err)
	}
	require.NoError(t, err)
	var info syscall.Sysinfo_t
	require.NoError(t, syscall.Sysinfo(&info))
	got := obs.Signals[eviction.MemoryAvailable]
	assert.Positive(t, got.Available)
	assert.Less(t, got.Available, got.Capacity, "this test uses some")
	assert.LessOrEqual(t, got.Capacity, int64(info.Totalram)*int64(info.Unit))
}

func TestLivePIDs(t *testing.T) {
	o, err := hoststats.New(hoststats.Config{})
	require.NoError(t, err)
	obs, err := o.Observe(t.Context(), eviction.PIDs)
	require.NoError(t, err)
	got := obs.Signals[eviction.PIDAvailable]
	assert.Positive(t, got.Available)
	assert.Less(t, got.Available, got.Capacity)
}

func TestLiveFilesystems(t *testing.T) {
	observe := func(imageFS string) (eviction.Observation, error) {
		o, err := hoststats.New(hoststats.Config{NodeFS: t.TempDir(), ImageFS: imageFS})
		require.NoError(t, err)
		return o.Observe(t.Context(), eviction.EphemeralStorage)
	}
	obs, err := observe(t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, eviction.LayoutSingle, obs.Layout)
	got := obs.Signals[eviction.NodeFSAvailable]
	assert.Positive(t, got.Available)
	assert.LessOrEqual(t, got.Available, got.Capacity)

	obs, err = observe("/proc")
	require.NoError(t, err)
	assert.Equal(t, eviction.LayoutSeparate, obs.Layout)
	assert.NotContains(t, obs.Signals, eviction.ImageFSInodesFree, "procfs counts no inodes")

	obs, err = observe(t.TempDir() + "/gone")
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Contains(t, obs.Signals, eviction.NodeFSAvailable)
}

func BenchmarkObserveMemory(b *testing.B) {
	o, err := hoststats.New(hoststats.Config{})
	require.NoError(b, err)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := o.Observe(b.Context(), eviction.Memory); err != nil {
			b.Fatal(err)
		}
	}
}

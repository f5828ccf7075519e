package hoststats

import (
	"context"
	"io/fs"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestFilesystems(t *testing.T) {
	root := filesystem{1, eviction.Reading{Available: 1, Capacity: 10}, eviction.Reading{Available: 2, Capacity: 20}}
	full := filesystem{device: 2, bytes: eviction.Reading{Capacity: 30}} // and it counts no inodes
	mounts := map[string]filesystem{"/": root, "/same": root, "/images": full}
	for name, c := range map[string]struct {
		cfg           Config
		layout        eviction.Layout
		image, layers filesystem
	}{
		"no images":       {Config{}, eviction.LayoutSingle, filesystem{}, filesystem{}},
		"same device":     {Config{ImageFS: "/same", LayersOnNodeFS: true}, eviction.LayoutSingle, root, root},
		"separate":        {Config{ImageFS: "/images"}, eviction.LayoutSeparate, full, full},
		"split":           {Config{ImageFS: "/images", LayersOnNodeFS: true}, eviction.LayoutSplit, full, root},
		"imagefs missing": {Config{ImageFS: "/gone"}, eviction.LayoutSeparate, filesystem{}, filesystem{}},
	} {
		t.Run(name, func(t *testing.T) {
			c.cfg.FS = fstest.MapFS{}
			o, err := New(c.cfg)
			require.NoError(t, err)
			o.statFS = func(path string) (filesystem, error) {
				if found, ok := mounts[path]; ok {
					return found, nil
				}
				return filesystem{}, fs.ErrNotExist
			}
			obs, err := o.Observe(t.Context(), eviction.EphemeralStorage)
			assert.Equal(t, c.cfg.ImageFS == "/gone", err != nil, err)
			assert.Equal(t, c.layout, obs.Layout)
			for prefix, want := range map[eviction.Signal]filesystem{"nodefs": root, "imagefs": c.image, "containerfs": c.layers} {
				assert.Equal(t, want.bytes, obs.Signals[prefix+".available"], prefix)
				assert.Equal(t, want.inodes, obs.Signals[prefix+".inodesFree"], prefix)
			}
			for signal, reading := range obs.Signals {
				assert.NotZero(t, reading, signal)
			}
		})
	}
}

func TestHungFilesystemHoldsOneGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, err := New(Config{FS: fstest.MapFS{}, NodeFS: "/nfs"})
		require.NoError(t, err)
		var calls atomic.Int64
		recovered := make(chan struct{})
		o.statFS = func(string) (filesystem, error) {
			n := calls.Add(1)
			<-recovered
			return filesystem{bytes: eviction.Reading{Available: n, Capacity: 9}}, nil
		}
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := o.Observe(ctx, eviction.EphemeralStorage)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, "nodefs /nfs")
		}
		assert.EqualValues(t, 1, calls.Load())
		close(recovered)
		obs, err := o.Observe(t.Context(), eviction.EphemeralStorage)
		require.NoError(t, err)
		assert.EqualValues(t, 2, obs.Signals[eviction.NodeFSAvailable].Available, "a new read, not the one that hung")
	})
}

//go:build unix

package linkstore_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/disktest"
	"github.com/podrig/podrig/startupmonitor/linkstore"
)

const (
	memLink     = "/srv/app"
	lastRelease = 3 // it is broken
)

// machine has a store on a disk in memory, and a service that runs what was
// behind the link when it was last activated.
type machine struct {
	t       *testing.T
	disk    *disktest.FS
	store   *linkstore.Store
	running int
}

func newMachine(t *testing.T, files *disktest.FS, running int) *machine {
	m := &machine{t: t, disk: files, running: running}
	var err error
	m.store, err = linkstore.New(linkstore.Layout{Link: memLink, Dir: "/var/store"}, linkstore.Config{
		Activate: func(context.Context, sm.Live) (err error) {
			m.running, err = m.behindLink()
			return err
		},
		Hooks: linkstore.Hooks{OnDamagedState: func(_ string, cause error) { t.Errorf("torn state: %v", cause) }},
	})
	require.NoError(t, err)
	m.store.SetFileSystem(files)
	return m
}

// behindLink returns the release that the link leads to, if that is whole.
// Release 0 is one file, and the others are folders.
func (m *machine) behindLink() (int, error) {
	view := m.disk.WithoutFaults()
	if data, _ := view.ReadFile(memLink); string(data) == "release 0" {
		return 0, nil
	}
	program, _ := view.ReadFile(memLink + "/bin/app")
	config, _ := view.ReadFile(memLink + "/app.conf")
	info, err := view.Stat(memLink + "/bin/app")
	var n int
	if _, scanErr := fmt.Sscanf(string(program), "release %d.", &n); err != nil || scanErr != nil || info.Mode() != 0o755 || string(config) != string(program) {
		return 0, fmt.Errorf("the link leads to a torn release: %q, %q", program, config)
	}
	return n, nil
}

// roll installs release n and watches it to the end. After an error it is the restart
// too, where an install is left to the monitor once it has switched the link.
func (m *machine) roll(n int) error {
	ctx := m.t.Context()
	live, err := m.store.Live(ctx)
	if err != nil {
		return err
	}
	if max(live.Revision, live.FallbackFor) != n {
		if _, err := m.store.Install(ctx, fmt.Sprint("/build/", n), ""); err != nil {
			return err
		}
	}
	monitor, err := sm.New(m.store, sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
		if m.running != n {
			m.t.Errorf("release %d is watched, but %d was activated last", n, m.running)
		}
		return sm.Status{Revision: n, Ready: true, Hopeless: n == lastRelease}, nil
	}), sm.Config{Revision: n, NoStabilityWindow: true, StoreRetryTimeout: 1})
	if err != nil {
		return err
	}
	if _, err := monitor.Run(ctx); err != nil {
		return err
	}
	_, err = m.store.Prune(ctx, 1)
	return err
}

// diskBefore returns the files from which release n is rolled out.
func diskBefore(t *testing.T, n int) *disktest.FS {
	files := disktest.New()
	require.NoError(t, files.Mkdir("/srv"))
	require.NoError(t, files.Create(memLink, []byte("release 0"), 0o600))
	for release := 1; release <= n; release++ {
		dir := fmt.Sprint("/build/", release)
		require.NoError(t, disk.MkdirAll(files, dir+"/bin"))
		require.NoError(t, files.Create(dir+"/bin/app", fmt.Appendf(nil, "release %d.", release), 0o755))
		require.NoError(t, files.Symlink("bin/app", dir+"/app.conf"))
		if release < n {
			require.NoError(t, newMachine(t, files, release-1).roll(release))
		}
	}
	return files
}

func TestEveryStepFailsInTurn(t *testing.T) {
	for name, plan := range disktest.Plans("srv") {
		t.Run(name, func(t *testing.T) {
			for n := 1; n <= lastRelease; n++ { // an adoption, a promotion, a fallback
				files, step := diskBefore(t, n), 0
				for cutOff(t, files, n, step, plan) {
					step++
				}
				require.Greater(t, step, 100)
			}
		})
	}
}

// cutOff reports whether the rollout of n got as far as the step.
func cutOff(t *testing.T, files *disktest.FS, n, step int, plan disktest.Plan) bool {
	m := newMachine(t, files.SyncedCopy(), n-1)
	check := func() {
		if live, err := m.behindLink(); err != nil || live != n && live != n-1 {
			t.Fatalf("release %d, step %d: release %d is live: %v", n, step, live, err)
		}
	}
	reached, err := plan.Run(m.disk, step, check, func() error { return m.roll(n) })
	if err != nil {
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.NoError(t, m.roll(n), "release %d, step %d", n, step)
	}

	m.disk.PowerCut(func(string) bool { return false }) // a finished job is durable
	good, fallbackFor := n, 0
	if n == lastRelease {
		good, fallbackFor = n-1, n
	}
	live, err := m.behindLink()
	require.NoError(t, err)
	now := m.store.Snapshot()
	require.Equal(t, []int{good, good, good, good, fallbackFor},
		[]int{live, m.running, now.Live.Revision, now.LastKnownGood, now.Live.FallbackFor}, "release %d, step %d", n, step)
	record, err := m.store.Record(t.Context(), n)
	require.NoError(t, err)
	require.LessOrEqual(t, record.Attempts, 1, "a restart is no new attempt")
	return reached
}

func TestFallsBackOnAFullDisk(t *testing.T) {
	m := newMachine(t, diskBefore(t, lastRelease), lastRelease-1)
	_, err := m.store.Install(t.Context(), fmt.Sprint("/build/", lastRelease), "")
	require.NoError(t, err)
	m.disk.Fault = disktest.Full
	require.NoError(t, m.roll(lastRelease))
	require.Equal(t, lastRelease-1, m.running)
	require.Equal(t, "Unrecorded", m.store.Snapshot().Live.Reason)
}

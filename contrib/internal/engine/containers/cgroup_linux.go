package containers

import (
	"os"
	"path"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"
)

// nodeCgroups implements Cgroups for both versions and both drivers.
type nodeCgroups struct{}

func (nodeCgroups) Create(cgroup string, cpuShares int64) error {
	resources := &cgroups.Resources{
		CpuShares: uint64(cpuShares),
		CpuWeight: cgroups.ConvertCPUSharesToCgroupV2Value(uint64(cpuShares)),
		// The runtime restricts each container's devices.
		SkipDevices: true,
	}
	m, err := managerOf(cgroup, resources)
	if err != nil {
		return err
	}
	const noProcess = -1
	if err := m.Apply(noProcess); err != nil {
		return err
	}
	return m.Set(resources)
}

func (nodeCgroups) Remove(cgroup string) error {
	m, err := managerOf(cgroup, &cgroups.Resources{SkipDevices: true})
	if err != nil {
		return err
	}
	// A runtime that dies while it starts a sandbox can forget the sandbox's process.
	pids, _ := m.GetAllPids() // Destroy fails for any that this misses
	for _, pid := range pids {
		if pid > 0 { // one in another PID namespace shows as zero
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return m.Destroy()
}

func (nodeCgroups) List(cgroup string) ([]string, error) {
	// A slice is a folder like any other, so listing it needs no systemd.
	m, err := manager.New(&cgroups.Cgroup{Path: cgroup, Resources: &cgroups.Resources{SkipDevices: true}})
	if err != nil {
		return nil, err
	}
	dir := m.Path("cpu")
	if writable := unix.Access(dir, unix.W_OK) == nil; !writable {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (nodeCgroups) Unified() bool { return cgroups.IsCgroup2UnifiedMode() }

func managerOf(cgroup string, resources *cgroups.Resources) (cgroups.Manager, error) {
	if path.Ext(cgroup) != ".slice" {
		return manager.New(&cgroups.Cgroup{Path: cgroup, Resources: resources})
	}
	parent, name := path.Base(path.Dir(cgroup)), path.Base(cgroup)
	return manager.New(&cgroups.Cgroup{Systemd: true, Parent: parent, Name: name, Resources: resources})
}

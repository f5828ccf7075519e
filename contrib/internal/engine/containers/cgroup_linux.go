package containers

import (
	"path"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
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
	return m.Destroy()
}

func (nodeCgroups) Unified() bool { return cgroups.IsCgroup2UnifiedMode() }

func managerOf(cgroup string, resources *cgroups.Resources) (cgroups.Manager, error) {
	if path.Ext(cgroup) != ".slice" {
		return manager.New(&cgroups.Cgroup{Path: cgroup, Resources: resources})
	}
	parent, name := path.Base(path.Dir(cgroup)), path.Base(cgroup)
	return manager.New(&cgroups.Cgroup{Systemd: true, Parent: parent, Name: name, Resources: resources})
}

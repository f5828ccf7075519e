package cri

import (
	"os"
	"path"
	"sync"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// setMu makes calls of Manager.Set take turns. On cgroup v1 they write a global
// of the library, which it does not guard.
var setMu sync.Mutex

// nodeCgroups implements cgroupTree for both versions and both drivers.
type nodeCgroups struct{}

func (nodeCgroups) create(cgroup string, limits *runtimeapi.LinuxContainerResources) error {
	resources := &cgroups.Resources{
		CpuShares: uint64(limits.GetCpuShares()),
		// Linear, as a kubelet's, so that pods' weights are in the ratio of their requests.
		CpuWeight: uint64(1 + (limits.GetCpuShares()-minShares)*9999/(maxShares-minShares)),
		CpuPeriod: uint64(limits.GetCpuPeriod()),
		CpuQuota:  limits.GetCpuQuota(),
		Memory:    limits.GetMemoryLimitInBytes(),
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
	setMu.Lock()
	defer setMu.Unlock()
	return m.Set(resources)
}

func (nodeCgroups) remove(cgroup string) error {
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

func (nodeCgroups) list(cgroup string) ([]string, error) {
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

func (c nodeCgroups) limitsSwap(cgroup string) bool {
	file := path.Join("/sys/fs/cgroup/memory", cgroup, "memory.memsw.limit_in_bytes")
	if c.unified() {
		file = path.Join("/sys/fs/cgroup", cgroup, "memory.swap.max")
	}
	_, err := os.Stat(file)
	return err == nil
}

func (nodeCgroups) unified() bool { return cgroups.IsCgroup2UnifiedMode() }

func managerOf(cgroup string, resources *cgroups.Resources) (cgroups.Manager, error) {
	if path.Ext(cgroup) != ".slice" {
		return manager.New(&cgroups.Cgroup{Path: cgroup, Resources: resources})
	}
	parent, name := path.Base(path.Dir(cgroup)), path.Base(cgroup)
	return manager.New(&cgroups.Cgroup{Systemd: true, Parent: parent, Name: name, Resources: resources})
}

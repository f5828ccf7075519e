// Package hoststats reads how much memory, disk and PIDs a Linux node has left, for
// package eviction. It needs no privileges.
//
//	host, err := hoststats.New(hoststats.Config{NodeFS: stateDir})
//	...
//	manager, err := eviction.New(host, evictor, eviction.Config{})
//
// [Observer.Usage] and [FolderUsage] measure one pod. On other systems the package
// builds, and [New] returns [errors.ErrUnsupported].
//
// # What is read
//
//	memory.available             the node's capacity less its working set
//	allocatableMemory.available  the same, for Config.PodsCgroup
//	*fs.available                the bytes that an unprivileged user may still write
//	*fs.inodesFree               the free inodes
//	pid.available                the least that the machine and the node's cgroups allow
//	memory.stall                 the full total in the node's memory.pressure
//
// The node is the machine, within the limits of the agent's systemd unit or container if
// pods run there. [Config.Cgroup] can name another cgroup. Where several limits apply,
// the one with the least room counts.
//
// A working set is the memory that the kernel cannot take back. So page cache and
// reclaimable slab are free, and a node whose cache has become too small shows in
// memory.stall. Huge pages are left out of both the capacity and the working set, and swap
// counts for nothing. For the whole machine, what is available is the kernel's own
// estimate, MemAvailable, which also allows for socket buffers and page tables.
//
// The machine allows min(pid_max, threads-max) − tasks more PIDs, and a cgroup allows
// pids.max − pids.current.
//
// Stalls need the memory controller on cgroup v2, and Linux 5.2 or later with PSI.
// Elsewhere none is reported, and that is no error. The kernel counts only the wait for
// pages that it had taken to be in active use, and only while no other task of the node
// could run in their place, so busy pods dilute a stall. With the multi-generational LRU
// switched on, Linux 6.1 counts no stall for a file that was warmed with read(2).
//
// A file that is missing, malformed or over 4 MiB is an error, never a zero. A filesystem
// that does not count inodes, such as btrfs, gives no reading of them.
//
// # Waking
//
// An Observer is an [eviction.Watcher]. On cgroup v1 and v2, the kernel asks for a sample
// when memory is reclaimed for a limit that all pods share. v2 also does when a stall begins,
// and v1 as the usage nears the limit. These notifications need write access to the cgroup's
// files, except v2's for reclaim. No limit or other setting is changed.
//
// cgroup v2 says nothing of growth below the limit, which only samples see. Where a pod
// can use up the threshold within eviction's Config.MinSamplePeriod, lower that.
//
// # Cgroups
//
// Version 1, version 2 and hybrid hosts all work, mounted in the usual places under
// /sys/fs/cgroup. A cgroup is named by its path from the top of what is mounted
// there, such as "/kubepods.slice", on any version. In a container that top is the
// container's own cgroup, unless [Config.FS] leads to the host's files.
package hoststats

// Package hoststats observes a Linux node, or one cgroup of it, for package
// eviction. Reading needs no privileges. On other systems it builds, and [New] returns
// [errors.ErrUnsupported].
//
// # What is read
//
//	memory.available             capacity − working set, of Config.Cgroup
//	allocatableMemory.available  the same, of Config.PodsCgroup
//	*fs.available                the bytes that an unprivileged user may still write
//	*fs.inodesFree               the free inodes
//	pid.available                the least that the machine and those cgroups allow
//	memory.stall                 the full total in Config.Cgroup's memory.pressure
//
// A cgroup's capacity is the least of its memory limit, its ancestors' limits, and
// the node's memory less huge pages. What its siblings use of an ancestor's limit is
// not seen, so observe the cgroup that has the limit. Its working set is its usage,
// with what the kernel holds for it, less inactive page cache. Swap counts for nothing.
//
// The root cgroup does not count the kernel's memory, such as socket buffers. So what
// the whole machine has available is the kernel's own estimate, MemAvailable, less
// active page cache. Reclaimable slab is always free there.
//
// The machine allows min(pid_max, threads-max) − tasks more PIDs. Config.Cgroup,
// Config.PodsCgroup and each of their ancestors allow pids.max − pids.current.
//
// Stalls need the memory controller on cgroup v2, and Linux 5.2 or later with PSI.
// Elsewhere none is reported, and that is no error. The kernel counts only the wait for
// pages that it had taken to be in active use, and only while no other task of the node
// could run in their place, so busy pods dilute a stall. With the multi-generational LRU
// switched on, Linux 6.1 counts no stall for a file that was warmed with read(2).
//
// A file that is missing or malformed is an error, never a zero. A filesystem that
// does not count inodes, such as btrfs, gives no reading of them.
//
// # Waking
//
// An Observer is an [eviction.Watcher]. On either version the kernel wakes it when memory
// is reclaimed for a limit that all pods share. Version 2 also wakes it when a stall
// begins, and version 1 as the usage nears the limit. All but version 2's reclaim need
// the right to write to the cgroup's files. No limit or other setting is changed.
//
// Version 2 says nothing of growth below the limit, which only samples see. Where a pod
// can use up the threshold within eviction's Config.MinSamplePeriod, lower that.
//
// # Cgroups
//
// Version 1, version 2 and hybrid hosts all work, mounted in the usual places under
// /sys/fs/cgroup. A cgroup is named by its path from the top of what is mounted
// there, such as "/kubepods.slice", on any version. In a container that top is the
// container's own cgroup, unless [Config.FS] leads to the host's files.
package hoststats

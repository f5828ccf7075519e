// Package hoststats observes a Linux node, or one cgroup of it, for package
// eviction. It needs no privileges. On other systems it builds, and [New] returns
// [errors.ErrUnsupported].
//
// # What is read
//
//	memory.available             capacity − working set, of Config.Cgroup
//	allocatableMemory.available  the same, of Config.PodsCgroup
//	*fs.available                the bytes that an unprivileged user may still write
//	*fs.inodesFree               the free inodes
//	pid.available                min(pid_max, threads-max) − tasks, of the whole node
//
// A cgroup's capacity is the least of its memory limit, its ancestors' limits, and
// the node's memory less huge pages. What its siblings use of an ancestor's limit is
// not seen, so observe the cgroup that has the limit. Its working set is its usage
// less inactive page cache. Swap counts for nothing.
//
// A file that is missing or malformed is an error, never a zero. A filesystem that
// does not count inodes, such as btrfs, gives no reading of them.
//
// # Cgroups
//
// Version 1, version 2 and hybrid hosts all work, mounted in the usual places under
// /sys/fs/cgroup. A cgroup is named by its path from the top of what is mounted
// there, such as "/kubepods.slice", on any version. In a container that top is the
// container's own cgroup, unless [Config.FS] leads to the host's files.
package hoststats

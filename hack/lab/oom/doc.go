// Package oom tests eviction and hoststats on a real kernel, with processes for pods.
//
// # Against the kernel's OOM killer
//
// In a memory cgroup of 512 MiB, a static pod holds 128 MiB and an ordinary pod grows.
// The threshold is 100Mi, with no hard grace. Each iteration is one run. As root:
//
//	go test ./oom -run '^$' -bench . -benchtime 20x -timeout 20m
//
// The cgroups are made under the test's own, and removed. On cgroup v2 the test has
// to be alone in its cgroup, so add:
//
//	-exec 'systemd-run --scope -p Delegate=yes'
//
// # In the virtual machine
//
// The scenes (leaks, stalls, and what only looks like them) and most tests of hoststats
// need cgroup v2 and a slow disk, and some exhaust the machine. They skip anywhere but
// under hack/with-cgroup2. ".ci/run vm" runs them, and hack/compare-oom plays the same
// scenes under systemd-oomd and earlyoom.
package oom

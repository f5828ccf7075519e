// Package oom measures whether eviction acts before the kernel's OOM killer does.
//
// In a real memory cgroup of 512 MiB, a static pod holds 128 MiB and an ordinary pod
// grows by 200 MiB a second. The threshold is 100Mi, with no hard grace. One
// benchmark samples as the Manager does by default, and the other every 10 seconds.
// Each iteration is one run. As root:
//
//	go test ./oom -run '^$' -bench . -benchtime 20x -timeout 20m
//
// The cgroups are made under the test's own, and removed. On cgroup v2 the test has
// to be alone in its cgroup, so add:
//
//	-exec 'systemd-run --scope -p Delegate=yes'
package oom

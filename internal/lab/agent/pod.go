//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	v1 "k8s.io/api/core/v1"
)

const (
	image         = "localhost/busybox:test"
	revisionLabel = "revision"
)

// pod is one revision of a shell pod, which succeeds on SIGTERM or when its
// sleep ends.
type pod struct {
	name string
	// revision is unique in a run. It is the length of the sleep too, by which
	// the process can be found.
	revision string
}

func (b *bench) newPod() pod {
	b.serial++
	return pod{name: fmt.Sprint("pod-", b.serial), revision: fmt.Sprint(100_000 + b.serial)}
}

func (b *bench) successor(p pod) pod { return pod{name: p.name, revision: b.newPod().revision} }

func (p pod) command() []string {
	return []string{"/bin/sh", "-c", "trap 'exit 0' TERM; /bin/sleep " + p.revision + " & wait; exit 0"}
}

func (p pod) manifest() *v1.Pod {
	m := &v1.Pod{Spec: v1.PodSpec{
		HostNetwork: true, RestartPolicy: v1.RestartPolicyNever,
		Containers: []v1.Container{{Name: "app", Image: image, ImagePullPolicy: v1.PullNever, Command: p.command()}},
	}}
	m.APIVersion, m.Kind, m.Name, m.Labels = "v1", "Pod", p.name, map[string]string{revisionLabel: p.revision}
	return m
}

// sleeper returns the PID of the pod's sleep, or zero. Once that runs, the
// shell has its trap. Call it only in the run's own PID namespace.
func (p pod) sleeper() int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); string(line) == "/bin/sleep\x00"+p.revision+"\x00" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	return 0
}

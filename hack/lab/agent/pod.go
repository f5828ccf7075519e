//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
	// probed gives it a readiness probe, which connects to the agent's own port.
	probed bool
}

func (b *bench) newPod() pod {
	b.serial++
	return pod{name: fmt.Sprint("pod-", b.serial), revision: fmt.Sprint(100_000 + b.serial), probed: !b.process}
}

func (b *bench) successor(p pod) pod {
	p.revision = b.newPod().revision
	return p
}

func (p pod) command() []string {
	return []string{"/bin/sh", "-c", "trap 'exit 0' TERM; /bin/sleep " + p.revision + " & wait; exit 0"}
}

func (p pod) manifest() *v1.Pod {
	m := &v1.Pod{Spec: v1.PodSpec{
		HostNetwork: true, RestartPolicy: v1.RestartPolicyNever,
		Containers: []v1.Container{{Name: "app", Image: image, ImagePullPolicy: v1.PullNever, Command: p.command()}},
	}}
	if p.probed {
		agent := netip.MustParseAddrPort(agentAddress)
		connect := &v1.TCPSocketAction{Host: agent.Addr().String(), Port: intstr.FromInt32(int32(agent.Port()))}
		m.Spec.Containers[0].ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: connect}}
	}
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

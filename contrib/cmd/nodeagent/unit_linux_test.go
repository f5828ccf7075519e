package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/contrib/internal/testenv"
)

func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

// awaitShell waits until a script succeeds, at the pace of an emulated machine.
func awaitShell(t *testing.T, script string) {
	t.Helper()
	require.Eventually(t, func() bool { return exec.Command("sh", "-ec", script).Run() == nil }, 3*time.Minute, time.Second, script)
}

func TestUnitFile(t *testing.T) {
	if _, err := os.Stat("/run/systemd/system"); err != nil || os.Getenv("PODRIG_VM") == "" {
		t.Skip("this needs VM_INIT=systemd go test -exec hack/with-cgroup2")
	}
	const unit, pods = "/sys/fs/cgroup/system.slice/nodeagent.service", "/etc/nodeagent/pods"
	sh(t, `useradd --system nodeagent
		install "$1" /usr/local/bin/nodeagent
		install -m644 nodeagent.service /etc/systemd/system
		mkdir /etc/systemd/system/nodeagent.service.d; mkdir -m777 /run/pods
		printf '[Service]\nMemoryMax=600M\nTasksMax=200\n' >/etc/systemd/system/nodeagent.service.d/limits.conf
		systemctl start nodeagent`, testenv.Build(t, "github.com/podrig/podrig/contrib/cmd/nodeagent"))
	defer func() {
		if t.Failed() {
			t.Log(sh(t, "journalctl -u nodeagent -o cat | cut -c1-300 | grep -v '^\\s' | head -n 150"))
		}
	}()
	began := time.Now()
	scene := func(name string) { t.Logf("%3.0fs %s", time.Since(began).Seconds(), name) }
	property := func(name string) string { return sh(t, `systemctl show --value -p "$1" nodeagent`, name) }
	put := func(name, script, memory string) {
		pod := rig.Pod(name, rig.Shell("main", "echo $$$$ >>/run/pods/"+name+"; "+script))
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		if memory != "" {
			pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse(memory)}
			pod.Spec.PriorityClassName = "system-node-critical"
		}
		require.NoError(t, rig.Put("/run/pods", pod))
		sh(t, `install -m644 "$1" "$2/.new"; mv "$2/.new" "$3"`, rig.File("/run/pods", name), pods, rig.File(pods, name))
		awaitShell(t, "test -s /run/pods/"+name)
	}
	kernelKills := func() string { return sh(t, `grep '^oom_kill ' "$1/memory.events"`, unit) }
	requireUndisturbed := func(restarts string) {
		t.Helper()
		sh(t, `test "$(wc -l </run/pods/keeper)" = 1; kill -0 "$(cat /run/pods/keeper)"`)
		require.Equal(t, []string{"active", restarts}, []string{property("ActiveState"), property("NRestarts")})
	}

	scene("once started, it is ready")
	answer, err := http.Get("http://" + defaultAddress + "/readyz")
	require.NoError(t, err)
	answer.Body.Close()
	require.Equal(t, http.StatusOK, answer.StatusCode)
	put("keeper", `trap 'sleep 1; echo >/run/pods/flushed; exit' TERM; sleep 3600 & wait`, "200Mi")

	scene("a restart restarts no pod")
	agent := property("MainPID")
	sh(t, "systemctl restart nodeagent")
	require.NotEqual(t, agent, property("MainPID"))
	agent, restarted := property("MainPID"), time.Now()
	requireUndisturbed("0")

	scene("the kernel's OOM kill of one pod stops no other")
	put("victim", "exec sleep 3600", "")
	sh(t, "echo f >/proc/sysrq-trigger")
	awaitShell(t, `! kill -0 "$(cat /run/pods/victim)"`)
	require.Equal(t, "oom_kill 1", kernelKills())

	// Each hog stops between the default threshold and the limit.
	for _, hog := range []struct{ name, signal, script string }{
		{"memory", "memory.available", `size=200
			while awk '/^(anon|shmem) / { n += $2 } END { exit n > 510 * 2^20 }' ` + unit + `/memory.stat; do
				size=$((size + 20)); fallocate -l ${size}M /dev/shm/hog
			done; sleep 3600`},
		{"tasks", "pid.available", `mkfifo /run/pods/never
			while read -r n <` + unit + `/pids.current; [ "$n" -lt 192 ]; do read -r _ </run/pods/never & done; wait`},
	} {
		scene("eviction watches the limit on " + hog.name)
		put(hog.name, hog.script, "")
		awaitShell(t, fmt.Sprintf(`! kill -0 "$(head -n1 /run/pods/%s)"`, hog.name))
		why := sh(t, `nodeagent why "$1"`, hog.name)
		require.Contains(t, why, hog.signal)
		require.Equal(t, "oom_kill 1", kernelKills())
		require.NoError(t, os.Remove(rig.File(pods, hog.name)))
		if hog.name == "memory" {
			time.Sleep(time.Until(restarted.Add(35 * time.Second)))
			require.Equal(t, agent, property("MainPID"), "the watchdog has been fed")
			sh(t, "rm /dev/shm/hog; systemctl restart nodeagent") // the pressure would keep the next pod out for minutes
		}
	}
	requireUndisturbed("0")

	scene("the watchdog replaces an agent that hangs")
	sh(t, `kill -STOP "$1"`, property("MainPID"))
	awaitShell(t, `test "$(systemctl show --value -p NRestarts nodeagent)" = 1; systemctl is-active nodeagent`)
	requireUndisturbed("1")

	scene("a stop ends the pods, with their grace")
	sh(t, "systemctl stop nodeagent; test -e /run/pods/flushed")
	require.Equal(t, "success", property("Result"))
	awaitShell(t, "! test -e "+unit)
	scene("done")
}

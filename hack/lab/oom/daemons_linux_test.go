package oom

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// watchStall is how long a scene with a stall is watched. Debian's systemd-oomd
// needs avg10 to rise to 60%, and to stay there for 20 s.
const watchStall = 60 * time.Second

// contender is something that ends pods when memory is short.
type contender struct {
	name  string
	slice string // more lines for the node's systemd unit
	oomd  string // more lines for oomd.conf
	start func(t *testing.T, s scene, n *node)
}

var contenders = []contender{
	{name: "podrig", start: func(t *testing.T, _ scene, n *node) { startPodrig(t, n) }},
	// It does nothing at all until a unit opts in.
	{name: "oomd-default", slice: "ManagedOOMMemoryPressure=kill", start: func(t *testing.T, _ scene, _ *node) { awaitOomd(t) }},
	tunedOomd("30%", "5s"),
	tunedOomd("10%", "1s"),
	{name: "earlyoom-default", start: func(t *testing.T, _ scene, _ *node) { startEarlyoom(t) }},
	{name: "earlyoom-tuned", start: startTunedEarlyoom},
}

func tunedOomd(limit, duration string) contender {
	return contender{
		name:  "oomd-" + strings.TrimSuffix(limit, "%") + "-" + duration,
		slice: "ManagedOOMMemoryPressure=kill\nManagedOOMMemoryPressureLimit=" + limit,
		oomd:  "DefaultMemoryPressureDurationSec=" + duration,
		start: func(t *testing.T, _ scene, n *node) {
			// This is what ManagedOOMPreference=omit sets.
			require.NoError(t, syscall.Setxattr(n.processes["static"].cgroup.file(""), "user.oomd_omit", []byte("1"), 0))
			awaitOomd(t)
		},
	}
}

// installDaemons copies the unpacked packages into the machine, and starts nothing.
func installDaemons(t *testing.T, oomdSettings string) {
	shell(t, "/", `tar -C "$PODRIG_OOM_DAEMONS" -c lib usr/lib usr/bin usr/share/dbus-1 | tar -x --keep-directory-symlink
		systemd-sysusers systemd-oom.conf
		systemctl reload dbus
		mkdir -p /etc/systemd/oomd.conf.d`)
	require.NoError(t, os.WriteFile("/etc/systemd/oomd.conf.d/99-tuned.conf", []byte("[OOM]\n"+oomdSettings+"\n"), 0o644))
}

// awaitOomd waits for the daemon, which systemd starts with the first unit that opts in.
func awaitOomd(t *testing.T) {
	t.Cleanup(func() {
		t.Log(shell(t, "/", "journalctl --output cat --unit systemd-oomd; systemctl is-active systemd-oomd"))
	})
	var status string
	for deadline := time.Now().Add(time.Minute); !strings.Contains(status, "/node.slice"); time.Sleep(time.Second) {
		require.True(t, time.Now().Before(deadline), "systemd-oomd does not watch the node:\n%s", status)
		status = shell(t, "/", "oomctl || true")
	}
	t.Log(status)
}

// earlyoom sees only the machine. So it is told the level of the machine's available
// memory at which the node has as much left as podrig's threshold.
func startTunedEarlyoom(t *testing.T, s scene, n *node) {
	available := func(o *hoststats.Observer) int64 {
		obs, err := o.Observe(t.Context(), eviction.Memory)
		require.NoError(t, err)
		return obs.Signals[eviction.MemoryAvailable].Available
	}
	level := int64(threshold)
	if !s.wholeMachine {
		machine, err := hoststats.New(hoststats.Config{Cgroup: "/"})
		require.NoError(t, err)
		level += available(machine) - available(n.observer)
	}
	startEarlyoom(t, "-M", fmt.Sprint(level/1024), "--avoid", "^static$")
}

// startEarlyoom runs earlyoom until the test ends.
func startEarlyoom(t *testing.T, args ...string) {
	var output bytes.Buffer
	cmd := exec.Command("earlyoom", args...)
	cmd.Stdout = &output
	cmd.Stderr = &output
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // Wait says how it ended
		err := cmd.Wait()
		t.Logf("%s:\n%s", cmd, &output)
		require.EqualError(t, err, "signal: killed", "earlyoom ended by itself")
	})
}

// newSlice makes the node a unit, because systemd-oomd watches only those.
func newSlice(t *testing.T, limit int64, lines string) cgroup {
	unit := fmt.Sprintf("[Slice]\nMemoryMax=%d\n%s\n", limit, lines)
	require.NoError(t, os.WriteFile("/etc/systemd/system/node.slice", []byte(unit), 0o644))
	shell(t, "/", "systemctl daemon-reload; systemctl start node.slice")
	c := cgroup{name: "/node.slice", v2: true}
	require.NoError(t, c.limit(limit))
	return c
}

// comparedScenes leaves out those that only test how podrig reads the node.
func comparedScenes() []scene {
	return slices.DeleteFunc(slices.Clone(scenes), func(s scene) bool { return s.ownUnit || s.staysFull })
}

func listComparisons() {
	for _, s := range comparedScenes() {
		for _, c := range contenders {
			fmt.Println(s.name + "/" + c.name)
		}
	}
}

// TestCompare prints who ended whom, and when. hack/compare-oom runs each of its
// subtests in a new machine.
func TestCompare(t *testing.T) {
	requireVM(t)
	if os.Getenv("PODRIG_OOM_DAEMONS") == "" {
		t.Skip("runs only under hack/compare-oom")
	}
	for _, s := range comparedScenes() {
		for _, c := range contenders {
			t.Run(s.name+"/"+c.name, func(t *testing.T) {
				installDaemons(t, c.oomd)
				n := s.newNode(t, newSlice(t, s.limit(), c.slice))
				n.killPodsFirst(t)
				c.start(t, s, n)
				began := s.play(t, n)
				if s.signal == eviction.MemoryStall || s.staysStalled {
					time.Sleep(watchStall)
				} else {
					time.Sleep(s.quiet)
				}
				fmt.Printf("result: %-16s %-16s %s\n", s.name, c.name, n.describeEnds(t, began))
			})
		}
	}
}

// killPodsFirst raises every pod's OOM score alike, and exempts the test. Socket buffers count
// towards no process and outlast theirs a moment, so the kernel would otherwise end the test too.
func (n *node) killPodsFirst(t *testing.T) {
	require.NoError(t, os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0o644))
	for _, p := range n.processes {
		require.NoError(t, os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", p.cmd.Process.Pid), []byte("500"), 0o644))
	}
}

func (n *node) describeEnds(t *testing.T, began time.Time) string {
	var ends []string
	for _, name := range n.ended() {
		p := n.processes[name]
		require.False(t, p.cmd.ProcessState.Exited(), "%s failed by itself", name)
		end := fmt.Sprintf("%s at %.1f s", name, p.exitedAt.Sub(began).Seconds())
		if p.cgroup.oomKills(t) > 0 {
			end += " by the kernel"
		}
		ends = append(ends, end)
	}
	return cmp.Or(strings.Join(ends, ", "), "nobody")
}

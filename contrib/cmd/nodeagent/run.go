//go:build unix

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/kube/manifests"
	"github.com/podrig/podrig/eviction"
)

const runUsage = `Usage: nodeagent run --static-dir DIR [flags]

Runs the v1.Pod manifests (YAML or JSON) in the folders, and follows changes to
them. Serves /pods, /healthz, /readyz, /metrics, /debug/pods and /debug/state.

On SIGTERM, processes are ended with their grace periods, unless --adopt is set, and
containers are left for the next agent. A second signal exits at once. SIGUSR1 ends
the pods on either runtime, and then the agent.

Flags:
`

type runFlags struct {
	agent.Config
	staticDir, podDir, listen string
	level                     slog.Level
}

func (f *runFlags) bind(fs *flag.FlagSet) {
	fs.StringVar(&f.staticDir, "static-dir", "", "`folder` of static pods, which are never evicted")
	fs.StringVar(&f.podDir, "pod-dir", "", "`folder` of ordinary pods")
	fs.StringVar(&f.Runtime, "runtime", agent.ProcessRuntime, "what runs the pods: process, or a CRI `endpoint` as unix:///PATH")
	fs.StringVar(&f.listen, "listen", defaultAddress, "`address` of the API, which anybody who reaches it may read")
	fs.StringVar(&f.StateDir, "state-dir", "",
		"`folder` for logs and volumes; it also tells this agent's containers from others' (default: one for these manifests, in ~/.local/state)")
	fs.BoolVar(&f.Adopt, "adopt", false, "let processes outlive the agent, for the next one to take over; it needs --state-dir")
	fs.DurationVar(&f.RelistPeriod, "relist-period", time.Second, "time between lists of the runtime")
	fs.BoolVar(&f.NoWatch, "no-watch", false, "only poll the CRI runtime, and do not subscribe to its events")
	fs.Func("cgroup-driver", "the CRI runtime's cgroup `driver`: cgroupfs or systemd (default: ask the runtime)", f.setCgroupDriver)
	fs.DurationVar(&f.RestartBackoff, "restart-backoff", time.Second, "wait before a container's second restart; it doubles up to 5m")
	fs.Func("node-labels", "`labels` for nodeSelector, as KEY=VALUE,... (kubernetes.io/os, arch and hostname are set)", f.setLabels)
	fs.IntVar(&f.MaxPods, "max-pods", 0, "most pods to admit (default: no limit)")
	fs.Func("memory-budget", "`quantity`, such as 2Gi, that all pods together may use (default: the node's memory)", f.setBudget)
	fs.DurationVar(&f.QuietPeriod, "drain-quiet-period", 250*time.Millisecond, "on SIGTERM, keep serving until no request has come for this long")
	fs.TextVar(&f.level, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	fs.BoolVar(&f.Eviction.DryRun, "eviction-dry-run", false, "log evictions, but stop no pod")
	fs.BoolVar(&f.CacheAsUsed, "eviction-cache-as-used", false, "count active page cache as used memory, as the kubelet does")
	f.Eviction.Settings.AddFlags(fs)
}

func (f *runFlags) setBudget(text string) (err error) {
	if f.MemoryBudget, err = eviction.ParseQuantity(strings.TrimSpace(text)); err == nil && f.MemoryBudget < 1<<20 {
		return errors.New("it is under 1Mi; note that m means a thousandth")
	}
	return err
}

func (f *runFlags) setLabels(text string) error {
	given, err := labels.ConvertSelectorToLabelsMap(strings.Trim(text, ", \t\r\n"))
	if err != nil {
		return fmt.Errorf("want KEY=VALUE,KEY=VALUE: %w", err)
	}
	f.NodeLabels = labels.Merge(f.NodeLabels, given)
	return nil
}

func (f *runFlags) setCgroupDriver(text string) error {
	f.CgroupDriver = cri.CgroupDriver(strings.TrimSpace(text))
	if f.CgroupDriver != cri.DriverCgroupfs && f.CgroupDriver != cri.DriverSystemd {
		return errors.New("it is neither cgroupfs nor systemd")
	}
	return nil
}

// complete checks what the flag package cannot, and derives the rest.
func (f *runFlags) complete() error {
	for name, d := range map[string]time.Duration{
		"relist-period": f.RelistPeriod, "restart-backoff": f.RestartBackoff, "drain-quiet-period": f.QuietPeriod,
	} {
		if d <= 0 {
			return fmt.Errorf("--%s is %v; it must be positive", name, d)
		}
	}
	if f.Adopt && f.StateDir == "" {
		return errors.New("--adopt needs --state-dir, since an agent finds its pods only there")
	}
	if f.MaxPods < 0 {
		return fmt.Errorf("--max-pods is %d; it must not be negative", f.MaxPods)
	}
	for signal, amount := range f.Eviction.Settings.Soft {
		if _, ok := f.Eviction.Settings.SoftGracePeriod[signal]; !ok && amount != (eviction.Amount{}) {
			return fmt.Errorf("--eviction-soft needs a grace period, such as --eviction-soft-grace-period %s=1m30s", signal)
		}
	}
	if _, err := f.Eviction.Settings.Thresholds(); err != nil {
		return err
	}
	if err := errors.Join(f.addFolder("static-dir", f.staticDir, true), f.addFolder("pod-dir", f.podDir, false)); err != nil {
		return err
	}
	switch {
	case len(f.Folders) == 0:
		return errors.New("--static-dir or --pod-dir is required")
	case len(f.Folders) == 2 && f.Folders[0].Path == f.Folders[1].Path:
		return errors.New("--static-dir and --pod-dir are the same folder")
	}
	return nil
}

func (f *runFlags) addFolder(flagName, path string, static bool) error {
	if path == "" {
		return nil
	}
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.ReadDir(path)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", flagName, err)
	}
	f.Folders = append(f.Folders, manifests.Folder{Path: path, Static: static})
	return nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var f runFlags
	fs := flag.NewFlagSet("nodeagent run", flag.ContinueOnError)
	f.bind(fs)
	complete := func() error {
		if fs.NArg() > 0 { // the flags after it have not been read
			return nil
		}
		return f.complete()
	}
	if status, parsed := parse(fs, runUsage, args, stdout, stderr, complete); !parsed {
		return status
	}

	ctx, stop := handleSignals(ctx)
	defer stop()
	f.Logger = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: f.level}))
	listener, err := net.Listen("tcp", f.listen)
	if err == nil {
		err = agent.Serve(ctx, listener, f.Config)
	}
	if err != nil {
		fmt.Fprintf(stderr, "nodeagent run: %v\n", err)
		return exitFailed
	}
	return 0
}

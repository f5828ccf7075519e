//go:build linux

// Agent times node agents from outside: a manifest goes into a folder, and the
// clock stops when /pods shows the result. Run it from hack/lab.
//
//	go run ./agent            bare CRI calls, nodeagent and a kubelet, on containerd
//	go run ./agent -process   nodeagent on its process runtime
//
// The first needs root, and takes containerd and the kubelet from PATH. It runs
// inside hack/with-containerd. Without a kubelet, that column is left out.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/podrig/podrig/internal/remove"
)

// repository is relative to hack/lab.
const repository = "../.."

type options struct {
	process                         bool
	samples, kubeletSamples, bursts int
	pods                            int
	limit                           time.Duration
	evented, bareSeccomp            bool
	nodeagent                       string
}

func main() {
	var o options
	flag.BoolVar(&o.process, "process", false, "time nodeagent on its process runtime, with a relist period of 5s")
	flag.IntVar(&o.samples, "samples", 21, "samples of each row for one pod")
	flag.IntVar(&o.kubeletSamples, "kubelet-samples", 3, "the same for the kubelet; 0 leaves it out")
	flag.IntVar(&o.bursts, "bursts", 1, "samples of the rows for many pods")
	flag.IntVar(&o.pods, "pods", 100, "pods in a burst")
	flag.DurationVar(&o.limit, "limit", 30*time.Second, "longest wait for one pod; a burst gets four times that")
	flag.BoolVar(&o.evented, "evented", true, "give the kubelet its evented PLEG")
	flag.BoolVar(&o.bareSeccomp, "bare-seccomp", false, "give the bare calls' sandbox the seccomp profile that both agents give theirs")
	flag.StringVar(&o.nodeagent, "nodeagent", "", "`program` to time (default: build this checkout's)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if flag.NArg() > 0 || o.samples < 1 || o.pods < 1 || o.limit <= 0 {
		return errors.New("it takes no arguments, and -samples, -pods and -limit must be positive")
	}
	if _, err := os.Stat(script("with-containerd")); err != nil {
		return fmt.Errorf("run this from hack/lab: %w", err)
	}
	// Under hack/with-containerd, every subject's files are in memory.
	sandbox := os.Getenv("PODRIG_SANDBOX")
	dir, err := os.MkdirTemp(sandbox, "bench")
	if err != nil {
		return err
	}
	defer func() { _ = remove.All(dir) }()
	if o.nodeagent == "" {
		o.nodeagent = filepath.Join(dir, "nodeagent")
		if err := call(ctx, "go", "build", "-C", repository, "-o", o.nodeagent, "./contrib/cmd/nodeagent"); err != nil {
			return fmt.Errorf("building nodeagent: %w", err)
		}
	}

	b := &bench{options: o, dir: dir}
	switch {
	case o.process:
		err = b.processes(ctx)
	case sandbox != "":
		err = b.containers(ctx)
	default:
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return call(ctx, script("with-containerd"), append([]string{self, "-nodeagent", o.nodeagent}, os.Args[1:]...)...)
	}
	return errors.Join(err, b.results.print(os.Stdout))
}

func script(name string) string { return filepath.Join(repository, "hack", name) }

func call(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd.Run()
}

//go:build linux

// Nodetests runs Kubernetes' own tests of a node against podrig, and against the kubelet as the
// control. As root, from hack/lab:
//
//	go run ./nodetests [-agents podrig,kubelet] [-run REGEXP] [-skip REGEXP] [-out DIR]
//
// podrig is contrib/examples/virtualkubelet, and the kubelet is the one on PATH. Each gets a
// containerd, an etcd, a kube-apiserver and a registry in the namespaces of hack/with-containerd.
// The tests are read from the module cache, and none of them is written to the project.
//
// The command fails if a case fails on podrig that differences.yaml does not list, or if a listed
// one passes. A case that fails and is not listed is tried again, since the cases time real pods.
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
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/podrig/podrig/internal/remove"
)

const (
	podrig  = "podrig"
	kubelet = "kubelet"
)

var (
	agents   = flag.String("agents", podrig+","+kubelet, "the agents to run the cases on; with none, only count the results in -out")
	only     = flag.String("run", "", "run only the cases whose names match this `regexp`")
	except   = flag.String("skip", "", "leave out the cases whose names match this `regexp`")
	parallel = flag.Int("parallel", 32, "how many cases run at once")
	tries    = flag.Int("tries", 3, "how often a failing case is run")
	out      = flag.String("out", "", "the `folder` for results and logs; cases that are settled there are not run again (default: a new one, kept on failure)")
	bin      = flag.String("bin", "", "a `folder` with the programs of an earlier run (default: build them)")
	inside   = flag.String("inside", "", "for the command's own use")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "nodetests:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	names := strings.FieldsFunc(*agents, func(r rune) bool { return r == ',' || r == ' ' })
	switch {
	case flag.NArg() > 0:
		return errors.New("it takes only flags; choose cases with -run")
	case *parallel < 1 || *tries < 1:
		return errors.New("-parallel and -tries have to be positive")
	case slices.ContainsFunc(names, func(name string) bool { return name != podrig && name != kubelet }):
		return fmt.Errorf("-agents is %q; there are podrig and kubelet", *agents)
	}
	if *bin == "" {
		scratch, err := os.MkdirTemp("", "nodetests-bin")
		if err != nil {
			return err
		}
		defer func() { _ = remove.All(scratch) }()
		if err := build(ctx, scratch); err != nil {
			return err
		}
		*bin = scratch
	}
	cases, err := chooseCases(ctx)
	if err != nil {
		return err
	}
	if *inside != "" {
		return runOn(ctx, *inside, cases)
	}

	temporary := *out == ""
	if temporary {
		if *out, err = os.MkdirTemp("", "nodetests"); err != nil {
			return err
		}
	}
	fmt.Printf("%d cases; results and logs are in %s\n", len(cases), *out)
	for _, agent := range names {
		if err := enterSandbox(ctx, agent); err != nil {
			return fmt.Errorf("%s: %w", agent, err)
		}
	}
	if err := judge(os.Stdout, cases, loadResult); err != nil || !temporary {
		return err
	}
	return remove.All(*out)
}

func chooseCases(ctx context.Context) ([]testCase, error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return nil, err
	}
	unwanted, err := regexp.Compile(*except)
	if err != nil {
		return nil, err
	}
	cases, err := listCases(ctx)
	if err != nil {
		return nil, err
	}
	if err := markDifferences(cases, differencesFile); err != nil {
		return nil, err
	}
	matches := func(c testCase) bool {
		return wanted.MatchString(c.name) && (*except == "" || !unwanted.MatchString(c.name))
	}
	var chosen []testCase
	for _, g := range groupsOf(cases) {
		if slices.ContainsFunc(g, matches) {
			chosen = append(chosen, g...)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no case matches")
	}
	return chosen, nil
}

// enterSandbox runs this program again, beside a containerd of its own.
func enterSandbox(ctx context.Context, agent string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(*out, agent), 0o755); err != nil {
		return err
	}
	// Pods share one cgroup's weight. At the usual priority, the many processes beside it would starve them.
	args := slices.Concat([]string{"-n", "12", "../with-containerd", self}, os.Args[1:], []string{"-inside", agent, "-bin", *bin, "-out", *out})
	cmd := exec.CommandContext(ctx, "nice", args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it cleans up
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

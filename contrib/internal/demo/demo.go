//go:build unix

// Package demo is `nodeagent demo`: scenes that show the packages at work, with
// real processes and measured times. A scene fails if what it shows does not hold.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/podrig/podrig/internal/remove"
)

type scene struct {
	name, title string
	play        func(context.Context, *stage) error
}

func scenes() []scene {
	return []scene{
		{"pods", "a pod's life, with the runtime listed only every 5 s", podsScene},
		{"probes", "a server that becomes ready, and later hangs", probesScene},
		{"why", "a pod is stuck, and the agent says why", whyScene},
		{"outage", "the control plane goes away", outageScene},
		{"volumes", "one volume on 50 nodes", volumeScene},
		{"drain", "the application restarts behind a proxy", drainScene},
		{"eviction", "memory runs short", evictionScene},
		{"rollout", "a slow revision, then a broken one", rolloutScene},
	}
}

// Main plays the scenes named in args, or all, and returns the exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	all := scenes()
	for _, arg := range args {
		switch {
		case arg == "-h" || arg == "-help" || arg == "--help":
			printUsage(stdout)
			return 0
		case !slices.ContainsFunc(all, func(s scene) bool { return s.name == arg }):
			fmt.Fprintf(stderr, "nodeagent demo: no scene is called %q\n\n", arg)
			printUsage(stderr)
			return 2
		}
	}
	for _, s := range all {
		if len(args) > 0 && !slices.Contains(args, s.name) {
			continue
		}
		fmt.Fprintf(stdout, "%s: %s\n", s.name, s.title)
		if err := perform(ctx, s, stdout); err != nil {
			fmt.Fprintf(stderr, "nodeagent demo: %s: %v\n", s.name, err)
			return 1
		}
		fmt.Fprintln(stdout)
	}
	return 0
}

func perform(ctx context.Context, s scene, out io.Writer) error {
	dir, err := os.MkdirTemp("", "nodeagent-demo-")
	if err != nil {
		return err
	}
	return errors.Join(s.play(ctx, &stage{dir: dir, out: out}), remove.All(dir))
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, "Usage: nodeagent demo [SCENE...]\n\nPlays the scenes, or all of them, in a temporary folder. It needs no root.\n\n")
	for _, s := range scenes() {
		fmt.Fprintf(w, "  %-9s %s\n", s.name, s.title)
	}
}

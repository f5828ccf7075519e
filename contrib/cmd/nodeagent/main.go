//go:build unix

// Nodeagent is a small, real node agent made of podrig's packages. It runs
// folders of Pod manifests as processes or as containers. Run it with --help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/podrig/podrig/contrib/internal/demo"
	"github.com/podrig/podrig/contrib/internal/rollout"
)

const usage = `nodeagent runs folders of Pod manifests, as processes or as containers.

Usage:
  nodeagent demo              show each package at work, in a temporary folder
  nodeagent run [flags]       run the pods in --static-dir and --pod-dir
  nodeagent pods              list the pods of a running agent
  nodeagent why POD           say what a pod is waiting for
  nodeagent logs POD          print a pod's output
  nodeagent rollout [flags]   install a static pod's next revision; promote it or fall back

Each command has its own --help.
`

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(dispatch(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return exitUsage
	}
	switch args[0] {
	case "run":
		return run(ctx, args[1:], stdout, stderr)
	case "pods", "why", "logs":
		return ask(ctx, args[0], args[1:], stdout, stderr)
	case "rollout":
		return rollout.Main(ctx, args[1:], stdout, stderr)
	case "demo":
		return demo.Main(ctx, args[1:], stdout, stderr)
	case "help", "-h", "-help", "--help":
		if len(args) > 1 {
			return dispatch(ctx, []string{args[1], "--help"}, stdout, stderr)
		}
		fmt.Fprint(stdout, usage)
		return 0
	}
	fmt.Fprintf(stderr, "nodeagent: unknown command %q\n\n%s", args[0], usage)
	return exitUsage
}

// parse reads a command's flags, and has complete check them. Unless they are parsed, it has
// printed the help or the mistake, and returns the exit status.
func parse(fs *flag.FlagSet, usage string, args []string, stdout, stderr io.Writer, complete func() error) (status int, parsed bool) {
	fs.SetOutput(io.Discard)
	err := fs.Parse(args)
	if err == nil {
		err = complete()
	} else if strings.HasSuffix(err.Error(), "parse error") { // all that package flag says
		err = fmt.Errorf("%w; a count is digits alone, and a time has a unit, as in 1s", err)
	}
	if err == nil && fs.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", fs.Arg(0))
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		fs.SetOutput(stdout)
		fs.PrintDefaults()
		return 0, false
	case err != nil:
		fmt.Fprintf(stderr, "%s: %v\nSee %[1]s --help.\n", fs.Name(), err)
		return exitUsage, false
	}
	return 0, true
}

package rollout

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

const usage = `Usage:
  nodeagent rollout --manifest FILE --target-name NAME --manifests-dir DIR --resource-dir DIR [flags]
  nodeagent rollout --clear REVISION --target-name NAME --manifests-dir DIR --resource-dir DIR

Installs a Pod manifest as the next revision of a static pod, and watches it in
the /pods of a nodeagent or a kubelet. A revision that gets ready and stays so is
promoted; otherwise the last good one is put back. Progress moves the deadline out.

The same manifest again resumes an interrupted rollout, or retries a failed one
with a longer timeout. After --max-attempts failures it is refused until --clear.

Exit status:
  0  promoted (or cleared)
  1  an error or an interruption; the same command carries on from there
  2  bad flags
  3  failed, and fell back to an earlier revision
  4  failed, and is still live: there is nothing to fall back to
  5  refused: its attempts are used up
  6  superseded by another install

Flags:
`

type options struct {
	layout  staticpod.Layout
	monitor startupmonitor.Config

	manifest, podsURL, readyURL string
	clear, keep, maxRestarts    int
}

// parse prints the help to stdout when it returns flag.ErrHelp.
func parse(args []string, stdout io.Writer) (*options, error) {
	o := new(options)
	fs := o.flags()
	err := fs.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		printHelp(stdout, fs)
	}
	if err != nil {
		return nil, err
	}
	given := map[string]bool{}
	fs.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if fs.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", fs.Arg(0))
	}
	for _, name := range []string{"target-name", "manifests-dir", "resource-dir"} {
		if fs.Lookup(name).Value.String() == "" {
			return nil, fmt.Errorf("--%s is required", name)
		}
	}
	switch {
	case given["clear"] == (o.manifest != ""):
		return nil, errors.New("give either --manifest or --clear")
	case given["clear"] && o.clear < 1:
		return nil, errors.New("--clear takes a revision from 1 up")
	case o.keep < 0 || o.maxRestarts < 0:
		return nil, errors.New("--keep and --max-restarts must not be negative")
	}
	if !given["installer-lock-file"] {
		o.layout.LockFile = filepath.Join(o.layout.ResourceDir, o.layout.TargetName+"-installer.lock")
	}
	if given["stability-window"] && o.monitor.StabilityWindow == 0 {
		o.monitor.NoStabilityWindow = true
	}
	return o, o.monitor.Validate()
}

func (o *options) flags() *flag.FlagSet {
	fs := flag.NewFlagSet("nodeagent rollout", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	fs.StringVar(&o.manifest, "manifest", "", "the Pod manifest to install, a YAML or JSON `file`")
	fs.IntVar(&o.clear, "clear", 0, "lift the refusal of this `revision`, and install nothing")
	fs.StringVar(&o.podsURL, "pods-url", "http://127.0.0.1:10255/pods", "the `URL` that lists the node's pods (default http://127.0.0.1:10255/pods)")
	fs.StringVar(&o.readyURL, "ready-url", "", "a `URL` that has to answer 2xx as well")
	fs.IntVar(&o.maxRestarts, "max-restarts", 0, "fall back at once when a container has restarted this `number` of times (default: no limit)")
	fs.IntVar(&o.keep, "keep", 0, "after a promotion, prune all but this `number` of revisions (default: keep all)")
	o.layout.AddFlags(fs)

	monitor := flag.NewFlagSet("", flag.ContinueOnError)
	o.monitor.AddFlags(monitor)
	monitor.VisitAll(func(f *flag.Flag) {
		switch f.Name {
		case "node-name", "kubeconfig", "log-file-path": // nothing here would read them
		default:
			fs.Var(f.Value, f.Name, f.Usage)
		}
	})
	fs.Lookup("revision").Usage = "install as this `number` (default: the next)"
	fs.Lookup("report-only").Usage = "install and watch, but neither promote nor fall back"
	fs.Lookup("installer-lock-file").Usage += " (default: NAME-installer.lock in --resource-dir)"
	return fs
}

func printHelp(w io.Writer, fs *flag.FlagSet) {
	fmt.Fprint(w, usage)
	fs.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		fmt.Fprintf(w, "  %s\n        %s\n", strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value)), text)
	})
}

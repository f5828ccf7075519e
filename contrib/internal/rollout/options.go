//go:build unix

package rollout

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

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

Nothing is installed unless the pods can be listed. A kubelet with default settings
needs a CA and credentials: --kubeconfig, or --certificate-authority with --token-file
or --client-certificate.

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

	access access

	manifest, podsURL, readyURL, nodeName string
	clear, keep, maxRestarts              int
	placeholders, noPreflight             bool
	preflightTimeout                      time.Duration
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
	case o.preflightTimeout <= 0:
		return nil, errors.New("--preflight-timeout must be above zero; --no-preflight skips the check")
	case o.nodeName != "" && !o.placeholders:
		return nil, errors.New("--node-name is only for --placeholders")
	case o.access.keyFile != "" && o.access.certFile == "":
		return nil, errors.New("--client-key needs --client-certificate")
	}
	if o.access.given() {
		o.podsURL = cmp.Or(o.podsURL, securePodsURL)
		if !strings.HasPrefix(strings.ToLower(o.podsURL), "https:") {
			return nil, errors.New("a CA or credentials need a --pods-url that starts with https://")
		}
	}
	o.podsURL = cmp.Or(o.podsURL, plainPodsURL)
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
	fs.StringVar(&o.podsURL, "pods-url", "", "the `URL` that lists the node's pods (default "+plainPodsURL+", or with a CA or credentials "+securePodsURL+")")
	fs.DurationVar(&o.preflightTimeout, "preflight-timeout", 15*time.Second, "how long to wait for --pods-url to answer before giving up with nothing installed (default 15s)")
	fs.BoolVar(&o.noPreflight, "no-preflight", false, "install without trying --pods-url first")
	fs.BoolVar(&o.placeholders, "placeholders", false, "replace REVISION, NODE_NAME and NODE_ENVVAR_NAME in the manifest, as library-go does")
	fs.StringVar(&o.nodeName, "node-name", "", "the `name` that replaces NODE_NAME, with --placeholders")
	fs.StringVar(&o.readyURL, "ready-url", "", "a `URL` that has to answer 2xx as well")
	fs.IntVar(&o.maxRestarts, "max-restarts", 0, "fall back at once when a container has restarted this `number` of times (default: no limit)")
	fs.IntVar(&o.keep, "keep", 0, "after a promotion, prune all but this `number` of revisions and the fallback (default: keep all)")
	o.layout.AddFlags(fs)
	o.access.addFlags(fs)
	o.monitor.AddFlags(fs)
	fs.Lookup("revision").Usage = "install as this `number` (default: the next)"
	fs.Lookup("report-only").Usage = "install and watch, but neither promote nor fall back"
	return fs
}

func printHelp(w io.Writer, fs *flag.FlagSet) {
	fmt.Fprint(w, usage)
	fs.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		fmt.Fprintf(w, "  %s\n        %s\n", strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value)), text)
	})
}

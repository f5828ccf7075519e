//go:build unix

// Package rollout is the command "nodeagent rollout": it installs a manifest as
// a static pod's next revision, and watches it until it is promoted or rolled back.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// The exit statuses of Main.
const (
	ExitPromoted   = 0
	ExitError      = 1
	ExitUsage      = 2
	ExitFellBack   = 3
	ExitNoFallback = 4
	ExitRefused    = 5
	ExitSuperseded = 6
)

// Main runs the command on the arguments after its name, and returns its exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parse(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return usageError(stderr, err)
	}
	c := &command{options: opts, display: display{out: stdout, errOut: stderr}}
	c.store, err = staticpod.New(opts.layout, kube.Codec{}, staticpod.Config{
		Placeholders: opts.placeholders, NodeName: opts.nodeName, Logger: c.warnings(),
	})
	if err != nil {
		return usageError(stderr, err)
	}
	run := c.rollOut
	if opts.clear != 0 {
		run = c.clearRevision
	}
	status, err := run(ctx)
	if err != nil {
		fmt.Fprintf(stderr, "nodeagent rollout: %v\n", err)
	}
	return status
}

func usageError(stderr io.Writer, err error) int {
	fmt.Fprintf(stderr, "nodeagent rollout: %v\nRun \"nodeagent rollout --help\" for the flags.\n", err)
	return ExitUsage
}

type command struct {
	*options
	display
	store     *staticpod.Store
	transport http.RoundTripper // to the node's pods
}

func (c *command) rollOut(ctx context.Context) (int, error) {
	template, err := readManifest(c.manifest)
	if err != nil {
		return ExitError, err
	}
	if status, err := c.checkBeforeInstall(ctx, template); err != nil {
		return status, err
	}

	revision := c.monitor.Revision
	if revision == 0 {
		revision, err = c.store.Install(ctx, template)
	} else {
		err = c.store.InstallAs(ctx, revision, template)
	}
	switch refused := errors.Is(err, startupmonitor.ErrRefused); {
	case refused && c.monitor.Revision != 0: // only the error says which revision to clear
		c.say("refused: %v; change the manifest, or run with --clear and that revision in place of --manifest", err)
		return ExitRefused, nil
	case refused:
		c.refused(revision)
		return ExitRefused, nil
	case err != nil:
		return ExitError, err
	}
	c.say("installed %s as revision %d", c.layout.TargetName, revision)
	return c.watch(ctx, template, revision)
}

// checkBeforeInstall does all that can fail without changing the node.
func (c *command) checkBeforeInstall(ctx context.Context, template []byte) (status int, err error) {
	manifest, err := c.expand(template, cmp.Or(c.monitor.Revision, 1))
	if err != nil {
		return ExitError, fmt.Errorf("%s: %w", c.manifest, err)
	}
	namespace, name, err := kube.Codec{}.PodName(manifest)
	if err != nil {
		return ExitError, fmt.Errorf("%s: %w", c.manifest, err)
	}
	if _, err := kube.DecodePod(manifest); err != nil {
		c.warn("%s is installed as it is, despite: %v", c.manifest, err)
	}
	if c.transport, err = c.access.transport(); err != nil {
		return ExitUsage, err
	}
	pods, _, err := c.checkers(namespace, name)
	if err != nil {
		return ExitUsage, err
	}
	if err := c.checkNoRival(namespace, name); err != nil {
		return ExitError, err
	}
	return ExitError, c.checkCanSee(ctx, pods, template)
}

// expand returns the manifest as the store installs it for that revision.
func (c *command) expand(template []byte, revision int) ([]byte, error) {
	if !c.placeholders {
		return template, nil
	}
	return staticpod.ExpandPlaceholders(template, revision, c.nodeName)
}

func (c *command) watch(ctx context.Context, template []byte, revision int) (int, error) {
	// The pod's name is known only now, if it has a placeholder in it.
	manifest, err := c.expand(template, revision)
	if err != nil {
		return ExitError, err
	}
	namespace, name, err := kube.Codec{}.PodName(manifest)
	if err != nil {
		return ExitError, err
	}
	pods, checker, err := c.checkers(namespace, name)
	if err != nil {
		return ExitError, err
	}

	cfg := c.monitor
	cfg.Revision = revision
	cfg.Hooks = c.hooks()
	cfg.Logger = c.warnings()
	monitor, err := startupmonitor.New(&logKeeper{Store: c.store, command: c, pods: pods}, checker, cfg)
	if err != nil {
		return ExitError, err
	}
	result, err := monitor.Run(ctx)
	if err != nil {
		return ExitError, fmt.Errorf("%w\nThe rollout is unfinished; run the same command again to carry on", err)
	}
	c.result(result, cfg.ReportOnly)
	if c.keep > 0 && result.Outcome == startupmonitor.OutcomePromoted && !cfg.ReportOnly {
		if removed, err := c.store.Prune(ctx, c.keep); err != nil {
			c.warn("%v", err)
		} else if len(removed) > 0 {
			c.say("pruned revisions %v", removed)
		}
	}
	return exitStatus(result.Outcome), nil
}

func (c *command) clearRevision(ctx context.Context) (int, error) {
	record, err := c.store.Record(ctx, c.clear)
	if err != nil {
		return ExitError, err
	}
	if record.Attempts == 0 && !record.Failed {
		return ExitError, fmt.Errorf("%s has no attempts on record for revision %d of %s", c.layout.ResourceDir, c.clear, c.layout.TargetName)
	}
	if err := c.store.Clear(ctx, c.clear); err != nil {
		return ExitError, err
	}
	c.say("cleared revision %d; it may be rolled out again", c.clear)
	return 0, nil
}

func readManifest(path string) ([]byte, error) { return bounded.ReadFile(path, kube.MaxManifestSize) }

func exitStatus(outcome startupmonitor.Outcome) int {
	switch outcome {
	case startupmonitor.OutcomePromoted:
		return ExitPromoted
	case startupmonitor.OutcomeFellBack:
		return ExitFellBack
	case startupmonitor.OutcomeNoFallback:
		return ExitNoFallback
	case startupmonitor.OutcomeRefused:
		return ExitRefused
	case startupmonitor.OutcomeSuperseded:
		return ExitSuperseded
	}
	return ExitError
}

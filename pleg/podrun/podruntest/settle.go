package podruntest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

const (
	settlePeriod = 5 * time.Second // between two looks
	stableFor    = time.Minute     // how long a node has to stay converged
)

// check is a rule, and the function that says how it is not kept.
type check struct {
	rule Rule
	test func() error
}

// settle waits until all checks pass, and have for stable with nothing happening. It reports
// whether they did in time, and otherwise fails the run.
func (w *World[C]) settle(stable time.Duration, checks []check) bool {
	began := w.now()
	for failedAt := began; w.sleep(w.ctx, settlePeriod); {
		rule, err := firstFailure(checks)
		w.mu.Lock()
		now := w.now()
		if err != nil || w.pending > 0 {
			failedAt = now
		}
		settled := failedAt != now && now.Sub(failedAt) >= stable && now.Sub(w.changedAt) >= stable
		if !settled && now.Sub(began) > w.cfg.Patience && now.Sub(w.unhungAt) > w.cfg.Patience {
			if err == nil {
				rule, err = RuleConverges, fmt.Errorf("the node does not stay converged for %s", stable)
			}
			w.fail(rule, "%v%s", err, w.describeHangs())
		}
		w.mu.Unlock()
		if settled {
			return true
		}
	}
	return false
}

func firstFailure(checks []check) (Rule, error) {
	for _, c := range checks {
		if err := c.test(); err != nil {
			return c.rule, err
		}
	}
	return "", nil
}

func (w *World[C]) describeHangs() string {
	var calls []string
	for c := range w.hung {
		calls = append(calls, fmt.Sprintf("; %s has hung for %s", c, w.now().Sub(c.At).Round(time.Second)))
	}
	slices.Sort(calls)
	return strings.Join(calls, "")
}

// converged are the checks of a node that has nothing left to do.
func (w *World[C]) converged() []check {
	return []check{
		{RuleNothingLeft, w.forEachLife(w.leftOf)},
		{RuleConverges, w.forEachLife(w.notRunning)},
		{RuleLastStatus, w.forEachLife(w.misreported)},
	}
}

func (w *World[C]) forEachLife(test func(*life[C]) error) func() error {
	return func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, l := range w.history {
			if err := test(l); err != nil {
				return err
			}
		}
		return nil
	}
}

func (w *World[C]) leftOf(l *life[C]) error {
	if l.wanted() {
		return nil
	}
	for _, r := range slices.Concat(l.running(), l.runs) {
		if w.instances[r.ID] != nil {
			return fmt.Errorf("version %s of %s is no longer wanted, and %s is still there, %s", cmp.Or(l.spec.Version, "0"), l.spec.ID, r.ID, r.State)
		}
	}
	if p := w.pods[l.spec.ID]; p != nil && w.wantedAs(p.id) == nil {
		return fmt.Errorf("the runtime still has the sandbox of %s", p.id)
	}
	return nil
}

func (w *World[C]) recordsLeft() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.records) > 0 {
		return fmt.Errorf("no pod is wanted, and the store still has %q", slices.Sorted(maps.Keys(w.records)))
	}
	return nil
}

// idle reports whether a wanted pod is right to have nothing running.
func (w *World[C]) idle(l *life[C]) bool {
	holdsDevice := func(other *life[C]) bool { return other != l && other.needsDevice() && len(other.running()) > 0 }
	waits := l.needsDevice() && slices.ContainsFunc(w.history, holdsDevice)
	lost := func(r *run[C]) bool { return r.State == pleg.StateExited && (!r.succeeded() || w.exitLost(r)) }
	failed := l.spec.Policy == restart.Never && (!l.disturbedAt.IsZero() || slices.ContainsFunc(l.runs, lost))
	return waits || failed || w.mayEnd(l) || l.isJob() && l.everyApp((*run[C]).succeeded)
}

// mayEnd reports whether the node may fail a pod, whatever its containers do.
func (w *World[C]) mayEnd(l *life[C]) bool {
	return l.spec.ActiveDeadline > 0 || !l.isStatic() && l.overLimit || w.cfg.ControlPlaneReplaces && (w.mayEvict(l) || l.needsDevice())
}

func (w *World[C]) notRunning(l *life[C]) error {
	if !l.wanted() {
		return nil
	}
	running, sandboxes := l.running(), 0
	for _, s := range w.status(l.spec.ID).Sandboxes {
		if s.State == pleg.StateRunning {
			sandboxes++
		}
	}
	switch {
	case len(running) == 0 && w.idle(l) && sandboxes > 0:
		return fmt.Errorf("%s has nothing to run, and its sandbox still does", l.spec.ID)
	case len(running) == 0 && w.idle(l):
		return nil
	case l.isJob() && len(running) > 0:
		return fmt.Errorf("the job %s has not ended: %s runs", l.spec.ID, running[0].ID)
	case sandboxes > 1:
		return fmt.Errorf("%s has %d sandboxes running", l.spec.ID, sandboxes)
	}
	for _, c := range l.spec.Containers {
		at := slices.IndexFunc(running, func(r *run[C]) bool { return r.Name == c.Name })
		switch {
		case c.Role == podplan.RoleInit:
		case at < 0:
			return fmt.Errorf("%s/%s does not run", l.spec.ID, c.Name)
		case running[at].Version != c.Version:
			return fmt.Errorf("%s runs %q, and %q is wanted", running[at].ID, running[at].Version, c.Version)
		case running[at].sick:
			return fmt.Errorf("%s fails its liveness probe, and runs on", running[at].ID)
		case w.checkSandbox(running[at].SandboxID) != nil:
			return fmt.Errorf("%s runs in a sandbox that has died", running[at].ID)
		}
	}
	return nil
}

// misreported compares the last report with a node that has converged.
func (w *World[C]) misreported(l *life[C]) error {
	id := l.spec.ID
	last, reported := w.reports[id]
	if !l.wanted() {
		// An agent need not store a pod before it starts it, and so may forget such a pod in a crash.
		owed := l.begun && w.wantedAs(id) == nil && (!reported || last.Pod.Version == l.spec.Version)
		if owed && !last.Gone {
			return fmt.Errorf("%s is gone, and is reported as %s", id, summarize(last))
		}
		return nil
	}
	running, status := l.running(), last.Status
	wrong := func(truth string) error {
		return fmt.Errorf("%s %s, and is reported as %s", id, truth, summarize(last))
	}
	sure := func(r *run[C]) bool { return r.finished && r.succeeded() && !w.exitLost(r) && r.faultAt().IsZero() }
	switch {
	case !reported || last.Gone || last.Pod.Version != l.spec.Version:
		return wrong("is wanted in version " + l.spec.Version)
	case len(running) > 0 && status.Phase != podplan.Running:
		return wrong("runs")
	case len(running) > 0:
		return w.misreportedContainers(l, status)
	case l.isJob() && l.everyApp(sure) && !w.mayEnd(l) && status.Phase != podplan.Succeeded:
		return wrong("has succeeded")
	case !status.Finished() && (!l.needsDevice() || status.Ready()):
		return wrong("has stopped")
	}
	return nil
}

func (w *World[C]) misreportedContainers(l *life[C], status podrun.Status) error {
	ready := true
	for _, r := range l.running() {
		ready = ready && !r.unready
		shown := status.Container(r.Name)
		if shown.State != podplan.StateRunning || shown.Current.ID != r.ID {
			return fmt.Errorf("%s runs, and is reported as %s %s", r.ID, cmp.Or(shown.State, "absent"), shown.Current.ID)
		}
		runs := l.started(r.Name)
		if len(runs) < 2 || l.startedLate {
			continue
		}
		if last := runs[len(runs)-2]; !last.forgotten && (shown.Last.ID != last.ID || shown.Last.ExitCode != last.ExitCode) {
			return fmt.Errorf("%s exited with %d, and the last exit is reported as %q with %d", last.ID, last.ExitCode, shown.Last.ID, shown.Last.ExitCode)
		}
	}
	if status.Ready() != ready {
		return fmt.Errorf("%s is reported with Ready %t", l.spec.ID, status.Ready())
	}
	return nil
}

func summarize[C any](r podrun.Report[C]) string {
	switch s := r.Status; {
	case r.Gone:
		return "gone"
	case s.Ready():
		return "Ready"
	case s.Reason != "":
		return fmt.Sprintf("%s (%s)", s.Phase, s.Reason)
	}
	return cmp.Or(string(r.Status.Phase), "nothing")
}

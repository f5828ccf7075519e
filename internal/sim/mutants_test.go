package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var runMutants = flag.Bool("mutants", false, "run TestMutants, which builds the simulation with faults in the packages")

// mutants are faults put into the packages, each with the check that has to catch it.
// The new text is the old one, but for when BROKEN is true.
var mutants = []struct {
	name           string
	file, old, new string
	want           violation
}{
	{
		name: "a load is as fresh as its end",
		file: "podcache/loader.go",
		old:  "took := l.cache.clock.Since(began.at)",
		new:  "if BROKEN { began = l.cache.Begin() }; took := l.cache.clock.Since(began.at)",
		want: staleStatus,
	},
	{
		name: "a list vouches for the pods that it found changed",
		file: "podcache/store.go",
		old:  "!r.invalid() && r.storedAt < confirmed.seq",
		new:  "(BROKEN || !r.invalid()) && r.storedAt < confirmed.seq",
		want: staleStatus,
	},
	{
		name: "reads are ordered by the wall clock",
		file: "podcache/stamp.go",
		old:  "if s.seq == 0 || !s.at.After(t) {",
		new:  "if BROKEN { return s.at.Round(0).After(t) }; if s.seq == 0 || !s.at.After(t) {",
		want: staleStatus,
	},
	{
		name: "a call is not told when the last one ended",
		file: "workqueue/lifecycle/call.go",
		old:  "e.since = a.ended",
		new:  "e.since = a.ended; if BROKEN { e.since = a.began }",
		want: doubleStart,
	},
	{
		name: "a revision does not wait for its name",
		file: "workqueue/lifecycle/names.go",
		old:  "if c.holders > 0 {",
		new:  "if !BROKEN && c.holders > 0 {",
		want: doubleStart,
	},
	{
		name: "a revision that is found after a restart does not hold its name",
		file: "workqueue/lifecycle/terminate.go",
		old:  "w.seizeNameLocked(e, u.name)",
		new:  "if !BROKEN { w.seizeNameLocked(e, u.name) }",
		want: doubleStart,
	},
	{
		name: "a pod that is found after a restart is an orphan even if it is wanted",
		file: "eviction/admission/workers.go",
		old:  "if w.Phase(key) == lifecycle.PhaseAbsent {",
		new:  "if BROKEN || w.Phase(key) == lifecycle.PhaseAbsent {",
		want: lostExit,
	},
	{
		name: "the latest instance is obsolete",
		file: "pleg/restart/restart.go",
		old:  "recent := c.Attempt >= h.latest-1",
		new:  "recent := !BROKEN && c.Attempt >= h.latest-1",
		want: lostExit,
	},
	{
		name: "a change during a send is dropped",
		file: "workqueue/outbox/schedule.go",
		old:  "if !e.dirty {",
		new:  "if BROKEN || !e.dirty {",
		want: lostStatus,
	},
	{
		name: "a shutdown lets new keys in",
		file: "workqueue/lifecycle/shutdown.go",
		old:  "w.shuttingDown = true",
		new:  "w.shuttingDown = !BROKEN",
		want: lateStart,
	},
	{
		name: "a pod whose preemption outlasts the start of a shutdown is admitted",
		file: "eviction/admission/gate.go",
		old:  "return g.refuseInShutdown()",
		new:  "if BROKEN { return nil }; return g.refuseInShutdown()",
		want: lateStart,
	},
	{
		name: "a restored volume is detached before the wants are known",
		file: "opexec/reconcile/plan.go",
		old:  "p.synced || !a.inherited",
		new:  "BROKEN || p.synced || !a.inherited",
		want: volumePulled,
	},
	{
		name: "an attach in doubt holds nothing",
		file: "opexec/attach/holders.go",
		old:  "h.state, h.metadata = StateUncertain, nil",
		new:  "h.state, h.metadata = StateUncertain, nil; if BROKEN { h = hold{} }",
		want: doubleAttach,
	},
	{
		name: "a static pod is not critical",
		file: "eviction/pod.go",
		old:  "case pod.Source == SourceStatic:",
		new:  "case !BROKEN && pod.Source == SourceStatic:",
		want: staticEvicted,
	},
	{
		name: "a drain waits only for quiet",
		file: "drain/drainer.go",
		old:  "int(d.traffic.inFlight.Load())",
		new:  "map[bool]int{false: int(d.traffic.inFlight.Load())}[BROKEN]",
		want: earlyDrain,
	},
	{
		name: "a manifest is written in place",
		file: "internal/atomicfile/atomicfile.go",
		old:  "return Replace(files, path, func(temp string) error {",
		new:  `if BROKEN { if strings.HasSuffix(path, "-pod.yaml") { return os.WriteFile(path, data, perm) } }; return Replace(files, path, func(temp string) error {`,
		want: tornManifest,
	},
	{
		name: "a list misses a pod that has gone",
		file: "pleg/source.go",
		old:  "changed = append(changed, id)",
		new:  "if !BROKEN { changed = append(changed, id) }",
		want: notConverged,
	},
	{
		name: "the queue drops a key that failed",
		file: "workqueue/run.go",
		old:  "case !decided:",
		new:  "case !BROKEN && !decided:",
		want: notConverged,
	},
	{
		name: "a free name is kept",
		file: "workqueue/lifecycle/names.go",
		old:  "w.names.Delete(name)",
		new:  "if !BROKEN { w.names.Delete(name) }",
		want: recordLeft,
	},
	{
		name: "the watch outlives Run",
		file: "pleg/generator.go",
		old:  "watching.Go(func() { g.watch(ctx, w) })",
		new:  "if BROKEN { go g.watch(context.WithoutCancel(ctx), w) } else { watching.Go(func() { g.watch(ctx, w) }) }",
		want: goroutineLeft,
	},
}

// TestMutants shows that the checks can fail. It changes no file: the faults are
// compiled in through an overlay, all in one program, and a variable switches one on.
func TestMutants(t *testing.T) {
	if !*runMutants {
		t.Skip("slow; ask for it with -mutants")
	}
	dir := t.TempDir()
	program := filepath.Join(dir, "sim.test")
	out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", writeOverlay(t, dir), "-vet=off", "-c", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", out)

	simulate := func(t *testing.T, mutant string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program, append(args, "-test.run=^TestNode$", "-test.timeout=5m")...)
		cmd.Env = append(os.Environ(), "PODRIG_MUTANT="+mutant)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	t.Run("none", func(t *testing.T) {
		out, err := simulate(t, "", "-seeds=20")
		require.NoError(t, err, out)
	})
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			out, err := simulate(t, m.name, "-until", string(m.want))
			require.Error(t, err, "the simulation passed")
			at := strings.Index(out, string(m.want))
			require.GreaterOrEqual(t, at, 0, "no %q in:\n%s", m.want, out)

			// The command that is printed with a failure has to bring it back.
			_, replay, found := strings.Cut(out[at:], "replay: ")
			require.True(t, found, out)
			seed := regexp.MustCompile(`-first (\d+)`).FindStringSubmatch(replay)[1]
			out, _ = simulate(t, m.name, "-test.count=20", "-test.failfast", "-seeds=1", "-first", seed)
			require.Contains(t, out, string(m.want), "seed %s did not replay", seed)
			t.Log("caught by seed", seed)
		})
	}
}

// writeOverlay returns the path of a file for go's -overlay flag.
func writeOverlay(t *testing.T, dir string) string {
	sources := map[string]string{} // by path
	for i, m := range mutants {
		path := must(filepath.Abs(filepath.Join("..", "..", m.file)))
		if sources[path] == "" {
			sources[path] = string(must(os.ReadFile(path)))
		}
		require.Equal(t, 1, strings.Count(sources[path], m.old), "%s has to hold %q once", m.file, m.old)
		variable := fmt.Sprint("mutant", i)
		sources[path] = strings.Replace(sources[path], m.old, strings.ReplaceAll(m.new, "BROKEN", variable), 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, variable+".go")] = fmt.Sprintf(
			"package %s; import \"os\"; var %s = os.Getenv(`PODRIG_MUTANT`) == %q", filepath.Base(folder), variable, m.name)
	}
	replace := map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		require.NoError(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(overlay, must(json.Marshal(map[string]map[string]string{"Replace": replace})), 0o600))
	return overlay
}

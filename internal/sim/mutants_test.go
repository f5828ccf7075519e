package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var runMutants = flag.Bool("mutants", false, "run TestMutants, which builds the simulation once for each")

// mutants are faults put into the packages, each with the check that has to catch it.
var mutants = []struct {
	name           string
	file, old, new string
	want           violation
}{
	{
		name: "a load is as fresh as its end",
		file: "podcache/loader.go",
		old:  "present: true, fresh: began}",
		new:  "present: true, fresh: l.cache.Begin()}",
		want: staleStatus,
	},
	{
		name: "a list vouches for the pods that it found changed",
		file: "podcache/store.go",
		old:  "!r.invalid() && r.storedAt < confirmed.seq",
		new:  "r.storedAt < confirmed.seq",
		want: staleStatus,
	},
	{
		name: "a call is not told when the last one ended",
		file: "workqueue/lifecycle/call.go",
		old:  "Since: l.since,",
		new:  "Since: l.began,",
		want: doubleStart,
	},
	{
		name: "a revision does not wait for its name",
		file: "workqueue/lifecycle/names.go",
		old:  "if c.holders > 0 {",
		new:  "if false {",
		want: doubleStart,
	},
	{
		name: "an attach in doubt holds nothing",
		file: "opexec/attach/holders.go",
		old:  "h.state, h.metadata = StateUncertain, nil",
		new:  "h = hold{}",
		want: doubleAttach,
	},
	{
		name: "a static pod is not critical",
		file: "eviction/critical.go",
		old:  "case pod.Source == SourceStatic:",
		new:  "case false:",
		want: staticEvicted,
	},
	{
		name: "a drain waits only for quiet",
		file: "drain/advance.go",
		old:  "int(d.traffic.inFlight.Load()),",
		new:  "0,",
		want: earlyDrain,
	},
	{
		name: "a manifest is written in place",
		file: "startupmonitor/staticpod/install.go",
		old:  "disk.WriteFile(s.fs, s.layout.LivePath(), data)",
		new:  "s.fs.Create(s.layout.LivePath(), data)",
		want: tornManifest,
	},
	{
		name: "a list misses a pod that has gone",
		file: "pleg/source.go",
		old:  "changed = append(changed, id)",
		new:  "_ = id",
		want: notConverged,
	},
	{
		name: "the queue drops a key that failed",
		file: "workqueue/run.go",
		old:  "case !decided:",
		new:  "case decided:",
		want: notConverged,
	},
	{
		name: "a free name is kept",
		file: "workqueue/lifecycle/names.go",
		old:  "w.names.Delete(name)",
		new:  "",
		want: recordLeft,
	},
	{
		name: "the watch outlives Run",
		file: "pleg/generator.go",
		old:  "watching.Go(func() { g.watch(ctx, w) })",
		new:  "go g.watch(context.WithoutCancel(ctx), w)",
		want: goroutineLeft,
	},
}

// TestMutants shows that the checks can fail. It changes no file: each fault is
// compiled in through an overlay.
func TestMutants(t *testing.T) {
	if !*runMutants {
		t.Skip("slow; ask for it with -mutants")
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			original := must(filepath.Abs(filepath.Join("..", "..", m.file)))
			source := string(must(os.ReadFile(original)))
			require.Equal(t, 1, strings.Count(source, m.old), "%s has to hold %q once", m.file, m.old)

			dir := t.TempDir()
			mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(mutated, []byte(strings.Replace(source, m.old, m.new, 1)), 0o600))
			replace := map[string]map[string]string{"Replace": {original: mutated}}
			require.NoError(t, os.WriteFile(overlay, must(json.Marshal(replace)), 0o600))

			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay,
				"-vet=off", "-count=1", "-timeout=2m", "-run=^TestNode$", ".", "-until", string(m.want)).CombinedOutput()
			require.Error(t, err, "the simulation passed")
			require.True(t, strings.Contains(string(out), string(m.want)), "no %q in:\n%s", m.want, out)
			require.Contains(t, string(out), "replay: go test")
		})
	}
}

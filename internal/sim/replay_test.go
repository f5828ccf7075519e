package sim

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var measureReplay = flag.Bool("replay", false, "run TestReplay, which runs each seed twice")

// trace is all that happened in a run: each event, each state of a pod, and each report.
type trace struct {
	mu      sync.Mutex // guards entries
	entries []entry
}

type entry struct {
	at   time.Duration
	text string
}

func (t *trace) add(at time.Duration, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = append(t.entries, entry{at, text})
}

// lines sorts the entries of one instant, whose order matters only if something comes of it.
func (t *trace) lines() (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.SortFunc(t.entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.text, b.text)) })
	for _, e := range t.entries {
		lines = append(lines, fmt.Sprintf("%14.9f %s", e.at.Seconds(), e.text))
	}
	return lines
}

// TestReplay counts the seeds that give the same trace twice, and says where the others part.
func TestReplay(t *testing.T) {
	if !*measureReplay {
		t.Skip("slow, and the race detector shuffles goroutines; ask for it with -replay")
	}
	prepare(t)
	seeds, replayed := map[bool]int{}, map[bool]int{} // by whether they are coarse
	for i := range *seedCount {
		first, second := &run{seed: *firstSeed + i, trace: new(trace)}, &run{seed: *firstSeed + i, trace: new(trace)}
		runSeed(t, first)
		runSeed(t, second)
		seeds[first.coarse()]++
		a, b := append(first.trace.lines(), "the end"), append(second.trace.lines(), "the end")
		if slices.Equal(a, b) {
			replayed[first.coarse()]++
			continue
		}
		at := 0
		for a[at] == b[at] {
			at++
		}
		t.Logf("seed %d parts at\n%s\n%s", first.seed, a[at], b[at])
	}
	t.Logf("replayed: %d of %d seeds with ties, and %d of the %d others", replayed[true], seeds[true], replayed[false], seeds[false])
	require.GreaterOrEqual(t, replayed[true]+replayed[false], int(*seedCount)*9/10, "something that no seed fixes decides what happens")
}

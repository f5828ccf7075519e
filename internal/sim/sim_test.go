package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 300, "how many seeds to run")
	until     = flag.String("until", "", "stop at the first violation that has this text, and for no other")
)

const (
	// From this many seeds on, every kind of event has to occur.
	seedsForEveryEvent = 200
	maxFailedSeeds     = 5
)

func TestNode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs flock, symbolic links, and renames over open files")
	}
	// The live heap is tiny, so by default much of the time goes to collecting.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var (
		total        tally
		next, failed atomic.Uint64
		runners      sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for i := next.Add(1) - 1; i < *seedCount && failed.Load() < maxFailedSeeds; i = next.Add(1) - 1 {
				r := &run{seed: *firstSeed + i}
				passed := t.Run(fmt.Sprint(r.seed), func(t *testing.T) { runSeed(t, r) })
				total.addAll(&r.tally)
				switch {
				case passed:
				case *until == "":
					failed.Add(1)
				case strings.Contains(strings.Join(r.violations, "\n"), *until):
					failed.Store(maxFailedSeeds)
				}
			}
		})
	}
	runners.Wait()
	if t.Failed() {
		return
	}
	t.Logf("in %d seeds:\n%v", *seedCount, &total)
	if *seedCount >= seedsForEveryEvent {
		require.Empty(t, total.missing(), "these never occurred")
	}
}

func runSeed(t *testing.T, r *run) {
	r.dir = memoryDir(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay: go test ./internal/sim -run TestNode -count 20 -failfast -first %d -seeds 1", r.seed)
		}
	})
	defer func() {
		// synctest panics when goroutines outlast the bubble, or all are blocked.
		if p := recover(); p != nil {
			if !strings.HasPrefix(fmt.Sprint(p), "deadlock") {
				panic(p)
			}
			r.violations = append(r.violations, fmt.Sprintf("%s: %v\n%s", goroutineLeft, p, stacksOf(r.bubble)))
		}
		for _, v := range r.violations {
			t.Error(v)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		r.bubble = currentBubble()
		simulate(t, r)
	})
}

// memoryDir returns a temporary folder, on tmpfs if there is one.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "podrig-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}

// currentBubble returns how the runtime labels this bubble's goroutines.
func currentBubble() string {
	buf := make([]byte, 128)
	header, _, _ := strings.Cut(string(buf[:runtime.Stack(buf, false)]), "\n")
	_, id, _ := strings.Cut(header, "synctest bubble")
	return "synctest bubble" + id
}

func stacksOf(bubble string) string {
	buf := make([]byte, 1<<20)
	var found []string
	for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
		if strings.Contains(stack, bubble) && len(found) < 5 {
			found = append(found, stack)
		}
	}
	return strings.Join(found, "\n\n")
}

package sim

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

var (
	firstSeed  = flag.Uint64("first", 1, "the first seed")
	seedCount  = flag.Uint64("seeds", seedsForEveryEvent, "how many seeds to run")
	printTrace = flag.Bool("story", false, "print all that happens")
	until      = flag.String("until", "", "stop at the first violation that has this text, and for no other")
)

const (
	// From this many seeds on, every kind of event has to occur.
	seedsForEveryEvent = 200
	maxFailedSeeds     = 5
)

func TestNode(t *testing.T) {
	prepare(t)
	var total tally
	for i, failed := uint64(0), 0; i < *seedCount && failed < maxFailedSeeds; i++ {
		r := &run{seed: *firstSeed + i}
		if *printTrace {
			r.trace = new(trace)
		}
		passed := t.Run(fmt.Sprint(r.seed), func(t *testing.T) { runSeed(t, r) })
		total.addAll(&r.tally)
		if *printTrace {
			fmt.Println(strings.Join(r.trace.lines(), "\n"))
		}
		switch {
		case passed:
		case *until == "":
			failed++
		case strings.Contains(strings.Join(r.violations, "\n"), *until):
			return
		}
	}
	if t.Failed() {
		return
	}
	t.Logf("in %d seeds:\n%v", *seedCount, &total)
	if *seedCount >= seedsForEveryEvent {
		require.Empty(t, total.missing(), "these never occurred")
	}
}

// prepare has the goroutines take turns in the same order each time. That takes one
// processor, and no collection but those between the seeds.
func prepare(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs flock, symbolic links, and renames over open files")
	}
	processors, percent := runtime.GOMAXPROCS(1), debug.SetGCPercent(-1)
	t.Cleanup(func() {
		runtime.GOMAXPROCS(processors)
		debug.SetGCPercent(percent)
	})
	go holdStack(t.Context(), 128)
}

// holdStack keeps that many KiB of stack in use. The runtime starts goroutines with
// the average that the last collection saw, and growing them took a fifth of the time.
func holdStack(ctx context.Context, kib int) byte {
	var frame [1024]byte
	if kib == 0 {
		<-ctx.Done()
		return 0
	}
	frame[kib] = holdStack(ctx, kib-1)
	return frame[kib/2]
}

func runSeed(t *testing.T, r *run) {
	defer runtime.GC()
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

package podruntest

import (
	"hash/crc32"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
)

// await returns what a run sends at its end, or false if virtual time has stopped. A goroutine
// that spins stops it for good, so this runs outside the bubble, in real time.
func await(result <-chan bool, progress *atomic.Uint64) (value, ended bool) {
	const patience = 2 * time.Second
	wall := clock.New()
	for {
		before, due := progress.Load(), make(chan struct{})
		timer := alarm.At(wall, wall.Now().Add(patience), func() { close(due) })
		select {
		case value := <-result:
			timer.Stop()
			return value, true
		case <-due:
		}
		if staysStill(func() bool { return progress.Load() == before && len(result) == 0 }) {
			return false, false
		}
	}
}

// staysStill asks still throughout some tenths of a second of work. On a busy machine time alone
// proves nothing, but if this got that much of a processor, then the run could have too.
func staysStill(still func() bool) bool {
	work, table := make([]byte, 1<<16), crc32.MakeTable(crc32.Koopman)
	for range 2000 {
		if !still() {
			return false
		}
		work[0] = byte(crc32.Checksum(work, table))
		runtime.Gosched()
	}
	return true
}

// currentBubble returns how stack traces label this bubble's goroutines, as in "synctest bubble 7]".
func currentBubble() string {
	buf := make([]byte, 128)
	_, rest, _ := strings.Cut(string(buf[:runtime.Stack(buf, false)]), "synctest bubble ")
	number, _, _ := strings.Cut(rest, "]")
	return "synctest bubble " + number + "]"
}

// stacks returns a few of a bubble's goroutines: those that let virtual time pass, or the others.
func stacks(bubble string, durable bool) string {
	buf := make([]byte, 4<<20)
	var found []string
	for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		if strings.Contains(header, bubble) && strings.Contains(header, "durable") == durable && len(found) < 3 {
			found = append(found, stack)
		}
	}
	return strings.Join(found, "\n\n")
}

package ctrlqueue_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"

	"github.com/podrig/podrig/workqueue"
)

type queue = clientqueue.TypedRateLimitingInterface[int]

// FuzzAgainstClientGo leaves out the three documented differences: a stray Done,
// AddRateLimited of a waiting key, and expiry. Each side has its default limiter.
func FuzzAgainstClientGo(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 60 {
		script := make([]byte, 240)
		_, _ = random.Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			const keys = 5
			ours, err := workqueue.New(workqueue.Config[int]{FailureExpiry: 10_000 * time.Hour})
			require.NoError(t, err)
			theirs := clientqueue.NewTypedRateLimitingQueue(clientqueue.DefaultTypedControllerRateLimiter[int]())
			both := func(do func(queue)) { do(ours); do(theirs); synctest.Wait() }
			var inWork [keys]bool
			var consults, shutDowns, drains int
			defer both(func(q queue) {
				q.ShutDown()
				for key, held := range inWork {
					if held {
						q.Done(key)
					}
				}
			})
			drained := map[queue]chan struct{}{ours: make(chan struct{}, 1), theirs: make(chan struct{}, 1)}
			for script = script[:min(len(script), 900)]; len(script) >= 3; script = script[3:] {
				key, arg := int(script[1]%keys), script[2]
				switch op := script[0] % 10; {
				case op == 0:
					both(func(q queue) { q.Add(key) })
				case op == 1:
					both(func(q queue) { q.AddAfter(key, time.Duration(int(arg%16)-2)*time.Millisecond) })
				case op == 2 && consults < 100: // past the burst, their bucket rounds floats
					before := ours.NumRequeues(key)
					if ours.AddRateLimited(key); ours.NumRequeues(key) != before {
						consults++
						theirs.AddRateLimited(key)
					} else {
						require.True(t, waiting(ours, key), "the limiter was skipped for a key that is not waiting")
					}
				case (op == 3 || op == 4) && (theirs.Len() > 0 || theirs.ShuttingDown()):
					want, wantShutDown := theirs.Get()
					got, shutDown := ours.Get()
					same(t, want, got)
					same(t, wantShutDown, shutDown)
					inWork[got] = inWork[got] || !shutDown
				case (op == 5 || op == 6) && inWork[key]:
					inWork[key] = false
					both(func(q queue) { q.Done(key) })
				case op == 7:
					both(func(q queue) { q.Forget(key) })
				case op == 8:
					time.Sleep(time.Duration(arg%16) * time.Millisecond)
				case op == 9 && arg < 4 && shutDowns == 0: // client-go ignores a second, against its own docs
					shutDowns++
					both(queue.ShutDown)
				case op == 9 && arg < 12 && drains == 0: // client-go wakes only one
					drains++
					both(func(q queue) { go func() { q.ShutDownWithDrain(); drained[q] <- struct{}{} }() })
				}
				// client-go orders delays that end together arbitrarily, so keep them apart.
				time.Sleep(time.Nanosecond)
				synctest.Wait()
				same(t, theirs.Len(), ours.Len())
				same(t, theirs.NumRequeues(key), ours.NumRequeues(key))
				same(t, theirs.ShuttingDown(), ours.ShuttingDown())
				same(t, len(drained[theirs]), len(drained[ours]))
			}
		})
	})
}

// same is require.Equal without its cost, which would be most of a fuzz run.
func same[T comparable](t *testing.T, want, got T) {
	if want != got {
		t.Helper()
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func waiting(q *workqueue.Queue[int], key int) bool {
	for _, k := range q.Snapshot().Keys {
		if k.Key == string(rune('0'+key)) {
			return k.Queued || !k.Due.IsZero()
		}
	}
	return false
}

//go:build suite

// Package priorityqueue gives controller-runtime's tests a queue of contrib/ctrlqueue.
package priorityqueue

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	_ "github.com/google/gofuzz" // for the tests
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	_ "github.com/onsi/gomega" // for the tests
	clientqueue "k8s.io/client-go/util/workqueue"
	theirs "sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/workqueue"
)

type AddOpts = theirs.AddOpts

func New[T comparable](name string) *ctrlqueue.Queue[T] {
	return must(ctrlqueue.New(name, nil, workqueue.Config[T]{}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testQueue has the private fields that the tests use, with the same meanings.
type testQueue struct {
	*ctrlqueue.Queue[string]
	// tick is told of each timer that the queue arms.
	tick        func(time.Duration) <-chan time.Time
	rateLimiter clientqueue.TypedRateLimiter[string]
	lockedLock  sync.Mutex
	locked      inWork
	clock       *jumpingClock
}

func newQueue() (*testQueue, *fakeMetricsProvider) {
	q := &testQueue{
		tick:        func(time.Duration) <-chan time.Time { return nil },
		rateLimiter: clientqueue.DefaultTypedControllerRateLimiter[string](),
	}
	q.clock = &jumpingClock{Clock: clock.New(), q: q}
	metrics := newFakeMetricsProvider()
	cfg := workqueue.Config[string]{Clock: q.clock, RateLimiter: currentLimiter{q}, NoAging: noAging}
	q.Queue = must(ctrlqueue.New("test", metrics, cfg))
	q.locked = inWork{q.Unwrap()}
	return q, metrics
}

func newQueueWithTimeForwarder() (*testQueue, *fakeMetricsProvider, func(time.Duration)) {
	q, metrics := newQueue()
	return q, metrics, q.clock.jump
}

type inWork struct{ q *workqueue.Queue[string] }

func (w inWork) Len() int { return w.q.Counts().InWork }

// jumpingClock is the real one, plus jumps that skip the times in between.
type jumpingClock struct {
	clock.Clock
	q *testQueue

	mu     sync.Mutex // guards the fields below
	offset time.Duration
	timers []*clock.Timer
}

func (c *jumpingClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.offset)
}

func (c *jumpingClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *jumpingClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

func (c *jumpingClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	c.q.tick(d)
	c.mu.Lock()
	defer c.mu.Unlock()
	timer := c.Clock.AfterFunc(d, f)
	c.timers = append(c.timers, timer)
	return timer
}

// jump fires the pending timers, as the helper that it replaces sends a tick.
func (c *jumpingClock) jump(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += d
	for _, timer := range c.timers {
		if timer.Stop() {
			timer.Reset(0)
		}
	}
	c.timers = nil
}

// currentLimiter lets a test replace the limiter of a queue that exists.
type currentLimiter struct{ q *testQueue }

func (l currentLimiter) When(key string) time.Duration { return l.q.rateLimiter.When(key) }
func (l currentLimiter) Forget(key string)             { l.q.rateLimiter.Forget(key) }
func (l currentLimiter) NumRequeues(key string) int    { return l.q.rateLimiter.NumRequeues(key) }

// noAging needs no reset, since each test has its own process.
var noAging bool

// TestWithNoAging shows that aging is the only reason for which that test fails.
func TestWithNoAging(t *testing.T) {
	noAging = true
	TestHighPriorityItemsAreReturnedBeforeLowPriorityItemMultipleTimes(t)
}

// Ginkgo runs all its specs as one test. This reports each as package testing would a subtest.
var _ = ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) {
	outcome := "SKIP"
	if report.Failed() {
		outcome = "FAIL"
	} else if report.State == types.SpecStatePassed {
		outcome = "PASS"
	}
	fmt.Printf("\x16--- %s: TestControllerWorkqueue/%s\n", outcome, strings.ReplaceAll(report.LeafNodeText, " ", "_"))
})

package sim

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// violation opens the message of a check that failed.
type violation string

const (
	staleStatus   violation = "a stale status was called fresh"
	doubleStart   violation = "a container started twice"
	lostExit      violation = "an exit was lost"
	lostStatus    violation = "the control plane lacks the last status"
	lateStart     violation = "a pod started after the shutdown began"
	volumePulled  violation = "a volume was detached while in use"
	doubleAttach  violation = "an exclusive volume was on two nodes"
	staticEvicted violation = "a static pod was evicted"
	earlyDrain    violation = "a drain ended with work in flight"
	tornManifest  violation = "a manifest was torn"
	notConverged  violation = "the node did not converge"
	recordLeft    violation = "a record was left"
	goroutineLeft violation = "a goroutine was left"
	brokenPromise violation = "a package broke its contract"
)

// run is what all parts of one seed share.
type run struct {
	seed   uint64
	dir    string
	bubble string
	clock  *nodeClock
	began  time.Time
	tally  tally
	trace  *trace // nil unless it is wanted

	reporting  sync.Mutex
	violations []string
}

// violate keeps the first violation of each kind. The run goes on.
func (r *run) violate(v violation, format string, args ...any) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	if !slices.ContainsFunc(r.violations, func(s string) bool { return strings.HasPrefix(s, string(v)) }) {
		r.violations = append(r.violations, fmt.Sprintf("%s, at %v: %s", v, r.clock.elapsed(), fmt.Sprintf(format, args...)))
	}
}

func (r *run) count(e event) {
	r.tally.count(e)
	r.note(eventNames[e])
}

func (r *run) countIf(happened bool, e event) {
	if happened {
		r.count(e)
	}
}

func (r *run) note(words ...string) {
	if r.trace != nil {
		r.trace.add(r.clock.elapsed(), strings.Join(words, " "))
	}
}

// ok reports an error that no injected fault explains.
func (r *run) ok(err error) bool {
	if err != nil {
		r.violate(brokenPromise, "%v", err)
	}
	return err == nil
}

// coarse is true for the seeds in which things happen on a grid of instants,
// and so tie with each other and with timers.
func (r *run) coarse() bool { return r.seed%4 == 0 }

const grid = 250 * time.Millisecond

// dice belong to one goroutine, so that no other changes what they roll.
type dice struct {
	*rand.Rand
	run    *run
	coarse bool
}

func (r *run) dice(name string) dice {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return dice{rand.New(rand.NewPCG(r.seed, hash.Sum64())), r, r.coarse()}
}

func (d dice) chance(p float64) bool { return d.Float64() < p }

// upTo returns a positive duration.
func (d dice) upTo(limit time.Duration) time.Duration {
	n := time.Duration(d.Int64N(int64(limit)))
	if d.coarse {
		return n.Truncate(grid) + grid
	}
	return n + 1
}

// about skews a period or a timeout, so that it ties with no other.
func (d dice) about(n time.Duration) time.Duration {
	if d.coarse {
		return n
	}
	return n + d.upTo(n/100)
}

// pause sleeps for up to limit, and reports whether ctx is still live.
func (d dice) pause(ctx context.Context, limit time.Duration) bool {
	return d.run.sleep(ctx, d.upTo(limit))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// sleep and withTimeout are the only ways to wait. The timers of package time would
// tie with those of the node's clock in a random order.
func (r *run) sleep(ctx context.Context, d time.Duration) bool {
	_ = alarm.Sleep(ctx, r.clock, r.clock.Now().Add(d))
	return ctx.Err() == nil
}

func (r *run) withTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return alarm.WithTimeout(ctx, r.clock, d)
}

// crew is a set of goroutines that are told to stop together.
type crew struct {
	of     *run
	name   string
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

func (r *run) crew(ctx context.Context, name string) *crew {
	c := &crew{of: r, name: name}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) start(name string, actor func(context.Context, dice)) {
	c.group.Go(func() {
		d := c.of.dice(c.name + " " + name)
		d.pause(c.ctx, grid)
		actor(c.ctx, d)
	})
}

// offGrid delays an actor that uses real files, so that its instants are its own. A
// goroutine in a system call may lose its turn to another that is ready to run.
func offGrid(by time.Duration, actor func(context.Context, dice)) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		d.run.sleep(ctx, by)
		actor(ctx, d)
	}
}

// stop reports whether all returned within limit.
func (c *crew) stop(limit time.Duration) bool {
	c.cancel()
	waiting, done := context.WithCancel(context.Background())
	go func() {
		c.group.Wait()
		done()
	}()
	return !c.of.sleep(waiting, limit)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

package sim

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

const (
	staleStatus    podruntest.Rule = "no stale status is called fresh"
	lateStart      podruntest.Rule = "no pod starts after a shutdown began"
	adoptedRefused podruntest.Rule = "no pod that runs is refused after a restart"
	volumePulled   podruntest.Rule = "a pod has its volume while it runs"
	doubleAttach   podruntest.Rule = "no exclusive volume is on two nodes"
	earlyDrain     podruntest.Rule = "no drain ends with work in flight"
	tornManifest   podruntest.Rule = "no manifest is torn"
	recordLeft     podruntest.Rule = "no package holds a record of what is gone"
	brokenPromise  podruntest.Rule = "each package keeps its contract"
)

const (
	grid        = 250 * time.Millisecond // the shortest backoff
	maxBackoff  = 4 * time.Second
	callTimeout = 4 * time.Second
	expiry      = 10 * time.Second // of what is remembered of failures
	settleLimit = 45 * time.Minute
)

// spec is what a pod has beyond podruntest's own.
type spec struct {
	Volume   string
	Revision int // of the static pod
}

type (
	pod  = podrun.Pod[spec]
	node = podruntest.Node[spec]
)

// run is what all parts of one scenario share.
type run struct {
	*podruntest.World[spec]
	*tally
	dir     string
	clock   *nodeClock
	storage *storage
	agent   atomic.Pointer[agent] // the latest, which may be dead
	started sync.Map              // the volume of each instance whose start has succeeded
}

func (r *run) countIf(happened bool, e event) {
	if happened {
		r.count(e)
	}
}

// ok reports an error that no injected fault explains.
func (r *run) ok(err error) bool {
	if err != nil {
		r.Fail(brokenPromise, "%v", err)
	}
	return err == nil
}

// app returns the static pod that is rolled out, if it is wanted.
func (r *run) app() (pod, bool) {
	for _, p := range r.Wanted() {
		if p.Name == appName {
			return p, true
		}
	}
	return pod{}, false
}

// dice belong to one goroutine, so that no other changes what they roll.
type dice struct {
	*rand.Rand
	run *run
}

func (r *run) dice(name string) dice {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return dice{rand.New(rand.NewPCG(r.Seed(), hash.Sum64())), r}
}

func (d dice) roll() byte            { return byte(d.Uint32()) }
func (d dice) chance(p float64) bool { return d.Float64() < p }

// upTo returns a positive duration.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit))) + 1
}

// about skews a period or a timeout, so that it ties with no other.
func (d dice) about(n time.Duration) time.Duration { return n + d.upTo(n/100) }

// pause sleeps for up to limit, and reports whether ctx is still live.
func (d dice) pause(ctx context.Context, limit time.Duration) bool {
	return d.run.sleep(ctx, d.upTo(limit))
}

func pick[T any](by byte, from ...T) T { return from[int(by)%len(from)] }

func (r *run) sleep(ctx context.Context, d time.Duration) bool {
	_ = alarm.Sleep(ctx, r.clock, r.clock.Now().Add(d))
	return ctx.Err() == nil
}

func (r *run) withTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return alarm.WithTimeout(ctx, r.clock, d)
}

// await reports whether done came true in time.
func (r *run) await(done func() bool) bool {
	for deadline := r.clock.elapsed() + settleLimit; !done(); time.Sleep(3 * time.Second) {
		if r.clock.elapsed() > deadline {
			return false
		}
	}
	return true
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

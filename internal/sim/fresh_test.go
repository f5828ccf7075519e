package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var (
	freshRead   = newEvent("fresh read checked")
	contestRead = newEvent("fresh read checked where the cached value was stale")
)

// readAround reads a pod as of an instant near a change to it. The read begins before that
// instant or after it, and may be given up.
func (a *agent) readAround(c podruntest.Call) {
	if c.Op != podruntest.OpStart && c.Op != podruntest.OpStop && c.Op != podruntest.OpRemove {
		return
	}
	d := a.dice(fmt.Sprint(c.Op, c.ID))
	ahead, lag := d.upTo(pick(d.roll(), 10*time.Millisecond, time.Second)), d.upTo(pick(d.roll(), 10*time.Millisecond, 3*time.Second))
	t, truths := a.clock.Now().Add(ahead), make(chan pleg.PodStatus, 1)
	time.AfterFunc(ahead, func() { truths <- a.Runtime().Status(c.Pod) })
	go func() {
		a.sleep(a.running, lag)
		ctx, cancel := a.withTimeout(a.running, d.upTo(callTimeout))
		defer cancel()
		a.checkRead(ctx, c.Pod, t, truths)
	}()
}

func (a *agent) checkRead(ctx context.Context, id pleg.PodID, t time.Time, truths <-chan pleg.PodStatus) {
	cached, _ := a.statuses.Get(id)
	answer, err := a.statuses.GetNewerThan(ctx, id, t)
	if err != nil {
		return
	}
	then := <-truths
	now := a.Runtime().Status(id)
	a.count(freshRead)
	a.countIf(staleness(cached, then, now) != "", contestRead)
	if how := staleness(answer, then, now); how != "" {
		a.Fail(staleStatus, "a read of %s %s", id, how)
	}
}

// staleness says how answer is older than then, if it is. An instance only ever moves on, from
// created to removed.
func staleness(answer, then, now pleg.PodStatus) string {
	stage := func(status pleg.PodStatus, id string) int {
		for _, c := range status.Containers {
			if c.ID == id {
				return slices.Index([]pleg.State{pleg.StateCreated, pleg.StateRunning, pleg.StateExited}, c.State)
			}
		}
		return -1
	}
	for _, c := range then.Containers {
		if shown := stage(answer, c.ID); shown < stage(then, c.ID) && (shown >= 0 || stage(now, c.ID) >= 0) {
			return fmt.Sprintf("misses that %s was %s", c.ID, c.State)
		}
	}
	return ""
}

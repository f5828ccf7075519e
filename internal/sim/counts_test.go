package sim

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/outbox"
)

var flushChecked = newEvent("flush checked")

// counts tells a server how many events each pod has had, through a work queue and an outbox.
// A Runner has no work queue, and keeps its outbox to itself.
type counts struct {
	agent  *agent
	queue  *workqueue.Queue[pleg.PodID]
	outbox *outbox.Outbox[pleg.PodID, int]

	mu                   sync.Mutex // guards the fields below
	seen, put, delivered map[pleg.PodID]int
}

func newCounts(a *agent, d dice) *counts {
	c := &counts{agent: a, seen: map[pleg.PodID]int{}, put: map[pleg.PodID]int{}, delivered: map[pleg.PodID]int{}}
	c.queue = must(workqueue.New(workqueue.Config[pleg.PodID]{Clock: a.clock}))
	c.outbox = must(outbox.New(outbox.SenderFunc[pleg.PodID, int](c.send), outbox.Config{
		Workers: pick(d.roll(), 1, 4), SendTimeout: d.about(callTimeout),
		InitialBackoff: d.about(2 * grid), MaxBackoff: d.about(maxBackoff), NoJitter: true, Clock: a.clock,
	}))
	return c
}

func (c *counts) add(id pleg.PodID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen[id]++
	c.queue.Add(id)
}

func (c *counts) runQueue(ctx context.Context) error {
	return c.queue.Run(ctx, 2, func(ctx context.Context, id pleg.PodID) error {
		ctx, cancel := c.agent.withTimeout(ctx, callTimeout)
		defer cancel()
		return c.agent.node.Do(ctx, podruntest.Call{Op: "ReadCount", Pod: id}, func() error {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.put[id] = c.seen[id]
			c.outbox.Put(id, c.put[id])
			return nil
		})
	})
}

func (c *counts) send(ctx context.Context, change outbox.Change[pleg.PodID, int]) error {
	return c.agent.node.Do(ctx, podruntest.Call{Op: "SendCount", Pod: change.Key}, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.delivered[change.Key] = change.Value
		return nil
	})
}

// flush checks the promise of a Flush that succeeds.
func (c *counts) flush(ctx context.Context) {
	c.mu.Lock()
	before := maps.Clone(c.put)
	c.mu.Unlock()
	ctx, cancel := c.agent.withTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := c.outbox.Flush(ctx); err != nil {
		return
	}
	c.agent.count(flushChecked)
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, want := range before {
		if c.delivered[id] < want {
			c.agent.Fail(brokenPromise, "after a flush, the server has %d events of %s, and not %d", c.delivered[id], id, want)
		}
	}
}

func (c *counts) unsettled() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !maps.Equal(c.seen, c.delivered) {
		return fmt.Errorf("the server has the counts %v, and not %v", c.delivered, c.seen)
	}
	return nil
}

package hoststats

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
)

// A node that streams files reclaims memory all the time. So after each wake Watch
// pauses for as long as the available memory would last at pauseRate, within bounds.
// A pod that grows by 1 GiB a second takes an eighth of that memory meanwhile.
const (
	pauseRate = 8 << 30 // bytes a second
	minPause  = 10 * time.Millisecond
	maxPause  = time.Second
)

// Watch implements [eviction.Watcher] for Memory. It calls wake when the kernel reports
// that the node or Config.PodsCgroup is running short, and returns nil when ctx
// ends. It waits for cgroups that are yet to be made.
//
// It uses those of the kernel's notifications that it has the right to. If there are
// none, as with fixtures, the error is [errors.ErrUnsupported]. It waits in a system
// call, so hide it from a Manager that observes a real host under [testing/synctest].
func (o *Observer) Watch(ctx context.Context, resource eviction.Resource, wake func()) error {
	if resource != eviction.Memory {
		return fmt.Errorf("hoststats: watch %s: %w", resource, errors.ErrUnsupported)
	}
	for ctx.Err() == nil {
		err := o.watchMemory(ctx, wake)
		if errors.Is(err, fs.ErrNotExist) {
			pause(ctx, maxPause)
		} else if err != nil {
			return fmt.Errorf("hoststats: watch %s: %w", resource, err)
		}
	}
	return nil
}

// watchMemory returns nil when ctx ends, or when a new limit calls for new subscriptions.
func (o *Observer) watchMemory(ctx context.Context, wake func()) error {
	before, err := o.headroom()
	if err != nil {
		return err
	}
	events, err := o.subscribe()
	if err != nil {
		return err
	}
	defer events.close()
	for {
		if err := events.wait(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		wake()
		now, err := o.headroom()
		if err != nil {
			return err
		}
		lasts := time.Duration(float64(now.Available) / pauseRate * float64(time.Second))
		pause(ctx, min(max(lasts, minPause), maxPause))
		if now.Capacity != before.Capacity {
			return nil
		}
	}
}

// headroom returns the lesser capacity and available memory of the node and its pods.
func (o *Observer) headroom() (eviction.Reading, error) {
	node, err := o.nodeMemory()
	if err != nil || o.cfg.PodsCgroup == "" {
		return node, err
	}
	pods, err := o.memory(o.cfg.PodsCgroup)
	return lesser(node, pods), err
}

// pause is in real time, as the kernel's notifications are.
func pause(ctx context.Context, d time.Duration) {
	realClock := clock.New()
	_ = alarm.Sleep(ctx, realClock, realClock.Now().Add(d)) // the caller looks at ctx
}

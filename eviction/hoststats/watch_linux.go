package hoststats

import (
	"errors"
	"fmt"
)

// thresholdStep is the least distance between two usage thresholds.
const thresholdStep = 16 << 20

// subscribe asks for every notification that says that memory is running short.
func (o *Observer) subscribe() (*notifier, error) {
	cgroups, err := o.nodeCgroups("memory")
	if err != nil {
		return nil, err
	}
	n, err := newNotifier()
	if err != nil {
		return nil, err
	}
	var refused error
	for _, c := range cgroups {
		refused = errors.Join(refused, o.subscribeTo(n, c))
	}
	if n.subscriptions == 0 {
		n.close()
		// Only as text, lest a missing file pass for a cgroup that is yet to be made.
		return nil, fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprint(refused))
	}
	return n, nil
}

func (o *Observer) subscribeTo(n *notifier, c cgroup) error {
	dir, err := n.openCgroup(c)
	if err != nil {
		return err
	}
	// A cgroup that is full of cache stays at its limit, and only reclaim shows growth.
	// In both versions, "local" leaves out reclaim for one pod's own limit.
	if c.v2 {
		err = n.addLimitHits(dir)
	} else {
		err = n.addEvents(dir, "memory.pressure_level", "low,local")
	}
	if !o.isObserved(c) {
		return err
	}
	if c.v2 {
		return errors.Join(err, n.addStalls(dir))
	}
	reading, readErr := o.memory(c.path)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	return errors.Join(err, n.addEvents(dir, "memory.usage_in_bytes", thresholds(reading.Capacity)...))
}

// isObserved reports whether a reading of memory comes from c.
func (o *Observer) isObserved(c cgroup) bool {
	node, _ := cgroupPath(o.cfg.Cgroup)
	pods, _ := cgroupPath(o.cfg.PodsCgroup)
	return c.limitsMemory() || c.path == node || o.cfg.PodsCgroup != "" && c.path == pods
}

// thresholds returns usages that lie closer together towards the capacity. The Manager's
// threshold is not known here, but one of these follows within a step or a quarter of it.
func thresholds(capacity int64) (usages []string) {
	for left := int64(thresholdStep); left < capacity; left = plus(left, max(thresholdStep, left/4)) {
		usages = append(usages, fmt.Sprint(capacity-left))
	}
	return usages
}

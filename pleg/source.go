package pleg

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/podcache"
)

// maxErrorBytes limits the text of the runtime's errors.
const maxErrorBytes = 4 << 10

// source shows the runtime to the refresher.
type source struct {
	runtime  Runtime
	cache    *podcache.Cache[PodID, stored] // only read here
	cfg      Config
	seed     maphash.Seed
	onListed func()
}

// stored is a pod in the cache.
type stored struct {
	digest  uint64 // of its summary
	partial bool   // it came from a PartialError, so each list has it inspected again
	status  PodStatus
}

func (s source) Changed(ctx context.Context) ([]PodID, error) {
	var pods []Pod
	err := s.call("List", s.cfg.ListTimeout, func() (err error) {
		pods, err = s.runtime.List(ctx)
		return err
	})
	if err != nil {
		s.warn(ctx, "the list failed", err)
		return nil, err
	}
	s.onListed()

	unmatched := make(map[uint64]*Pod, len(pods))
	for i := range pods {
		unmatched[s.digest(&pods[i])] = &pods[i]
	}
	var changed []PodID
	for id, cached := range s.cache.All() {
		if unmatched[cached.digest] == nil || cached.partial {
			changed = append(changed, id) //planted:list-misses-a-loss
		}
		delete(unmatched, cached.digest)
	}
	for _, pod := range unmatched {
		empty := pod.Version == "" && len(pod.Sandboxes)+len(pod.Containers) == 0
		if pod.ID != "" && !empty {
			changed = append(changed, pod.ID)
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed), nil
}

// call calls the runtime, and logs it if that hangs.
func (s source) call(name string, timeout time.Duration, f func() error, attrs ...slog.Attr) error {
	defer overdue.Watch(s.cfg.Clock, s.cfg.Logger, name, timeout, attrs...).End()
	return bounded.Error(guard.Call(f), maxErrorBytes)
}

// warn logs err, unless the call was cut short because the generator stops.
func (s source) warn(ctx context.Context, message string, err error, attrs ...slog.Attr) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.cfg.Logger.LogAttrs(ctx, slog.LevelWarn, message, append(attrs, slog.Any("err", err))...)
	}
}

// digest stands for all that List says of a pod, whatever the order of its
// instances. Comparing with the statuses themselves would miss the processor's
// cache many times for each pod. The seed is random, so no input can aim for a
// collision.
func (s source) digest(pod *Pod) uint64 {
	sum := maphash.Comparable(s.seed, [2]string{string(pod.ID), pod.Version})
	for kind, instances := range [][]Instance{pod.Sandboxes, pod.Containers} {
		for _, in := range instances {
			sum += maphash.Comparable(s.seed, struct {
				kind int
				Instance
			}{kind, Instance{in.ID, in.State.known()}})
		}
	}
	return sum
}

func (s source) Load(ctx context.Context, id PodID) (stored, error) {
	var status PodStatus
	pod := slog.String("pod", string(id))
	err := s.call("Inspect", s.cfg.InspectTimeout, func() (err error) {
		status, err = s.runtime.Inspect(ctx, id)
		return err
	}, pod)
	var partial *PartialError
	if errors.As(err, &partial) && !partial.Status.Empty() {
		status = partial.Status
	} else if err != nil {
		s.warn(ctx, "an inspect failed", err, pod)
		return stored{}, err
	}
	if status.Empty() {
		return stored{}, podcache.ErrNotFound
	}
	// Nothing else writes this pod while its load is in flight.
	old, _ := s.cache.Get(id)
	if partial != nil && !old.partial {
		s.warn(ctx, "a pod could be inspected only in part", err, pod)
	}
	status.ID = id
	status = complete(status, old.status)
	summary := status.Summary()
	return stored{digest: s.digest(&summary), partial: partial != nil, status: status}, nil
}

// complete brings what Inspect returned in line with what a Generator promises,
// taking from the old status what the runtime has left out.
func complete(status, old PodStatus) PodStatus {
	for i, sandbox := range status.Sandboxes {
		status.Sandboxes[i].State = sandbox.State.known()
		status.Sandboxes[i].StatusError = bounded.Text(sandbox.StatusError, maxErrorBytes)
	}
	for i, c := range status.Containers {
		c.State = c.State.known()
		if c.StatusError != "" {
			c.StatusError = bounded.Text(c.StatusError, maxErrorBytes)
			c = lastKnown(c, old)
		}
		status.Containers[i] = c
	}
	if len(status.IPs) == 0 && !hasNewSandbox(old, status) {
		status.IPs = old.IPs
	}
	return status
}

// lastKnown returns what can be said of a container that could not be read.
func lastKnown(c ContainerStatus, old PodStatus) ContainerStatus {
	for _, before := range old.Containers {
		if before.ID == c.ID && before.State == c.State {
			before.StatusError = c.StatusError
			return before
		}
	}
	// The next inspect may find the exit code. An exit without it would have the
	// agent take a container that succeeded for one that failed.
	if c.State == StateExited {
		c.State = StateUnknown
	}
	return c
}

func hasNewSandbox(old, status PodStatus) bool {
	latest, _ := status.LatestSandbox()
	return slices.ContainsFunc(status.Sandboxes, func(s SandboxStatus) bool {
		return s.Attempt == latest.Attempt &&
			!slices.ContainsFunc(old.Sandboxes, func(o SandboxStatus) bool { return o.ID == s.ID })
	})
}

func (s State) known() State {
	if s == StateCreated || s == StateRunning || s == StateExited {
		return s
	}
	return StateUnknown
}

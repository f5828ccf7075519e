//go:build unix

package agent

import (
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// pod is one life of a manifest: from its appearance to the end of its cleanup.
type pod struct {
	manifest.Pod
	info    eviction.Pod
	created time.Time
	// considered is closed once the pod has had its first turn at admission, which
	// it takes after those in ahead.
	considered     chan struct{}
	markConsidered func()
	ahead          []chan struct{}

	// Only the pod's worker uses these.
	crashes   map[string]crash // by container name
	prepared  bool
	savedFile string // the manifest's path in the saved record; empty if there is none

	mu    sync.Mutex
	notes notes
}

func newPod(m manifest.Pod) *pod {
	source := eviction.SourceAPI
	if m.Static {
		source = eviction.SourceStatic
	}
	considered := make(chan struct{})
	return &pod{
		Pod: m, info: kube.EvictionPod(m.Pod, source), created: time.Now(), crashes: map[string]crash{},
		considered: considered, markConsidered: sync.OnceFunc(func() { close(considered) }),
		notes: notes{file: m.File},
	}
}

// notes is what the runtime cannot say about a pod.
type notes struct {
	file              string // where the manifest is now
	admitted, deleted time.Time
	failed            bool // for good: evicted, or refused
	reason, message   string
	waiting           map[string]v1.ContainerStateWaiting // why a container was not started
	last              pleg.PodStatus                      // as it was before the cleanup
}

func (p *pod) note(edit func(*notes)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.notes)
}

func (p *pod) read() notes {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.notes
	n.waiting = maps.Clone(n.waiting)
	return n
}

// setWaiting records why a container is not running; no reason clears that.
func (p *pod) setWaiting(container, reason, message string) {
	p.note(func(n *notes) {
		if reason == "" {
			delete(n.waiting, container)
			return
		}
		if n.waiting == nil {
			n.waiting = map[string]v1.ContainerStateWaiting{}
		}
		n.waiting[container] = v1.ContainerStateWaiting{Reason: reason, Message: message}
	})
}

// crash is the latest of a container's exits in a row.
type crash struct {
	instance  string
	delay     time.Duration // before the restart after this one
	restartAt time.Time
}

const (
	maxRestartBackoff = 5 * time.Minute
	stableAfter       = 10 * time.Minute // a run this long forgives earlier crashes
)

// restartAt is at once after a first exit, and then after a backoff that doubles.
func (p *pod) restartAt(exited pleg.ContainerStatus, now time.Time, initial time.Duration) time.Time {
	c := p.crashes[exited.Name]
	if c.instance == exited.ID {
		return c.restartAt
	}
	// A container that never started has no start time.
	if !exited.StartedAt.IsZero() && exited.FinishedAt.Sub(exited.StartedAt) > stableAfter {
		c.delay = 0
	}
	c = crash{exited.ID, max(initial, min(2*c.delay, maxRestartBackoff)), now.Add(c.delay)}
	p.crashes[exited.Name] = c
	return c.restartAt
}

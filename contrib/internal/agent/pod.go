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
	"github.com/podrig/podrig/eviction/admission"
)

// pod is one life of a manifest: from its appearance to the end of its cleanup.
type pod struct {
	manifest.Pod
	info     eviction.Pod
	created  time.Time
	stray    bool     // it has no manifest, and is only to be removed
	restored verdicts // as the last agent saved them

	// Only the pod's worker uses these.
	prepared      bool
	savedFile     string // the manifest's path in the saved record; empty if there is none
	savedVerdicts verdicts
	lastBlockers  []string // the instances that the last unblock stopped or removed

	// removal guards removed. It is held while the pod's folder is reclaimed or
	// removed, since the next life of the pod has the same folder.
	removal sync.Mutex
	removed bool

	mu    sync.Mutex // guards notes
	notes notes
}

func newPod(m manifest.Pod) *pod {
	source := eviction.SourceAPI
	if m.Static {
		source = eviction.SourceStatic
	}
	return &pod{Pod: m, info: kube.EvictionPod(m.Pod, source), created: time.Now(), notes: notes{file: m.File}}
}

// notes is what the runtime cannot say about a pod.
type notes struct {
	file              string // where the manifest is now
	admitted, deleted time.Time
	failed            bool // for good: evicted, or refused
	reason, message   string
	waiting           map[string]v1.ContainerStateWaiting // why a container was not started
	final             *observed                           // the pod as it was before it left the runtime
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

func (p *pod) markAdmitted() {
	p.note(func(n *notes) {
		n.admitted = time.Now()
		n.reason, n.message = "", ""
	})
}

func (p *pod) markRefused(rejection eviction.RejectionError) {
	p.note(func(n *notes) {
		n.failed = !rejection.Retry
		n.reason, n.message = rejection.Reason, rejection.Message
	})
}

func (p *pod) markEvicted(evicted *admission.EvictedError) {
	p.note(func(n *notes) {
		n.failed = true
		n.reason, n.message = evicted.Reason, evicted.Message
	})
}

// markDeleted has to come before the workers are told: see stopGrace.
func (p *pod) markDeleted() {
	p.note(func(n *notes) {
		if n.deleted.IsZero() {
			n.deleted = time.Now()
		}
	})
}

// keepFinal makes the pod show as it is now, whatever is removed from the runtime later.
func (p *pod) keepFinal(now observed) {
	p.note(func(n *notes) {
		if n.final == nil {
			n.final = &now
		}
	})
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

// container returns the spec of one of the pod's main containers, or the zero one.
func (p *pod) container(name string) v1.Container {
	for _, c := range p.Spec.Containers {
		if c.Name == name {
			return c
		}
	}
	return v1.Container{}
}

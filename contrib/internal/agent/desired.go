//go:build unix

package agent

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// apply makes set the desired pods.
func (a *Agent) apply(set manifest.Set) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reportLocked(set.Problems)

	previous := a.desired
	a.desired = make(map[pleg.PodID]*pod, len(set.Pods))
	for _, m := range set.Pods {
		p := previous[m.ID()]
		if p == nil {
			p = a.addPod(m)
		}
		if p.read().file != m.File {
			p.note(func(n *notes) { n.file = m.File })
			a.workers.Wake(m.ID())
		}
		a.desired[m.ID()] = p
	}
	for id, p := range previous {
		if a.desired[id] == nil {
			a.log.Info("pod is no longer wanted", "pod", p.FullName(), "uid", id)
			p.markDeleted()
		}
	}
	// A stray must hold its name before its successor asks for it.
	a.endStraysLocked()
	a.workers.Replace(func(yield func(pleg.PodID, *pod) bool) {
		for _, m := range set.Pods { // in order, so that the same pods fit each time
			if !yield(m.ID(), a.desired[m.ID()]) {
				return
			}
		}
	})
}

func (a *Agent) addPod(m manifest.Pod) *pod {
	a.log.Info("pod is wanted", "pod", m.FullName(), "uid", m.ID(), "file", m.File)
	if status, _ := a.pleg.Get(m.ID()); !status.Empty() {
		a.workers.Adopt(m.ID()) // its record was lost
	}
	return newPod(m)
}

// reportLocked logs each problem once, when it appears.
func (a *Agent) reportLocked(problems []manifest.Problem) {
	known := make(map[manifest.Problem]bool, len(a.problems))
	for _, problem := range a.problems {
		known[problem] = true
	}
	for _, problem := range problems {
		if !known[problem] {
			a.log.Error("manifest not used", "file", problem.File, "cause", problem.Cause)
		}
	}
	a.problems = problems
}

// restore takes over what the last agent left. A folder that cannot be read is left
// to endStraysLocked, unless a manifest turns out to want its pod.
func (a *Agent) restore() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range a.podFolders() {
		p, err := a.dir.load(id)
		if err != nil {
			a.log.Warn("a saved pod cannot be read", "uid", id, "err", err)
		}
		if p == nil {
			continue
		}
		a.loader.Remember(p.Pod)
		if a.engine.Durable() {
			a.desired[id] = p
			a.workers.Adopt(id)
		}
	}
	if !a.engine.Durable() {
		a.endStraysLocked() // only their files are left, and a pod that is wanted starts without them
	}
	a.workers.Replace(maps.All(a.desired))
}

// livePods returns the pods whose workers have begun and not ended.
func (a *Agent) livePods() []*pod {
	var pods []*pod
	for id, phase := range a.workers.All() {
		if p, ok := a.workers.Get(id); ok && phase != lifecycle.PhaseWaiting {
			pods = append(pods, p)
		}
	}
	return pods
}

// Pods returns one pod for each name, in order. A pod that is being replaced
// shows until it is gone.
func (a *Agent) Pods() []v1.Pod {
	a.mu.Lock()
	all := slices.AppendSeq([]*pod{}, maps.Values(a.desired))
	all = append(all, a.livePods()...)
	a.mu.Unlock()

	byName := map[string]*pod{}
	for _, p := range all {
		if !p.stray {
			byName[p.FullName()] = p
		}
	}
	pods := make([]v1.Pod, 0, len(byName))
	for _, p := range byName {
		status, _ := a.pleg.Get(p.ID()) // unknown shows as not started
		pods = append(pods, p.render(a.observe(p, status)))
	}
	slices.SortFunc(pods, func(a, b v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

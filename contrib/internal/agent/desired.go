//go:build unix

package agent

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
)

// apply makes set the desired pods.
func (a *Agent) apply(set manifest.Set) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.report(set.Problems)

	previous := a.desired
	a.desired = make(map[pleg.PodID]*pod, len(set.Pods))
	var added []*pod
	for _, m := range set.Pods {
		p := previous[m.ID()]
		if p == nil {
			p = newPod(m)
			added = append(added, p)
		}
		if p.read().file != m.File {
			p.note(func(n *notes) { n.file = m.File })
			a.workers.Wake(m.ID())
		}
		a.desired[m.ID()] = p
		delete(previous, m.ID())
	}
	// A pod must hold its name before its successor asks for it.
	for _, p := range previous {
		a.log.Info("pod is no longer wanted", "pod", p.FullName(), "uid", p.ID())
		p.note(func(n *notes) { n.deleted = time.Now() })
		a.workers.TerminateWith(p.ID(), p, p.Grace())
	}
	a.endStrays()
	a.lineUp(added)
	for _, p := range added {
		a.log.Info("pod is wanted", "pod", p.FullName(), "uid", p.ID(), "file", p.File)
		a.workers.Update(p.ID(), p)
	}
}

// report logs each problem once, when it appears.
func (a *Agent) report(problems []manifest.Problem) {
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

// restore takes over what the last agent left.
func (a *Agent) restore() {
	saved, err := a.dir.saved()
	if err != nil {
		a.log.Warn("some saved pods cannot be read", "err", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range saved {
		a.loader.Remember(m)
		p := newPod(m)
		p.savedFile = m.File
		if !a.engine.Durable() {
			a.workers.TerminateWith(p.ID(), p, 0) // only its files are left
			continue
		}
		a.desired[p.ID()], a.live[p.ID()] = p, p
		if err := a.adopt(p); err != nil {
			a.log.Warn("cannot adopt a pod", "pod", p.FullName(), "err", err)
		}
		a.workers.Update(p.ID(), p)
	}
}

func (a *Agent) livePod(id pleg.PodID) *pod {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.live[id]
}

func (a *Agent) began(p *pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.live[p.ID()] = p
}

func (a *Agent) ended(p *pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.live, p.ID())
}

// Pods returns one pod for each name, in order. A pod that is being replaced
// shows until it is gone.
func (a *Agent) Pods() []v1.Pod {
	byName := map[string]*pod{}
	a.mu.Lock()
	for _, set := range []map[pleg.PodID]*pod{a.desired, a.live} {
		for _, p := range set {
			byName[p.FullName()] = p
		}
	}
	a.mu.Unlock()

	pods := make([]v1.Pod, 0, len(byName))
	for _, p := range byName {
		status, _ := a.pleg.Get(p.ID()) // unknown shows as not started
		pods = append(pods, p.render(status))
	}
	slices.SortFunc(pods, func(a, b v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

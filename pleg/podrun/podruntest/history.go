package podruntest

import (
	"slices"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

// This file is what the rules know: all that has really happened to each pod. It needs the lock.

// life is one Version of one pod, from when the control plane first wants it.
type life[C any] struct {
	spec     podrun.Pod[C]
	stubborn bool // it ignores SIGTERM
	stray    bool // the control plane has never had it
	runs     []*run[C]
	status   podrun.Status // as last reported
	begun    bool          // an agent has asked to start some of it

	createdAt time.Time
	// Each of these is zero until it first happens.
	endedAt     time.Time
	disturbedAt time.Time               // it lost its sandbox, or all its containers
	outdatedAt  map[[2]string]time.Time // by container and version
	overLimit   bool                    // it has used more storage than it may
	startedLate bool                    // a start took effect after its caller had given up
}

type lifeKey struct {
	id      pleg.PodID
	version string
}

// run is one instance of a container. It is kept when the runtime has removed it.
type run[C any] struct {
	*instance
	life *life[C]
	role podplan.Role

	confirmed  bool      // its start returned no error
	failedAt   time.Time // when it failed a liveness probe or a hook
	sick       bool      // it fails its liveness probe
	unready    bool
	preStopped bool // an agent has asked for its preStop hook
	finished   bool // it has exited for good
	reported   bool // the control plane has been told how it exited
	forgotten  bool // the runtime has lost it
}

func (l *life[C]) wanted() bool { return l.endedAt.IsZero() }

func (l *life[C]) running() []*run[C] {
	return slices.DeleteFunc(slices.Clone(l.runs), func(r *run[C]) bool { return !r.running() })
}

// started returns the runs of a container that have started, in order.
func (l *life[C]) started(name string) []*run[C] {
	return slices.DeleteFunc(slices.Clone(l.runs), func(r *run[C]) bool { return r.Name != name || r.State == pleg.StateCreated })
}

func (r *run[C]) succeeded() bool { return r.State == pleg.StateExited && r.ExitCode == 0 }

// observe follows the runtime.
func (w *World[C]) observe(i *instance) {
	l := w.lives[lifeKey{i.pod.id, i.podVersion}]
	if l == nil {
		return // checkStart has failed the run
	}
	switch i.State {
	case pleg.StateCreated:
		w.runs[i.ID] = &run[C]{instance: i, life: l, role: l.container(i.Name).Role}
		l.runs = append(l.runs, w.runs[i.ID])
	case pleg.StateRunning:
		if !l.stray {
			w.note("%s starts", i.ID)
		}
		if len(l.running()) == 1 {
			w.host.SetPod(eviction.Pod{ID: string(i.pod.id)}, podUsage)
		}
	default:
		w.note("%s exits with %d", i.ID, i.ExitCode)
		w.runs[i.ID].finished = w.endsForGood(w.runs[i.ID])
		if len(l.running()) == 0 {
			w.host.RemovePod(string(i.pod.id))
		}
	}
}

// endsForGood reports whether an exit that has just happened may not be followed by a restart.
// It may if the agent could have been about to stop the instance anyway.
func (w *World[C]) endsForGood(r *run[C]) bool {
	switch {
	case r.role == podplan.RoleSidecar || !r.faultAt().IsZero():
		return false
	case r.ExitCode == 0:
		return r.role == podplan.RoleInit || r.life.isJob()
	}
	return r.life.spec.Policy == restart.Never && !w.mayHurry(r)
}

// known reports whether the agent has to know that an instance has started.
func (w *World[C]) known(r *run[C]) bool {
	return r.confirmed || r.State != pleg.StateCreated && r.StartedAt.Before(w.agent.bootedAt)
}

// faultAt returns since when there is a reason to replace the instance, or zero.
func (r *run[C]) faultAt() time.Time {
	return earliest(r.failedAt, r.life.disturbedAt, r.life.outdatedAt[[2]string{r.Name, r.Version}])
}

// endingAt returns since when there is a reason to stop the whole pod, or zero.
func (w *World[C]) endingAt(l *life[C]) time.Time {
	at := l.endedAt
	if deadline := l.createdAt.Add(l.spec.ActiveDeadline); l.spec.ActiveDeadline > 0 && !w.now().Before(deadline) {
		at = earliest(at, deadline)
	}
	var lastExit time.Time
	for _, r := range l.runs {
		switch {
		case r.role == podplan.RoleSidecar:
		case r.running() && w.known(r):
			return at
		case r.FinishedAt.After(lastExit):
			lastExit = r.FinishedAt
		}
	}
	if l.isJob() {
		return earliest(at, lastExit)
	}
	return at
}

// mayEvict reports whether the node has ever had a reason to evict or preempt the pod.
func (w *World[C]) mayEvict(l *life[C]) bool {
	return !l.isStatic() && (w.pressed || l.overLimit || l.needsDevice() && w.preempting)
}

// mayHurry reports whether the agent may stop an instance for a reason of the node's, with any grace period.
func (w *World[C]) mayHurry(r *run[C]) bool {
	return w.mayEvict(r.life) || w.agent.stopping || !w.shutDownAt.Before(r.CreatedAt)
}

// earliest takes a zero time for none.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

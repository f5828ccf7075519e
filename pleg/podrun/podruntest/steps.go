package podruntest

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// take makes one step of the scenario happen. A step that finds nothing to act on does nothing.
func (w *World[C]) take(s step) {
	switch kind := choose(stepKinds, s.kind); {
	case kind == stepCreate:
		w.createPod(s)
	case kind == stepEvent && len(w.events) > 0:
		e := choose(w.events, s.target)
		w.Note("%s (%d)", e.name, s.a)
		e.do(s.a)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.takeForNode(kind, s)
		if lives := w.wantedLives(); len(lives) > 0 {
			w.takeForPod(kind, s, choose(lives, s.target))
		}
	}
}

func (w *World[C]) createPod(s step) {
	f, name := features(s.a)|features(s.b)<<8, choose(podNames, s.target)
	w.mu.Lock()
	number := strconv.Itoa(len(w.history) + 1)
	id := pleg.PodID(name + number)
	for _, old := range w.wantedLives() {
		if old.spec.Name == name && f.has(keepsID) {
			id = old.spec.ID
		}
	}
	w.mu.Unlock()
	pod := newPod[C](id, name, number, f)
	if w.cfg.Adapt != nil {
		w.cfg.Adapt(&pod)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.want(&life[C]{spec: pod, stubborn: f.has(ignoresSIGTERM)})
}

func (w *World[C]) takeForPod(kind stepKind, s step, l *life[C]) {
	running := l.running()
	switch {
	case kind == stepDelete:
		l.endedAt = w.now()
		w.note("the control plane deletes %s", l.spec.ID)
	case kind == stepChange:
		l.spec.Containers = slices.Clone(l.spec.Containers)
		c := &l.spec.Containers[int(s.a)%len(l.spec.Containers)]
		l.outdatedAt[[2]string{c.Name, c.Version}] = w.now()
		c.Version = fmt.Sprint("v", len(l.outdatedAt)+1)
		w.note("the control plane changes %s/%s to %s", l.spec.ID, c.Name, c.Version)
	case kind == stepExit && len(running) > 0:
		w.exit(choose(running, s.a).instance, choose([]int{1, 0, 1, 2}, s.b))
	case kind == stepFailProbe && len(running) > 0:
		w.failProbe(choose(running, s.a), s.b)
	case kind == stepForget:
		w.collectGarbage(l)
	case kind == stepKillSandbox && w.sandboxed() && w.pods[l.spec.ID] != nil:
		w.note("the sandbox of %s dies", l.spec.ID)
		w.disturb(l.spec.ID)
		w.killSandbox(w.pods[l.spec.ID])
	case kind == stepPressure:
		w.press(l, s)
	}
}

func (w *World[C]) takeForNode(kind stepKind, s step) {
	agent := w.agent
	switch {
	case kind == stepFault:
		f := &fault{op: choose(faultyOps, s.target), mishap: choose(mishaps, s.a), skip: int(s.b % 4), length: choose(lengths, s.b/4)}
		if f.mishap == crashBefore || f.mishap == crashAfter {
			f.length = choose(downtimes, s.b/4)
		}
		w.armed = append(w.armed, f)
	case kind == stepFaultAt:
		w.armed = append(w.armed, faultAt(s))
	case kind == stepCrash && agent.alive.Err() == nil:
		w.note("the agent crashes")
		agent.crash(choose(downtimes, s.a))
	case kind == stepRestart && agent.alive.Err() == nil && !agent.stopping:
		w.note("the agent is asked to end")
		agent.stopping, agent.downtime = true, choose(downtimes, s.a)
		agent.stop()
	case kind == stepOutage:
		w.beginOutage(s)
	case kind == stepReboot:
		w.reboot(s)
	case kind == stepStray:
		w.plantStray()
	}
}

func (w *World[C]) sandboxed() bool { return w.script.flags&flagSandboxes != 0 && !w.cfg.NoSandboxes }

// disturb notes that a pod has to start again from its sandbox.
func (w *World[C]) disturb(id pleg.PodID) {
	for _, l := range w.history {
		if l.spec.ID == id {
			l.disturbedAt = earliest(l.disturbedAt, w.now())
		}
	}
}

func (w *World[C]) failProbe(r *run[C], choice byte) {
	switch c := r.life.container(r.Name); {
	case c.Liveness != nil && (c.Readiness == nil || choice%2 == 0):
		r.sick, r.failedAt = true, earliest(r.failedAt, w.now())
		r.setCommand(commandLive, choose([]Command{{ExitCode: 1}, {RunFor: time.Hour}}, choice/2))
		w.note("%s begins to fail its liveness probe", r.ID)
	case c.Readiness != nil:
		r.unready = true
		r.setCommand(commandReady, Command{ExitCode: 1})
		w.note("%s begins to fail its readiness probe", r.ID)
	}
}

func (w *World[C]) forget(r *run[C]) {
	if w.instances[r.ID] != nil {
		r.forgotten = true
		w.remove(r.instance)
	}
}

func (w *World[C]) collectGarbage(l *life[C]) {
	found := false
	for _, r := range l.runs {
		if r.State == pleg.StateExited && w.instances[r.ID] != nil {
			found = true
			w.note("the runtime forgets %s", r.ID)
			w.forget(r)
		}
	}
	// Without sandboxes, a pod that has lost all its containers looks as it does after a reboot.
	if found && !w.sandboxed() && len(l.running()) == 0 {
		w.disturb(l.spec.ID)
	}
}

// reboot ends the agent and every container. The runtime may keep their remains.
func (w *World[C]) reboot(s step) {
	forgets := s.b%2 == 0
	w.note("the machine reboots, and the runtime %s", map[bool]string{true: "forgets every pod", false: "keeps what has exited"}[forgets])
	w.agent.crash(choose(downtimes, s.a))
	for _, l := range w.history {
		w.disturb(l.spec.ID)
		for _, r := range l.runs {
			w.exit(r.instance, killedCode)
			if forgets {
				w.forget(r)
			}
		}
	}
	for _, listed := range w.list() {
		if forgets {
			w.forgetPod(w.pods[listed.ID])
		} else {
			w.killSandbox(w.pods[listed.ID])
		}
	}
}

// plantStray starts a pod that only the runtime knows, as when an earlier agent's store was lost.
func (w *World[C]) plantStray() {
	name := fmt.Sprint("stray", len(w.history)+1)
	l := &life[C]{spec: newPod[C](pleg.PodID(name), name, "", 0), stray: true, endedAt: w.now()}
	w.add(l)
	w.note("%s runs, and nobody wants it", name)
	c := podrun.Instance[C]{Pod: l.spec, Name: "main"}
	if w.sandboxed() {
		c.Sandbox.ID, _ = w.startSandbox(l.spec, 0) // nothing of a new pod can be in the way
	}
	i, _ := w.create(c, l.behaviorOf("main"))
	_ = w.start(i)
}

func (w *World[C]) beginOutage(s step) {
	length := choose(lengths, s.a)
	begin := func(outages map[part]int, p part, how string) {
		w.note("%s is %s for %s", p, how, length)
		outages[p]++
		w.after(length, func() { outages[p]-- })
	}
	switch p := choose(parts, s.target); {
	case s.b%16 == 15:
		w.note("the runtime's stream of hints is broken for %s", length)
		w.broken++
		w.after(length, func() { w.broken-- })
		for _, end := range w.hints {
			end(ErrInjected)
		}
	case s.b%8 == 7:
		w.note("the runtime's hints are lost for %s", length)
		w.muted++
		w.after(length, func() { w.muted-- })
	case s.b%2 == 0:
		begin(w.down, p, "down")
	default:
		begin(w.flaky, p, "flaky")
	}
}

func (w *World[C]) press(l *life[C], s step) {
	id, length := string(l.spec.ID), choose(lengths, s.b)
	fill := func(signal eviction.Signal) {
		w.pressed = true
		w.note("another program uses up %s for %s", signal, length)
		w.host.SetAvailable(signal, scarce)
		w.after(length, func() { w.host.SetCapacity(signal, capacity) })
	}
	switch s.a % 4 {
	case 0:
		fill(eviction.MemoryAvailable)
	case 1:
		fill(eviction.NodeFSAvailable)
	case 2:
		if w.host.SetUsage(id, eviction.Usage{Memory: capacity - scarce}) {
			w.pressed = true
			w.note("%s uses up the memory for %s", id, length)
			w.after(length, func() { w.host.SetUsage(id, podUsage) })
		}
	default:
		if w.host.SetStorage(id, eviction.Storage{Total: 2 * storageLimit}) {
			for _, other := range w.history { // the node measures by ID, which an earlier version may still have
				other.overLimit = other.overLimit || other == l || other.spec.ID == l.spec.ID && w.leftOf(other) != nil
			}
			w.note("%s is over its storage limit for %s", id, length)
			w.after(length, func() { w.host.SetStorage(id, eviction.Storage{}) })
		}
	}
}

package eviction

import (
	"context"
	"log/slog"
	"slices"
)

// relieve answers a breach: it reclaims, and if that is not enough it stops a pod.
func (m *Manager) relieve(ctx context.Context, l *lane, b Breach) {
	if m.wouldRepeat(ctx, l, b) {
		return
	}
	// Reclaiming for one signal may leave another of the same resource in front.
	for done := []Signal{}; len(l.reclaim) > 0 && !m.cfg.DryRun && !slices.Contains(done, b.Threshold.Signal); {
		done = append(done, b.Threshold.Signal)
		m.reclaim(ctx, l, b.Threshold.Signal)
		after, due := m.resample(ctx, l)
		if !due {
			if m.recovered(b) {
				m.conclude(ctx, l, Decision{Outcome: OutcomeReclaimed, Breach: b})
			}
			return
		}
		b = after
	}

	pods, ok := m.listPods(ctx, l)
	if !ok {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.quieten(l, b)
		return
	}
	usage := m.measurePods(ctx, l, pods)
	if b, ok = m.confirm(ctx, l, b); !ok {
		return
	}
	m.mu.Lock()
	stayed, mayRestart := m.lingering, m.mayRestart()
	m.mu.Unlock()
	d := m.policy.decide(b, pods, usage, stayed, mayRestart)
	d.DryRun = m.cfg.DryRun
	m.conclude(ctx, l, d)
}

func (m *Manager) resample(ctx context.Context, l *lane) (Breach, bool) {
	m.mu.Lock()
	m.beginSample(l)
	m.mu.Unlock()
	return m.sample(ctx, l)
}

// confirm looks again if the sample has grown old, so that no pod is stopped for a shortage
// that has passed. If a pod was stopped meanwhile, the measurement itself is out of date.
func (m *Manager) confirm(ctx context.Context, l *lane, b Breach) (Breach, bool) {
	m.mu.Lock()
	free, old := m.mayAct(ctx, l, b), m.cfg.Clock.Now().Sub(l.readAt) > m.cfg.MinSamplePeriod
	m.mu.Unlock()
	if !free || !old {
		return b, free
	}
	return m.resample(ctx, l)
}

// wouldRepeat reports whether the lane lately came to a decision that stopped no pod,
// and can do no better now. A full node is sampled many times a second, which is too
// often to reclaim and to walk folders for nothing.
func (m *Manager) wouldRepeat(ctx context.Context, l *lane, b Breach) bool {
	m.mu.Lock()
	quiet := b.Threshold == l.quietFor && m.cfg.Clock.Now().Before(l.quietUntil)
	mayRestart := m.mayRestart()
	m.mu.Unlock()
	if !quiet || m.cfg.DryRun {
		return quiet
	}
	pods, _ := m.listPods(ctx, l)
	var usage map[string]Usage
	if mayRestart && l.resource == Memory { // cheap to measure, and quick to grow
		usage = m.measurePods(ctx, l, pods)
	}
	return !m.policy.decide(b, pods, usage, nil, mayRestart).stopsPod()
}

// quieten notes that b led to nothing. The caller holds mu.
func (m *Manager) quieten(l *lane, b Breach) {
	l.quietFor, l.quietUntil = b.Threshold, m.cfg.Clock.Now().Add(m.cfg.SamplePeriod)
}

// mayRestart reports whether a critical pod may be restarted now. The caller holds mu.
func (m *Manager) mayRestart() bool {
	return m.cfg.RestartCritical && !m.cfg.Clock.Now().Before(m.restartAfter)
}

func (m *Manager) reclaim(ctx context.Context, l *lane, signal Signal) {
	for i, reclaim := range m.cfg.Reclaimers[l.resource] {
		_, err := call(ctx, m, l.reclaim[i], m.cfg.ReclaimTimeout, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, reclaim(ctx, signal)
		})
		m.fail(ctx, err)
	}
}

// recovered tells a breach that has ended from one that can no longer be seen.
func (m *Manager) recovered(b Breach) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.policy.rules, func(r rule) bool { return r.Threshold == b.Threshold && r.current && !r.met })
}

// listPods lists the pods, and forgets the victims that are not among them.
func (m *Manager) listPods(ctx context.Context, l *lane) ([]Pod, bool) {
	pods, err := call(ctx, m, l.list, m.cfg.SampleTimeout, m.evictor.Pods)
	if err != nil {
		m.fail(ctx, err)
		return nil, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.lingering) > 0 {
		listed := lingering{}
		for i := range pods {
			if id := pods[i].ID; m.lingering[id] > 0 {
				listed[id] = m.lingering[id]
			}
		}
		m.lingering = listed
	}
	return pods, true
}

// measurePods returns what it can. With nothing measured, priority alone decides,
// which is still better than leaving the choice to the kernel.
func (m *Manager) measurePods(ctx context.Context, l *lane, pods []Pod) map[string]Usage {
	if len(pods) == 0 {
		return nil
	}
	timeout := m.cfg.SampleTimeout
	if l.resource == EphemeralStorage {
		timeout = m.cfg.DiskUsageTimeout
	}
	usage, err := call(ctx, m, l.measure, timeout, func(ctx context.Context) (map[string]Usage, error) {
		return m.evictor.Usage(ctx, l.resource, pods)
	})
	m.fail(ctx, err)
	return usage
}

// conclude carries d out and reports it, unless another lane has stopped a pod since
// the sample behind it began.
func (m *Manager) conclude(ctx context.Context, l *lane, d Decision) {
	stops := !d.DryRun && d.stopsPod()
	announced := make(chan struct{})
	defer close(announced)

	m.mu.Lock()
	if ctx.Err() != nil || stops && !m.mayAct(ctx, l, d.Breach) {
		m.mu.Unlock()
		return
	}
	if stops {
		m.beginEviction(ctx, d, announced)
	} else if d.Outcome != OutcomeReclaimed {
		m.quieten(l, d.Breach)
	}
	repeated := !stops && d.Outcome == m.last.Outcome && d.Breach.Threshold == m.last.Breach.Threshold &&
		d.Breach.Since.Equal(m.last.Breach.Since) && d.Eviction.Pod.ID == m.last.Eviction.Pod.ID
	m.last = d
	if m.report != nil && (stops || m.report.decision.Outcome == "") {
		m.report.decision = d
	}
	m.mu.Unlock()

	level := slog.LevelWarn
	if repeated {
		level = slog.LevelDebug
	}
	m.cfg.Logger.Log(ctx, level, "eviction: decided", "outcome", d.Outcome, "signal", d.Breach.Threshold.Signal, "decision", d.summary())
	if hook := m.cfg.Hooks.OnDecision; hook != nil {
		m.notify(func() { hook(d) })
	}
}

//go:build unix

package agent

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

func (a *Agent) setUpAdmission() error {
	node, err := newNode(a)
	if err != nil {
		return err
	}
	a.memoryCapacity = node.memory
	allocatable := eviction.Resources{eviction.CPU: int64(runtime.NumCPU()) * 1000}
	if node.memory > 0 {
		allocatable[eviction.Memory] = node.memory
	}
	if a.cfg.MaxPods > 0 {
		allocatable[capacity.Pods] = int64(a.cfg.MaxPods)
	}
	cfg := a.cfg.Eviction
	cfg.Logger, cfg.Hooks = a.log, a.metrics.Eviction()
	if a.pressure, err = eviction.New(node, node, cfg); err != nil {
		return err
	}
	a.ledger, err = capacity.New(allocatable, capacity.Config{
		Before: []eviction.Admitter{a.pressure}, Criticality: cfg.Criticality, Preempter: node,
		Logger: a.log, Hooks: a.metrics.Capacity(),
	})
	return err
}

// lineUp has ordinary pods wait for the static ones that came with them, so that
// none is started only to be preempted. They do not wait for a static pod whose
// predecessor has yet to end.
func (a *Agent) lineUp(added []*pod) {
	if len(added) < 2 {
		return
	}
	taken := map[string]bool{}
	for _, key := range a.workers.Snapshot().Keys {
		taken[key.Name] = true
	}
	var static []chan struct{}
	for _, p := range added {
		switch {
		case !p.Static:
			p.ahead = static
		case !taken[p.FullName()]:
			static = append(static, p.considered)
		}
	}
}

// admit reports whether the pod may run and, if not, what Sync should return.
func (a *Agent) admit(ctx context.Context, p *pod, status pleg.PodStatus) (bool, lifecycle.Result, error) {
	defer p.markConsidered()
	if !p.read().admitted.IsZero() {
		return true, lifecycle.Result{}, nil
	}
	if !status.Empty() {
		err := a.adopt(p)
		return err == nil, lifecycle.Result{}, err
	}
	for _, turn := range p.ahead {
		select {
		case <-turn:
		case <-ctx.Done():
			return false, lifecycle.Result{}, ctx.Err()
		}
	}
	err := a.ledger.Admit(ctx, p.info)
	if refusal, ok := errors.AsType[*eviction.RejectionError](err); ok {
		if refusal.Reason == eviction.ReasonConditionsUnknown {
			return false, again, a.pressure.WaitForSync(ctx)
		}
		return false, a.refuse(p, refusal), nil
	}
	if err == nil {
		p.note(markAdmitted)
	}
	return err == nil, lifecycle.Result{}, err
}

func markAdmitted(n *notes) {
	if n.admitted = time.Now(); !n.failed {
		n.reason, n.message = "", ""
	}
}

func (a *Agent) refuse(p *pod, refusal *eviction.RejectionError) lifecycle.Result {
	if p.read().reason != refusal.Reason {
		a.log.Warn("pod refused", "pod", p.FullName(), "reason", refusal.Reason, "message", refusal.Message, "retry", refusal.Retry)
	}
	p.note(func(n *notes) { n.failed, n.reason, n.message = !refusal.Retry, refusal.Reason, refusal.Message })
	return lifecycle.Result{After: time.Second, Finished: !refusal.Retry}
}

// adopt admits, unchecked, a pod that already runs.
func (a *Agent) adopt(p *pod) error {
	if err := a.ledger.Adopt(p.info); err != nil {
		return err
	}
	p.note(markAdmitted)
	return nil
}

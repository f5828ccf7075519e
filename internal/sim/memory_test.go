package sim

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/pleg"
)

var (
	memoryShort      = newEvent("memory pressure came on")
	podEvicted       = newEvent("pod evicted")
	podPreempted     = newEvent("pod preempted")
	onlyStaticLeft   = newEvent("pressure with only static pods left")
	statisticsFailed = newEvent("statistics failed")
	statisticsHung   = newEvent("statistics hung")
)

const (
	memoryCapacity = 2000
	allocatable    = 900
)

// evictor lists and measures pods on the machine, and stops them through the agent.
type evictor struct {
	*evictiontest.Node
	agent *agent
}

func (e evictor) Evict(ctx context.Context, order eviction.Eviction) error {
	a, id := e.agent, pleg.PodID(order.Pod.ID)
	if a.cluster.lookUp(id).static {
		a.run.violate(staticEvicted, "%s: %s: %s", id, order.Reason, order.Message)
	}
	a.run.countIf(order.Reason == eviction.ReasonEvicted, podEvicted)
	a.run.countIf(order.Reason == capacity.ReasonPreempting, podPreempted)
	a.stop(id, order.GracePeriod)
	return a.workers.Wait(ctx, id)
}

func newAdmitters(e evictor, d dice) (*eviction.Manager, *capacity.Ledger) {
	const signal = eviction.MemoryAvailable
	r := e.agent.run
	e.SetCapacity(signal, memoryCapacity)
	manager := must(eviction.New(e, e, eviction.Config{
		Settings: eviction.Settings{
			NoDefaults:        true,
			Hard:              eviction.Thresholds{signal: {Quantity: 100}},
			Soft:              eviction.Thresholds{signal: {Quantity: 300}},
			SoftGracePeriod:   eviction.GracePeriods{signal: d.upTo(5 * time.Second)},
			MinimumReclaim:    eviction.MinimumReclaims{signal: {Quantity: 50}},
			MaxPodGracePeriod: 6 * time.Second, PressureTransitionPeriod: 5 * time.Second,
		},
		SamplePeriod: d.about(4 * time.Second), MinSamplePeriod: d.about(time.Second),
		WorstGrowth:   eviction.Resources{eviction.Memory: 300},
		SampleTimeout: d.about(callTimeout), EvictTimeout: d.upTo(15 * time.Second),
		Hooks: eviction.Hooks{
			OnCondition: func(_ eviction.Condition, on bool) { r.countIf(on, memoryShort) },
			OnDecision:  func(d eviction.Decision) { r.countIf(d.Outcome == eviction.OutcomeOnlyCritical, onlyStaticLeft) },
		},
	}))
	ledger := must(capacity.New(eviction.Resources{eviction.Memory: allocatable},
		capacity.Config{Preempter: e, EvictTimeout: d.upTo(15 * time.Second)}))
	return manager, ledger
}

// leakMemory has a pod, which may be static, or else the system use memory up.
func (n *node) leakMemory(ctx context.Context, d dice) {
	memory := n.machine.memory
	for d.pause(ctx, 50*time.Second) {
		hog := string(n.machine.anyPod(d))
		if d.chance(0.6) {
			memory.SetUsage(hog, eviction.Usage{Memory: 1400 + d.Int64N(600)})
		} else {
			memory.SetAvailable(eviction.MemoryAvailable, d.Int64N(300))
		}
		if d.chance(0.5) {
			n.agent.pressure.Wake()
		}
		d.pause(ctx, 15*time.Second)
		memory.SetUsage(hog, eviction.Usage{Memory: 50})
		memory.SetCapacity(eviction.MemoryAvailable, memoryCapacity)
	}
}

func (n *node) breakStatistics(ctx context.Context, d dice) {
	memory := n.machine.memory
	for d.pause(ctx, 40*time.Second) {
		op := pick(d, evictiontest.OpObserve(eviction.Memory), evictiontest.OpMeasure(eviction.Memory), evictiontest.OpListPods)
		before, fault := memory.Calls(op), statisticsHung
		if d.chance(0.5) {
			memory.Hang(op)
		} else {
			fault = statisticsFailed
			memory.Fail(op, errors.New("no statistics"))
		}
		d.pause(ctx, 10*time.Second)
		n.run.countIf(memory.Calls(op) > before, fault)
		memory.Fail(op, nil)
	}
}

package sim

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/evictiontest"
)

var (
	memoryShort      = newEvent("memory pressure came on")
	podEvicted       = newEvent("pod evicted")
	podPreempted     = newEvent("pod preempted")
	overLimit        = newEvent("pod evicted for its storage")
	onlyStaticLeft   = newEvent("pressure with only static pods left")
	statisticsFailed = newEvent("statistics failed")
	statisticsHung   = newEvent("statistics hung")
)

const (
	memoryCapacity = 2000
	allocatable    = 900
	storageLimit   = 1000 // of each pod
)

func evictionConfig(r *run, d dice) eviction.Config {
	const signal = eviction.MemoryAvailable
	return eviction.Config{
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
	}
}

func kindOf(e eviction.Eviction) event {
	switch {
	case e.Reason == capacity.ReasonPreempting:
		return podPreempted
	case e.Signal != eviction.MemoryAvailable:
		return overLimit
	}
	return podEvicted
}

// fillDisk has a pod, which may be static, write more than its limit.
func (n *node) fillDisk(ctx context.Context, d dice) {
	for d.pause(ctx, 100*time.Second) {
		id := string(n.machine.anyPod(d))
		n.machine.memory.SetStorage(id, eviction.Storage{Total: storageLimit + 1})
		d.pause(ctx, 20*time.Second)
		n.machine.memory.SetStorage(id, eviction.Storage{})
	}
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
			n.agent().workers.Pressure().Wake()
		}
		d.pause(ctx, 15*time.Second)
		memory.SetUsage(hog, eviction.Usage{Memory: 50})
		memory.SetCapacity(eviction.MemoryAvailable, memoryCapacity)
	}
}

func (n *node) breakStatistics(ctx context.Context, d dice) {
	memory := n.machine.memory
	for d.pause(ctx, 40*time.Second) {
		op := pick(d, evictiontest.OpObserve(eviction.Memory), evictiontest.OpMeasure(eviction.Memory), evictiontest.OpMeasureStorage)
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

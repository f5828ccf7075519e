//go:build suite

package eviction

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	api "k8s.io/kubernetes/pkg/kubelet/eviction/api"

	ours "github.com/podrig/podrig/eviction"
)

func ParseThresholdConfig(enforced []string, hard, soft, grace, reclaim map[string]string) ([]api.Threshold, error) {
	settings, err := ours.KubeletConfig{Hard: hard, Soft: soft, SoftGracePeriod: grace, MinimumReclaim: reclaim}.Settings()
	if err != nil {
		return nil, err
	}
	settings.NoDefaults = true
	if slices.Contains(enforced, "pods") {
		return withDerived(settings, ours.LayoutSingle, "allocatableMemory."), nil
	}
	thresholds, err := settings.Thresholds()
	return thresholdsOf(thresholds), err
}

func addAllocatableThresholds(thresholds []api.Threshold) []api.Threshold {
	return withDerived(settingsOf(thresholds), ours.LayoutSingle, "allocatableMemory.")
}

// UpdateContainerFsThresholds takes hard and soft thresholds apart. The test gives them
// different minimum reclaims for one signal, which no configuration can.
func UpdateContainerFsThresholds(thresholds []api.Threshold, ownImageFS, ownContainerFS bool) (all []api.Threshold, _ error) {
	for _, hard := range []bool{true, false} {
		part := slices.DeleteFunc(slices.Clone(thresholds), func(t api.Threshold) bool { return isHardEvictionThreshold(t) != hard })
		all = append(all, withDerived(settingsOf(part), layoutOf(ownImageFS, ownContainerFS), "containerfs.")...)
	}
	// It also tells 1.5Gi from 1536Mi, so an equal amount gets the test's own spelling.
	for i := range all {
		for _, given := range thresholds {
			if given.MinReclaim != nil && compareThresholdValue(*given.MinReclaim, *all[i].MinReclaim) {
				all[i].MinReclaim = given.MinReclaim
			}
		}
	}
	return all, nil
}

// withDerived returns the thresholds of settings, and those that a Policy derives for
// the signals with that prefix.
func withDerived(settings ours.Settings, layout ours.Layout, prefix string) []api.Threshold {
	derived := func(t ours.Threshold) bool { return strings.HasPrefix(string(t.Signal), prefix) }
	thresholds := slices.DeleteFunc(must(settings.Thresholds()), derived)
	policy := must(ours.NewPolicy(ours.Config{Settings: settings}))
	policy.Observe(time.Now(), ours.Observation{Layout: layout, Signals: map[ours.Signal]ours.Reading{
		ours.AllocatableMemoryAvailable: {}, ours.ContainerFSAvailable: {}, ours.ContainerFSInodesFree: {},
	}})
	for _, state := range policy.Snapshot().Thresholds {
		if derived(state.Threshold) {
			thresholds = append(thresholds, state.Threshold)
		}
	}
	return thresholdsOf(thresholds)
}

func parsePercentage(text string) (float32, error) {
	var thresholds ours.Thresholds
	err := thresholds.Set("memory.available<" + text)
	return valueOf(thresholds[ours.MemoryAvailable]).Percentage, err
}

type (
	signalObservation  struct{ available, capacity *resource.Quantity }
	signalObservations map[api.Signal]signalObservation
)

func makeSignalObservations(_ klog.Logger, summary *statsapi.Summary) (signalObservations, statsFunc) {
	ctx := context.Background()
	a := &agent{provider: fixedSummary(*summary)}
	node := a.observed(ours.LayoutSingle)
	observations := signalObservations{}
	for _, name := range []ours.Resource{ours.Memory, ours.EphemeralStorage, ours.PIDs} {
		for signal, r := range must(node.Observe(ctx, name)).Signals {
			observations[api.Signal(signal)] = signalObservation{resource.NewQuantity(r.Available, ""), resource.NewQuantity(r.Capacity, "")}
		}
	}
	return observations, func(pod *v1.Pod) (statsapi.PodStats, bool) {
		a.pods = []*v1.Pod{pod}
		pods := must(node.Pods(ctx))
		usage, found := must(node.Usage(ctx, ours.Memory, pods))[pods[0].ID]
		return statsapi.PodStats{Memory: &statsapi.MemoryStats{WorkingSetBytes: new(uint64(usage.Memory))}}, found
	}
}

// thresholdsMet shows a Policy the observations. The minimum reclaim counts once a
// threshold has been met, so for that it first shows it a node with nothing left.
func thresholdsMet(_ klog.Logger, thresholds []api.Threshold, observations signalObservations, minReclaim bool) []api.Threshold {
	exhausted := map[ours.Signal]ours.Reading{}
	readings := map[ours.Signal]ours.Reading{}
	for signal, o := range observations {
		capacity := int64(1 << 40)
		if o.capacity != nil {
			capacity = o.capacity.Value()
		}
		exhausted[ours.Signal(signal)] = ours.Reading{Capacity: capacity}
		readings[ours.Signal(signal)] = ours.Reading{Available: o.available.Value(), Capacity: capacity}
	}
	policy := must(ours.NewPolicy(ours.Config{Settings: settingsOf(thresholds)}))
	if minReclaim {
		policy.Observe(time.Now(), ours.Observation{Signals: exhausted})
	}
	policy.Observe(time.Now(), ours.Observation{Signals: readings})
	return slices.DeleteFunc(slices.Clone(thresholds), func(t api.Threshold) bool {
		return !slices.ContainsFunc(policy.Breaches(), func(b ours.Breach) bool { return b.Threshold.Signal == ours.Signal(t.Signal) })
	})
}

func settingsOf(thresholds []api.Threshold) ours.Settings {
	s := ours.Settings{NoDefaults: true, Hard: ours.Thresholds{}, Soft: ours.Thresholds{}, SoftGracePeriod: ours.GracePeriods{}, MinimumReclaim: ours.MinimumReclaims{}}
	for _, t := range thresholds {
		signal := ours.Signal(t.Signal)
		if isHardEvictionThreshold(t) {
			s.Hard[signal] = amountOf(t.Value)
		} else {
			s.Soft[signal] = amountOf(t.Value)
			s.SoftGracePeriod[signal] = t.GracePeriod
		}
		if t.MinReclaim != nil {
			s.MinimumReclaim[signal] = amountOf(*t.MinReclaim)
		}
	}
	return s
}

func thresholdsOf(thresholds []ours.Threshold) (converted []api.Threshold) {
	for _, t := range thresholds {
		c := api.Threshold{Signal: api.Signal(t.Signal), Operator: api.OpLessThan, Value: valueOf(t.Value), GracePeriod: t.GracePeriod}
		c.MinReclaim = new(valueOf(t.MinimumReclaim))
		converted = append(converted, c)
	}
	return converted
}

func amountOf(value api.ThresholdValue) ours.Amount {
	if value.Quantity != nil {
		return ours.Amount{Quantity: value.Quantity.Value()}
	}
	return ours.Amount{Percent: float64(value.Percentage * 100)}
}

func valueOf(amount ours.Amount) api.ThresholdValue {
	if amount.Percent != 0 {
		return api.ThresholdValue{Percentage: float32(amount.Percent) / 100}
	}
	return api.ThresholdValue{Quantity: new(resource.MustParse(resource.NewQuantity(amount.Quantity, resource.BinarySI).String()))}
}

// The tests compare their results with these.

func isHardEvictionThreshold(t api.Threshold) bool       { return t.GracePeriod == 0 }
func compareThresholdValue(a, b api.ThresholdValue) bool { return equality.Semantic.DeepEqual(a, b) }

func hasThreshold(list []api.Threshold, t api.Threshold) bool {
	return slices.ContainsFunc(list, func(other api.Threshold) bool { return equality.Semantic.DeepEqual(other, t) })
}

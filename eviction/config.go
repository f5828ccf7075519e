package eviction

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config configures a [Manager]. A [Policy] uses the fields down to RestartCritical.
type Config struct {
	Settings    Settings
	Criticality Criticality
	// HardGracePeriod is the time that a hard eviction gives a pod. The default is 1s.
	HardGracePeriod   time.Duration
	NoHardGracePeriod bool
	// RestartCritical restarts a critical pod that uses more memory or disk than it
	// requests, once no other pod is left. The Evictor must be a [Restarter].
	RestartCritical bool

	// RestartInterval is the least time between two such restarts, so that pressure
	// which they do not cure does not keep critical pods down. The default is 1m.
	RestartInterval time.Duration
	// Reclaimers free a resource without harming a pod, as by removing unused images.
	// They run in order before each eviction for that resource.
	Reclaimers map[Resource][]ReclaimFunc
	// DryRun decides and reports, but calls no reclaimer and stops no pod. Conditions
	// and admission work as ever.
	DryRun bool

	// SamplePeriod is the longest time between samples of a resource. The default is 10s.
	SamplePeriod time.Duration
	// MinSamplePeriod is the shortest, but for those that a wake or an eviction calls for.
	// The default is 100ms. Make the two equal to poll at a fixed rate.
	MinSamplePeriod time.Duration
	// WorstGrowth is the fastest that each resource is expected to be used up, per
	// second. The next sample comes before a threshold could be crossed at that rate.
	// The defaults are 1Gi of Memory, 256Mi of EphemeralStorage (an inode counts as
	// 4Ki) and 10,000 PIDs.
	WorstGrowth Resources

	// SampleTimeout bounds a call of Observe, Pods, or Usage for anything but disk.
	// The default is 10s.
	SampleTimeout time.Duration
	// DiskUsageTimeout bounds a call of Usage for disk. The default is 2m.
	DiskUsageTimeout time.Duration
	// ReclaimTimeout bounds a call of a reclaimer. The default is 1m.
	ReclaimTimeout time.Duration
	// EvictTimeout is how long past its grace period a victim may take to go before
	// another is chosen. The default is 30s.
	EvictTimeout time.Duration
	// FailedEvictTimeout cuts that wait short when a hard threshold is met and a call of
	// Evict fails. It counts from the end of the grace period, or from that failure if
	// it came later. The wait for a victim of disk pressure is cut short likewise if memory or
	// PIDs run out, or if half of what the disk had left goes after the grace period. The default is 1s.
	FailedEvictTimeout time.Duration

	Clock  clock.Clock
	Logger *slog.Logger
	Hooks  Hooks
}

// ReclaimFunc frees what it can of the resource behind signal.
type ReclaimFunc func(ctx context.Context, signal Signal) error

// Hooks report what a Manager does. What they are given is shared: do not change it.
type Hooks struct {
	// OnSample follows each call of Observe.
	OnSample func(resource Resource, o Observation, took time.Duration, err error)
	// OnCondition follows the first sample that finds a condition changed.
	OnCondition func(c Condition, on bool)
	// OnDecision follows each decision, in a dry run too.
	OnDecision func(d Decision)
	// OnEviction is called once for each eviction or restart: with nil when the pod
	// has gone, or with an error when it has been given up on. One that Run leaves
	// unfinished is taken up again by the next Run or Step.
	OnEviction func(e Eviction, took time.Duration, err error)
	// OnAdmit gets each answer of Admit, with a nil rejection for a pod that may start.
	OnAdmit func(pod Pod, rejection *RejectionError)
}

// complete fills in the defaults.
func (cfg *Config) complete() error {
	c := conf.For("eviction: Config")
	c.Optional("HardGracePeriod", &cfg.HardGracePeriod, time.Second, cfg.NoHardGracePeriod)
	c.Duration("SampleTimeout", &cfg.SampleTimeout, 10*time.Second)
	c.Duration("DiskUsageTimeout", &cfg.DiskUsageTimeout, 2*time.Minute)
	c.Duration("ReclaimTimeout", &cfg.ReclaimTimeout, time.Minute)
	c.Duration("EvictTimeout", &cfg.EvictTimeout, 30*time.Second)
	c.Duration("FailedEvictTimeout", &cfg.FailedEvictTimeout, time.Second)
	c.Duration("RestartInterval", &cfg.RestartInterval, time.Minute)
	c.Duration("SamplePeriod", &cfg.SamplePeriod, max(10*time.Second, cfg.MinSamplePeriod))
	c.Duration("MinSamplePeriod", &cfg.MinSamplePeriod, min(100*time.Millisecond, cfg.SamplePeriod))
	if cfg.SamplePeriod > 0 && cfg.MinSamplePeriod > cfg.SamplePeriod {
		c.Fail("MinSamplePeriod", fmt.Sprintf("is %v, which is more than SamplePeriod, %v", cfg.MinSamplePeriod, cfg.SamplePeriod))
	}

	checkResources(c, "WorstGrowth", cfg.WorstGrowth)
	checkResources(c, "Reclaimers", cfg.Reclaimers)
	growth := Resources{Memory: 1 << 30, EphemeralStorage: 256 << 20, PIDs: 10_000}
	reclaimers := map[Resource][]ReclaimFunc{}
	for _, r := range pressured {
		if rate := cfg.WorstGrowth[r]; rate < 0 {
			c.Fail("WorstGrowth", fmt.Sprintf("is negative for %s", r))
		} else if rate > 0 {
			growth[r] = rate
		}
		reclaimers[r] = slices.Clone(cfg.Reclaimers[r])
		if slices.ContainsFunc(reclaimers[r], func(f ReclaimFunc) bool { return f == nil }) {
			c.Fail("Reclaimers", fmt.Sprintf("has a nil func for %s", r))
		}
	}
	cfg.WorstGrowth = growth
	cfg.Reclaimers = reclaimers
	cfg.Criticality.LegacyNamespaces = slices.Clone(cfg.Criticality.LegacyNamespaces)
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return errors.Join(c.Err(), cfg.Settings.check())
}

func checkResources[V any](c *conf.Checker, field string, values map[Resource]V) {
	for _, r := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(pressured[:], r) {
			c.Fail(field, fmt.Sprintf("has the resource %q: want one of %v", r, pressured))
		}
	}
}

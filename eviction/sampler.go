package eviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
)

// sampler reads one resource of the node and of its pods. It decides nothing. One
// goroutine at a time uses it, but for watch.
type sampler struct {
	resource Resource
	cfg      *Config
	observer Observer
	evictor  Evictor
	errs     *errorLog
	schedule *schedule

	observe *caller[Observation]
	list    *caller[[]Pod]
	measure *caller[map[string]Usage]

	failures  int    // of samples, in a row
	lastError string // of the latest sample, so that it is logged once

	stall *stallMeter // nil unless MemoryStall has a threshold, and resource is Memory
}

// sample is the result of one call of Observe. It may have both signals and an error.
type sample struct {
	Observation
	err          error
	began, ended time.Time
}

func newSampler(resource Resource, cfg *Config, observer Observer, evictor Evictor, errs *errorLog) *sampler {
	usageTimeout := cfg.SampleTimeout
	if resource == EphemeralStorage {
		usageTimeout = cfg.DiskUsageTimeout
	}
	var stall *stallMeter
	if resource == Memory && (!cfg.Settings.Hard[MemoryStall].off() || !cfg.Settings.Soft[MemoryStall].off()) {
		stall = new(stallMeter)
	}
	return &sampler{
		resource: resource, cfg: cfg, observer: observer, evictor: evictor, errs: errs, stall: stall,
		schedule: &schedule{cfg: cfg, changed: make(chan struct{}, 1), roundEnded: make(chan struct{})},
		observe:  newCaller[Observation]("observe "+string(resource), cfg.Clock, cfg.SampleTimeout, cfg.SampleTimeout),
		list:     newCaller[[]Pod]("list pods for "+string(resource), cfg.Clock, cfg.SampleTimeout, cfg.MinSamplePeriod),
		measure:  newCaller[map[string]Usage]("measure pods' "+string(resource), cfg.Clock, usageTimeout, cfg.MinSamplePeriod),
	}
}

// sample observes the node. It returns false if the end of ctx cut that short.
func (s *sampler) sample(ctx context.Context) (sample, bool) {
	got := s.read(ctx)
	if s.stall != nil {
		got = s.withStall(ctx, got)
	}
	s.errs.keep(got.err)
	if got.err != nil && ctx.Err() != nil {
		return sample{}, false
	}

	s.failures++
	if got.err == nil {
		s.failures = 0
	}
	if got.err != nil && got.err.Error() != s.lastError {
		s.cfg.Logger.Error("eviction: a sample failed", "error", got.err)
	}
	s.lastError = errorText(got.err)
	return got, true
}

func (s *sampler) read(ctx context.Context) sample {
	began := s.cfg.Clock.Now()
	o, err := s.observe.call(ctx, func(ctx context.Context) (Observation, error) {
		s.schedule.serveWakes()
		return s.observer.Observe(ctx, s.resource)
	})
	return sample{Observation: o, err: err, began: began, ended: s.cfg.Clock.Now()}
}

// withStall returns got with MemoryStall among its signals.
func (s *sampler) withStall(ctx context.Context, got sample) sample {
	if got.Stall == nil {
		got.err = cmp.Or(got.err, errNoStall)
		return got
	}
	s.stall.observe(got.began, *got.Stall, func() map[string]Usage {
		pods, _ := s.pods(ctx)
		return s.usage(ctx, pods)
	})
	// If the pods were slow to measure, the other signals are too old to stop one.
	if s.cfg.Clock.Since(got.ended) > s.cfg.MinSamplePeriod {
		got = s.read(ctx)
	}
	signals := map[Signal]Reading{} // a copy, since the Observer may keep its own
	maps.Copy(signals, got.Signals)
	signals[MemoryStall] = s.stall.reading()
	got.Signals = signals
	return got
}

// forgetStall makes the stall so far count for nothing.
func (s *sampler) forgetStall() {
	if s.stall != nil {
		*s.stall = stallMeter{}
	}
}

// watch lets the Observer ask for samples until ctx ends, if it can.
func (s *sampler) watch(ctx context.Context) {
	watcher, ok := s.observer.(Watcher)
	if !ok {
		return
	}
	err := guard.Call(func() error { return watcher.Watch(ctx, s.resource, s.schedule.wakeNow) })
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		s.errs.report(ctx, fmt.Errorf("eviction: watch %s: %w", s.resource, err))
	}
}

// nextSample is when to follow last, if its readings are safe for that long. A failure
// is tried again sooner.
func (s *sampler) nextSample(last sample, safe time.Duration) time.Time {
	if s.failures > 0 {
		retry := backoff.Policy{Initial: s.cfg.MinSamplePeriod, Max: s.cfg.SamplePeriod, NoJitter: true}
		safe = min(safe, retry.Delay(s.failures))
	}
	return last.began.Add(max(safe, s.cfg.MinSamplePeriod))
}

func (s *sampler) pods(ctx context.Context) ([]Pod, bool) {
	pods, err := s.list.call(ctx, s.evictor.Pods)
	s.errs.report(ctx, err)
	return pods, err == nil
}

// usage returns what could be measured. With nothing measured, priority alone decides,
// which is still better than leaving the choice to the kernel.
func (s *sampler) usage(ctx context.Context, pods []Pod) map[string]Usage {
	if len(pods) == 0 {
		return nil
	}
	usage, err := s.measure.call(ctx, func(ctx context.Context) (map[string]Usage, error) {
		return s.evictor.Usage(ctx, s.resource, pods)
	})
	s.errs.report(ctx, err)
	return usage
}

//go:build suite

// Package workqueue gives client-go's tests the names of contrib/clientgo/workqueue.
package workqueue

import (
	"time"

	_ "github.com/google/go-cmp/cmp" // for the tests
	"k8s.io/utils/clock"

	ours "github.com/podrig/podrig/contrib/clientgo/workqueue"
)

type (
	Type                = ours.Type
	Interface           = ours.Interface
	Queue[T comparable] = ours.Queue[T]
	QueueConfig         = ours.QueueConfig
	DelayingInterface   = ours.DelayingInterface
	DelayingQueueConfig = ours.DelayingQueueConfig
	RateLimiter         = ours.RateLimiter
	GaugeMetric         = ours.GaugeMetric
	SettableGaugeMetric = ours.SettableGaugeMetric
	CounterMetric       = ours.CounterMetric
	HistogramMetric     = ours.HistogramMetric
)

var (
	New                                  = ours.New
	NewWithConfig                        = ours.NewWithConfig
	NewDelayingQueueWithConfig           = ours.NewDelayingQueueWithConfig
	NewItemExponentialFailureRateLimiter = ours.NewItemExponentialFailureRateLimiter
	NewItemFastSlowRateLimiter           = ours.NewItemFastSlowRateLimiter
	NewMaxOfRateLimiter                  = ours.NewMaxOfRateLimiter
	NewWithMaxWaitRateLimiter            = ours.NewWithMaxWaitRateLimiter
	ParallelizeUntil                     = ours.ParallelizeUntil
	WithChunkSize                        = ours.WithChunkSize
)

func DefaultQueue[T comparable]() Queue[T] { return ours.DefaultQueue[T]() }

// waitForWaitingQueueToFill has nothing to wait for, since our AddAfter is synchronous.
func waitForWaitingQueueToFill(DelayingInterface) error { return nil }

// newQueueWithConfig sets the period of the gauges, which is not public, through the clock.
func newQueueWithConfig[T comparable](config ours.TypedQueueConfig[T], period time.Duration) *ours.Typed[T] {
	config.Clock = shortTimers{config.Clock, period}
	return ours.NewTypedWithConfig(config)
}

type shortTimers struct {
	clock.WithTicker
	limit time.Duration
}

func (c shortTimers) NewTimer(d time.Duration) clock.Timer {
	return c.WithTicker.NewTimer(min(d, c.limit))
}

package workqueue

// This file has the older names, most of them for keys of type any. client-go has
// deprecated them, but many controllers still use them.

import (
	"time"

	clientqueue "k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Type is [Typed] for keys of any type.
type Type = Typed[any]

//nolint:staticcheck // These have to be the deprecated types themselves.
type (
	// Interface is [TypedInterface] for keys of any type.
	Interface = clientqueue.Interface
	// DelayingInterface is [TypedDelayingInterface] for keys of any type.
	DelayingInterface = clientqueue.DelayingInterface
	// RateLimitingInterface is [TypedRateLimitingInterface] for keys of any type.
	RateLimitingInterface = clientqueue.RateLimitingInterface
	// QueueConfig is [TypedQueueConfig] for keys of any type.
	QueueConfig = clientqueue.QueueConfig
	// DelayingQueueConfig is [TypedDelayingQueueConfig] for keys of any type.
	DelayingQueueConfig = clientqueue.DelayingQueueConfig
	// RateLimitingQueueConfig is [TypedRateLimitingQueueConfig] for keys of any type.
	RateLimitingQueueConfig = clientqueue.RateLimitingQueueConfig
	// RateLimiter is [TypedRateLimiter] for keys of any type.
	RateLimiter = clientqueue.RateLimiter
	// BucketRateLimiter is [TypedBucketRateLimiter] for keys of any type.
	BucketRateLimiter = clientqueue.BucketRateLimiter
	// ItemExponentialFailureRateLimiter is [TypedItemExponentialFailureRateLimiter] for keys of any type.
	ItemExponentialFailureRateLimiter = clientqueue.ItemExponentialFailureRateLimiter
	// ItemFastSlowRateLimiter is [TypedItemFastSlowRateLimiter] for keys of any type.
	ItemFastSlowRateLimiter = clientqueue.ItemFastSlowRateLimiter
	// MaxOfRateLimiter is [TypedMaxOfRateLimiter] for keys of any type.
	MaxOfRateLimiter = clientqueue.MaxOfRateLimiter
	// WithMaxWaitRateLimiter is [TypedWithMaxWaitRateLimiter] for keys of any type.
	WithMaxWaitRateLimiter = clientqueue.WithMaxWaitRateLimiter
)

// New is [NewTyped] for keys of any type.
func New() *Type {
	return NewTyped[any]()
}

// NewWithConfig is [NewTypedWithConfig] for keys of any type.
func NewWithConfig(config QueueConfig) *Type {
	return NewTypedWithConfig(config)
}

// NewNamed is [NewWithConfig] with a Name.
func NewNamed(name string) *Type {
	return NewWithConfig(QueueConfig{Name: name})
}

// NewDelayingQueue is [NewTypedDelayingQueue] for keys of any type.
func NewDelayingQueue() DelayingInterface {
	return NewTypedDelayingQueue[any]()
}

// NewDelayingQueueWithConfig is [NewTypedDelayingQueueWithConfig] for keys of any type.
func NewDelayingQueueWithConfig(config DelayingQueueConfig) DelayingInterface {
	return NewTypedDelayingQueueWithConfig(config)
}

// NewNamedDelayingQueue is [NewDelayingQueueWithConfig] with a Name.
func NewNamedDelayingQueue(name string) DelayingInterface {
	return NewDelayingQueueWithConfig(DelayingQueueConfig{Name: name})
}

// NewDelayingQueueWithCustomClock is [NewDelayingQueueWithConfig] with a Clock and a Name.
func NewDelayingQueueWithCustomClock(clock clock.WithTicker, name string) DelayingInterface {
	return NewDelayingQueueWithConfig(DelayingQueueConfig{Name: name, Clock: clock})
}

// NewDelayingQueueWithCustomQueue is [NewDelayingQueueWithConfig] with a Queue and a Name.
func NewDelayingQueueWithCustomQueue(q Interface, name string) DelayingInterface {
	return NewDelayingQueueWithConfig(DelayingQueueConfig{Name: name, Queue: q})
}

// TypedNewDelayingQueue is [NewTypedDelayingQueue].
func TypedNewDelayingQueue[T comparable]() TypedDelayingInterface[T] {
	return NewTypedDelayingQueue[T]()
}

// NewRateLimitingQueue is [NewTypedRateLimitingQueue] for keys of any type.
func NewRateLimitingQueue(rateLimiter RateLimiter) RateLimitingInterface {
	return NewTypedRateLimitingQueue[any](rateLimiter)
}

// NewRateLimitingQueueWithConfig is [NewTypedRateLimitingQueueWithConfig] for keys of any type.
func NewRateLimitingQueueWithConfig(rateLimiter RateLimiter, config RateLimitingQueueConfig) RateLimitingInterface {
	return NewTypedRateLimitingQueueWithConfig(rateLimiter, config)
}

// NewNamedRateLimitingQueue is [NewRateLimitingQueueWithConfig] with a Name.
func NewNamedRateLimitingQueue(rateLimiter RateLimiter, name string) RateLimitingInterface {
	return NewRateLimitingQueueWithConfig(rateLimiter, RateLimitingQueueConfig{Name: name})
}

// NewRateLimitingQueueWithDelayingInterface is [NewRateLimitingQueueWithConfig] with a DelayingQueue.
func NewRateLimitingQueueWithDelayingInterface(di DelayingInterface, rateLimiter RateLimiter) RateLimitingInterface {
	return NewRateLimitingQueueWithConfig(rateLimiter, RateLimitingQueueConfig{DelayingQueue: di})
}

// DefaultControllerRateLimiter is [DefaultTypedControllerRateLimiter] for keys of any type.
func DefaultControllerRateLimiter() RateLimiter {
	return DefaultTypedControllerRateLimiter[any]()
}

// DefaultItemBasedRateLimiter is [DefaultTypedItemBasedRateLimiter] for keys of any type.
func DefaultItemBasedRateLimiter() RateLimiter {
	return DefaultTypedItemBasedRateLimiter[any]()
}

// NewItemExponentialFailureRateLimiter is [NewTypedItemExponentialFailureRateLimiter] for keys of any type.
func NewItemExponentialFailureRateLimiter(baseDelay, maxDelay time.Duration) RateLimiter {
	return NewTypedItemExponentialFailureRateLimiter[any](baseDelay, maxDelay)
}

// NewItemFastSlowRateLimiter is [NewTypedItemFastSlowRateLimiter] for keys of any type.
func NewItemFastSlowRateLimiter(fastDelay, slowDelay time.Duration, maxFastAttempts int) RateLimiter {
	return NewTypedItemFastSlowRateLimiter[any](fastDelay, slowDelay, maxFastAttempts)
}

// NewMaxOfRateLimiter is [NewTypedMaxOfRateLimiter] for keys of any type.
func NewMaxOfRateLimiter(limiters ...TypedRateLimiter[any]) RateLimiter {
	return NewTypedMaxOfRateLimiter(limiters...)
}

// NewWithMaxWaitRateLimiter is [NewTypedWithMaxWaitRateLimiter] for keys of any type.
func NewWithMaxWaitRateLimiter(limiter RateLimiter, maxDelay time.Duration) RateLimiter {
	return NewTypedWithMaxWaitRateLimiter[any](limiter, maxDelay)
}

package workqueue

import (
	"time"

	clientqueue "k8s.io/client-go/util/workqueue"
)

// The rate limiters are client-go's, so any arguments mean what they do there.
type (
	// TypedRateLimiter picks the delays of retries.
	TypedRateLimiter[T comparable] = clientqueue.TypedRateLimiter[T]
	// TypedBucketRateLimiter is one token bucket for all keys.
	TypedBucketRateLimiter[T comparable] = clientqueue.TypedBucketRateLimiter[T]
	// TypedItemExponentialFailureRateLimiter doubles each key's delay.
	TypedItemExponentialFailureRateLimiter[T comparable] = clientqueue.TypedItemExponentialFailureRateLimiter[T]
	// TypedItemFastSlowRateLimiter has a short delay for the first failures, and then a long one.
	TypedItemFastSlowRateLimiter[T comparable] = clientqueue.TypedItemFastSlowRateLimiter[T]
	// TypedMaxOfRateLimiter takes the longest delay of several limiters.
	TypedMaxOfRateLimiter[T comparable] = clientqueue.TypedMaxOfRateLimiter[T]
	// TypedWithMaxWaitRateLimiter caps the delay of another limiter.
	TypedWithMaxWaitRateLimiter[T comparable] = clientqueue.TypedWithMaxWaitRateLimiter[T]
)

// DefaultTypedControllerRateLimiter is 5ms doubling to 1000s for each key, and 10 a
// second for all keys with a burst of 100.
func DefaultTypedControllerRateLimiter[T comparable]() TypedRateLimiter[T] {
	return clientqueue.DefaultTypedControllerRateLimiter[T]()
}

// DefaultTypedItemBasedRateLimiter is 1ms doubling to 1000s for each key.
func DefaultTypedItemBasedRateLimiter[T comparable]() TypedRateLimiter[T] {
	return clientqueue.DefaultTypedItemBasedRateLimiter[T]()
}

// NewTypedItemExponentialFailureRateLimiter doubles baseDelay up to maxDelay.
func NewTypedItemExponentialFailureRateLimiter[T comparable](baseDelay, maxDelay time.Duration) TypedRateLimiter[T] {
	return clientqueue.NewTypedItemExponentialFailureRateLimiter[T](baseDelay, maxDelay)
}

// NewTypedItemFastSlowRateLimiter gives fastDelay maxFastAttempts times, and then slowDelay.
func NewTypedItemFastSlowRateLimiter[T comparable](fastDelay, slowDelay time.Duration, maxFastAttempts int) TypedRateLimiter[T] {
	return clientqueue.NewTypedItemFastSlowRateLimiter[T](fastDelay, slowDelay, maxFastAttempts)
}

// NewTypedMaxOfRateLimiter asks all of limiters, and gives the longest delay.
func NewTypedMaxOfRateLimiter[T comparable](limiters ...TypedRateLimiter[T]) TypedRateLimiter[T] {
	return clientqueue.NewTypedMaxOfRateLimiter(limiters...)
}

// NewTypedWithMaxWaitRateLimiter gives the delay of limiter, but at most maxDelay.
func NewTypedWithMaxWaitRateLimiter[T comparable](limiter TypedRateLimiter[T], maxDelay time.Duration) TypedRateLimiter[T] {
	return clientqueue.NewTypedWithMaxWaitRateLimiter(limiter, maxDelay)
}

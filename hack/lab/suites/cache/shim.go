//go:build suite

// Package container gives the tests of the kubelet's cache a podcache.Cache.
package container

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"k8s.io/apimachinery/pkg/types"
	peer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/podrig/podrig/podcache"
)

type (
	PodStatus = peer.PodStatus
	Status    = peer.Status
)

type data struct{}

type cache struct {
	pods map[types.UID]*data // a test sets it, in place of calling NewCache

	ours       *podcache.Cache[types.UID, *PodStatus]
	clock      setClock
	subscribed atomic.Int64 // the calls of subscribe that have yet to be answered
}

// setClock shows the time that it was last given.
type setClock struct {
	clock.Clock
	now atomic.Pointer[time.Time]
}

func (c *setClock) Now() time.Time { return *c.now.Load() }

func NewCache() peer.Cache { return &cache{} }

func (c *cache) get() *podcache.Cache[types.UID, *PodStatus] {
	if c.ours == nil {
		c.clock.Clock = clock.New()
		c.clock.now.Store(&time.Time{})
		c.ours, _ = podcache.New(podcache.Config[types.UID, *PodStatus]{Clock: &c.clock}) // the Config is valid
	}
	return c.ours
}

// stamp is that of a read which begins at t.
func (c *cache) stamp(t time.Time) podcache.Stamp {
	ours := c.get()
	c.clock.now.Store(&t)
	return ours.Begin()
}

// Set has nowhere to put an error.
func (c *cache) Set(id types.UID, status *PodStatus, _ error, t time.Time) bool {
	defer c.awaitSubscribers()
	return c.get().Set(id, status, c.stamp(t))
}

func (c *cache) SetObservedTime(id types.UID, t time.Time) {
	if status, err := c.get().Get(id); err == nil {
		c.Set(id, status, nil, t)
	}
}

func (c *cache) Delete(id types.UID) { c.get().Delete(id, c.get().Begin()) }

func (c *cache) UpdateTime(t time.Time) {
	c.get().UpdateTime(c.stamp(t))
	c.awaitSubscribers()
}

func (c *cache) Get(id types.UID) (*PodStatus, error) {
	status, err := c.get().Get(id)
	return orEmpty(id, status, err)
}

func (c *cache) GetNewerThan(id types.UID, t time.Time) (*PodStatus, error) {
	status, err := c.get().GetNewerThan(context.Background(), id, t)
	return orEmpty(id, status, err)
}

func orEmpty(id types.UID, status *PodStatus, err error) (*PodStatus, error) {
	if errors.Is(err, podcache.ErrNotFound) || errors.Is(err, podcache.ErrNotLoaded) {
		return &PodStatus{ID: id}, nil
	}
	return status, err
}

// getIfNewerThan returns nil if GetNewerThan would wait.
func (c *cache) getIfNewerThan(id types.UID, t time.Time) *data {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := c.get().GetNewerThan(ended, id, t); errors.Is(err, context.Canceled) {
		return nil
	}
	return &data{}
}

// subscribe is GetNewerThan in the background.
func (c *cache) subscribe(id types.UID, t time.Time) chan *data {
	answered := make(chan *data, 1)
	c.subscribed.Add(1)
	go func() {
		_, _ = c.GetNewerThan(id, t)
		answered <- &data{}
		c.subscribed.Add(-1)
	}()
	c.awaitSubscribers()
	return answered
}

// awaitSubscribers returns once each subscriber has its answer or is blocked in the
// cache, because the tests look at the channel without waiting.
func (c *cache) awaitSubscribers() {
	for c.subscribed.Load() > int64(len(c.ours.Snapshot().Waits)) {
		runtime.Gosched()
	}
}

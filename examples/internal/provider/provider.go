// Package provider is an example in the shape of a virtual-kubelet provider: it
// runs pods as tasks of a cloud API that can only be polled.
//
// One slow list serves all pods, and only a task that has changed is described.
// After a write, the provider waits for one fresh read and not for the next poll,
// so a call whose reply was lost never launches a task twice.
package provider

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/workqueue"
)

const pollPeriod = 30 * time.Second

var errNoQuota = errors.New("provider: no quota for another task")

// Provider keeps a cloud's tasks in line with its pods. It leaves other tasks alone.
type Provider struct {
	cloud     Cloud
	clock     clock.Clock
	notify    func(pleg.PodID, pleg.PodStatus)
	tasks     *pleg.Generator
	quota     *podcache.Cache[string, int]
	refresher *podcache.Refresher[string, int]
	queue     *workqueue.Queue[pleg.PodID]
	lastWrite time.Time // to the cloud; only the queue's one worker touches it

	mu     sync.Mutex            // guards images
	images map[pleg.PodID]string // empty for a pod that is being deleted
}

// New returns a provider that calls notify with a pod's newest status after it
// changes, and last with an empty one. Calls never overlap, and may repeat.
func New(cloud Cloud, clk clock.Clock, notify func(pleg.PodID, pleg.PodStatus)) (p *Provider, err error) {
	p = &Provider{cloud: cloud, clock: clk, notify: notify, images: map[pleg.PodID]string{}}
	if p.tasks, err = pleg.New(runtime{cloud}, pleg.Config{RelistPeriod: pollPeriod, Parallelism: 4, Clock: clk}); err != nil {
		return nil, err
	}
	if p.quota, err = podcache.New(podcache.Config[string, int]{Clock: clk}); err != nil {
		return nil, err
	}
	if p.refresher, err = podcache.NewRefresher(p.quota, quotaSource{cloud}, podcache.RefreshConfig{Period: pollPeriod}); err != nil {
		return nil, err
	}
	backoff, err := workqueue.NewExponential[pleg.PodID](workqueue.ExponentialConfig{InitialBackoff: time.Second, MaxBackoff: pollPeriod})
	if err != nil {
		return nil, err
	}
	if p.queue, err = workqueue.New(workqueue.Config[pleg.PodID]{RateLimiter: backoff, Clock: clk}); err != nil {
		return nil, err
	}
	return p, nil
}

// CreatePod asks for a pod, and returns at once. The image must not be empty.
func (p *Provider) CreatePod(id pleg.PodID, image string) error {
	if image == "" {
		return errors.New("provider: a pod needs an image")
	}
	p.want(id, image)
	return nil
}

// DeletePod asks for the end of a pod, and returns at once.
func (p *Provider) DeletePod(id pleg.PodID) { p.want(id, "") }

// GetPodStatus answers from memory. The status of an absent pod is empty.
func (p *Provider) GetPodStatus(id pleg.PodID) (pleg.PodStatus, error) { return p.tasks.Get(id) }

// Ping reports whether the cloud has answered lately.
func (p *Provider) Ping() error { return p.tasks.Healthy() }

// Run works until ctx ends.
func (p *Provider) Run(ctx context.Context) error {
	events := p.tasks.Subscribe()
	defer events.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.tasks.Run(ctx) })
	group.Go(func() error { return p.refresher.Run(ctx) })
	group.Go(func() error { return p.queue.Run(ctx, 1, p.reconcile) })
	for {
		event, err := events.Next(ctx)
		switch {
		case err != nil:
			return group.Wait()
		case event.Type == pleg.Resync:
			p.queueAll()
		default:
			p.queue.Add(event.Pod)
		}
	}
}

func (p *Provider) want(id pleg.PodID, image string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.images[id] = image
	p.queue.Add(id)
}

func (p *Provider) queueAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id := range p.images {
		p.queue.Add(id)
	}
}

func (p *Provider) reconcile(ctx context.Context, id pleg.PodID) error {
	p.mu.Lock()
	image, ours := p.images[id]
	p.mu.Unlock()
	if !ours {
		return nil
	}
	status, err := p.tasks.GetNewerThan(ctx, id, p.lastWrite)
	if err != nil {
		return err
	}

	switch {
	case image != "" && status.Empty():
		free, err := p.quota.GetNewerThan(ctx, quotaKey, p.lastWrite)
		if err != nil {
			return err
		}
		if free <= 0 {
			return errNoQuota
		}
		return p.afterWrite(id, p.cloud.RunTask(ctx, string(id), image))
	case image == "" && !status.Empty():
		return p.afterWrite(id, p.cloud.DeleteTask(ctx, string(id)))
	case image == "":
		p.mu.Lock()
		if p.images[id] == "" {
			delete(p.images, id)
		}
		p.mu.Unlock()
	}
	p.notify(id, status)
	return nil
}

// afterWrite notes a write, which may have taken effect even if it failed, and has
// the pod looked at again.
func (p *Provider) afterWrite(id pleg.PodID, err error) error {
	p.lastWrite = p.clock.Now()
	if err == nil {
		p.queue.AddAfter(id, time.Second)
	}
	return err
}

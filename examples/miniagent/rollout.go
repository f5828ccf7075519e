package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

// staticPod is the agent's one static pod. Each revision runs as a pod of its own.
type staticPod struct {
	agent  *agent
	store  startupmonitortest.Store // a real agent has a staticpod.Store
	images map[int]string           // by revision
	live   int
}

func newStaticPod(a *agent) *staticPod { return &staticPod{agent: a, images: map[int]string{}} }

func revisionID(revision int) pleg.PodID { return pleg.PodID(fmt.Sprint("etcd-", revision)) }

// rollOut runs image as the next revision, and keeps it or falls back.
// A shutdown waits for it.
func (p *staticPod) rollOut(ctx context.Context, image string) (result startupmonitor.Result, err error) {
	a := p.agent
	end := a.drainer.Begin()
	defer end()
	if !a.drainer.Ready() {
		return result, errors.New("shutting down")
	}

	monitor, err := startupmonitor.New(&p.store, p, startupmonitor.Config{
		PollPeriod: a.period, StabilityWindow: 3 * a.period, Clock: a.clock,
	})
	if err != nil {
		return result, err
	}
	revision, err := p.store.Install(ctx, startupmonitortest.Manifest(image))
	if err != nil {
		return result, err
	}
	p.images[revision] = image
	p.switchTo(revision)
	if result, err = monitor.Run(ctx); err == nil {
		p.switchTo(result.LiveRevision)
	}
	return result, err
}

// switchTo replaces the live revision. The shared name keeps the two apart.
func (p *staticPod) switchTo(revision int) {
	if p.live != 0 && p.live != revision {
		p.agent.workers.Terminate(revisionID(p.live), p.agent.period)
	}
	p.live = revision
	p.agent.workers.Update(revisionID(revision), spec{Name: "etcd", Image: p.images[revision], Source: eviction.SourceStatic})
}

// Check implements startupmonitor.Checker.
func (p *staticPod) Check(ctx context.Context, watched startupmonitor.Live) (startupmonitor.Status, error) {
	status, err := p.agent.statuses.GetNewerThan(ctx, revisionID(watched.Revision), p.agent.clock.Now())
	container, ok := status.LatestContainer(containerName)
	if err != nil || !ok {
		return startupmonitor.Status{}, err
	}
	return startupmonitor.Status{
		Revision: watched.Revision, // only this revision runs under that ID
		Instance: container.ID,
		Ready:    container.State == pleg.StateRunning,
		Hopeless: container.State == pleg.StateExited,
	}, nil
}

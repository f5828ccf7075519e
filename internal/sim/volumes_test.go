package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/pleg"
)

var (
	volumeAttached   = newEvent("volume attached")
	volumeDetached   = newEvent("volume detached")
	driverTimedOut   = newEvent("volume driver timed out")
	driverRefused    = newEvent("volume driver refused")
	driverSilent     = newEvent("volume driver lost a request or a reply")
	volumeBlocked    = newEvent("volume waited for another node")
	forcedDetach     = newEvent("volume detached by force")
	tableVerified    = newEvent("attachments verified")
	restoredConflict = newEvent("conflicting attachments restored")
)

// volumes is the agent's side of the storage.
type volumes struct {
	*storage
	process    *process
	attacher   *attach.Attacher[struct{}]
	reconciler *reconcile.Reconciler[struct{}]
	mounts     map[pleg.PodID]string // the volume of each pod that has one
}

func newVolumes(s *storage, p *process, d dice) *volumes {
	r := s.run
	v := &volumes{storage: s, process: p, mounts: map[pleg.PodID]string{}}
	v.attacher = must(attach.New(v, attach.Config{
		Executor: must(opexec.New(opexec.Config{
			MaxRunning: pick(d, 0, 2), MaxRunningPerNode: pick(d, 0, 1), FailureExpiry: expiry,
			InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), NoJitter: true, Clock: r.clock,
		})),
		CallTimeout: d.about(callTimeout), Clock: r.clock, Hooks: attach.Hooks{OnCall: v.called},
	}))
	v.reconciler = must(reconcile.New(v.attacher, reconcile.Config{
		// A verification would find an attachment that the attacher has lost, and so hide that.
		VerifyPeriod: d.about(20 * time.Second), NoVerify: d.chance(0.5), OnChange: v.changed, Clock: r.clock,
		Hooks: reconcile.Hooks{OnDetach: func(_ time.Duration, forced bool) { r.countIf(forced, forcedDetach) }},
	}))

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, volume := range volumeNames {
		for _, node := range append([]string{thisNode}, otherNodes...) {
			if req := request(volume, node); s.intents[req] {
				r.ok(v.attacher.Restore(attach.Attachment{Volume: volume, Node: node, Mode: req.Mode}))
			}
		}
		r.countIf(volume != sharedVolume && len(v.attacher.Holders(volume)) > 1, restoredConflict)
	}
	s.agent = v
	for _, node := range otherNodes {
		v.followLocked(node)
	}
	return v
}

// Attach, Detach and ListAttachments are the driver, as far as a live agent reaches it.
func (v *volumes) Attach(ctx context.Context, req attach.Request[struct{}]) (metadata attach.Metadata, err error) {
	err = v.process.act(func() (err error) {
		metadata, err = v.driver.Attach(ctx, req)
		return err
	})
	return metadata, err
}

func (v *volumes) Detach(ctx context.Context, req attach.Request[struct{}]) error {
	return v.process.act(func() error {
		v.checkDetach(req)
		return v.driver.Detach(ctx, req)
	})
}

func (v *volumes) ListAttachments(ctx context.Context, volume string) (attach.Listing, error) {
	return v.driver.ListAttachments(ctx, volume)
}

func (v *volumes) called(name string, _ time.Duration, err error) {
	v.check()
	switch {
	case err == nil:
		v.run.countIf(name == "attach", volumeAttached)
		v.run.countIf(name == "detach", volumeDetached)
		v.run.countIf(name == "list", tableVerified)
	case errors.Is(err, context.DeadlineExceeded):
		v.run.count(driverTimedOut)
	case errors.Is(err, attach.ErrFinal):
		v.run.count(driverRefused)
	case v.process.alive.Err() == nil:
		v.run.count(driverSilent)
	}
}

// wantLocked stores the intent first, as package attach asks.
func (v *volumes) wantLocked(user string, req attach.Request[struct{}]) {
	v.intents[req] = true
	v.run.ok(v.reconciler.Want(user, req))
}

// changed drops the intent of an attachment that has gone.
func (v *volumes) changed(volume, node string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	status, exists := v.reconciler.Get(volume, node)
	v.run.countIf(status.Phase == reconcile.PhaseBlocked, volumeBlocked)
	if !exists && v.process.alive.Err() == nil {
		delete(v.intents, request(volume, node))
	}
}

func (v *volumes) followLocked(node string) {
	c := v.claims[node]
	v.reconciler.SetOutOfService(node, c.outOfService)
	if c.uses == "" {
		v.reconciler.SetInUse(node)
	} else {
		v.reconciler.SetInUse(node, c.uses)
	}
	if c.wants == "" {
		v.reconciler.Release(node)
	} else {
		v.wantLocked(node, request(c.wants, node))
	}
}

// mount asks for the pod's volume, and wait returns once it can be used.
func (v *volumes) mount(pod spec) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if pod.volume != v.mounts[pod.id] {
		v.mounts[pod.id] = pod.volume
		v.reconciler.SetInUse(thisNode, slices.Sorted(maps.Values(v.mounts))...)
		v.wantLocked(string(pod.id), request(pod.volume, thisNode))
	}
}

func (v *volumes) wait(ctx context.Context, pod spec) error {
	if pod.volume == "" {
		return nil
	}
	_, err := v.reconciler.Wait(ctx, pod.volume, thisNode)
	return err
}

func (v *volumes) unmount(id pleg.PodID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.mounts, id)
	v.reconciler.Release(string(id))
	v.reconciler.SetInUse(thisNode, slices.Sorted(maps.Values(v.mounts))...)
}

package sim

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var (
	volumeAttached = newEvent("volume attached")
	volumeDetached = newEvent("volume detached")
	driverTimedOut = newEvent("volume driver timed out")
	driverRefused  = newEvent("volume driver refused")
	driverSilent   = newEvent("volume driver lost a request or a reply")
	volumeBlocked  = newEvent("volume waited for another node")
	forcedDetach   = newEvent("volume detached by force")
	tableVerified  = newEvent("attachments verified")
)

// volumes is the agent's side of the storage.
type volumes struct {
	*storage
	node       *node
	attacher   *attach.Attacher[struct{}]
	reconciler *reconcile.Reconciler[struct{}]
}

func newVolumes(s *storage, n *node, d dice) *volumes {
	r := s.run
	v := &volumes{storage: s, node: n}
	v.attacher = must(attach.New(v, attach.Config{
		Executor: must(opexec.New(opexec.Config{
			MaxRunning: pick(d.roll(), 0, 2), MaxRunningPerNode: pick(d.roll(), 0, 1), FailureExpiry: expiry,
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
	}
	s.agent = v
	for _, node := range otherNodes {
		v.followLocked(node)
	}
	return v
}

// Attach, Detach and ListAttachments are the driver, as far as a live agent reaches it. The
// intent is stored first, as package attach asks.
func (v *volumes) Attach(ctx context.Context, req attach.Request[struct{}]) (metadata attach.Metadata, err error) {
	err = v.node.Do(ctx, podruntest.Call{Op: "Attach", Container: req.Volume + " on " + req.Node}, func() (err error) {
		v.intend(req, true)
		metadata, err = v.driver.Attach(ctx, req)
		return err
	})
	return metadata, err
}

func (v *volumes) Detach(ctx context.Context, req attach.Request[struct{}]) error {
	return v.node.Do(ctx, podruntest.Call{Op: "Detach", Container: req.Volume + " on " + req.Node}, func() error {
		v.checkDetach(req)
		err := v.driver.Detach(ctx, req)
		v.intend(req, err != nil)
		return err
	})
}

func (s *storage) intend(req attach.Request[struct{}], attached bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intents[request(req.Volume, req.Node)] = attached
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
	case v.node.Alive().Err() == nil:
		v.run.count(driverSilent)
	}
}

func (v *volumes) changed(volume, node string) {
	status, _ := v.reconciler.Get(volume, node)
	v.run.countIf(status.Phase == reconcile.PhaseBlocked, volumeBlocked)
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
		v.run.ok(v.reconciler.Want(node, request(c.wants, node)))
	}
}

func requestsOf(p pod) []attach.Request[struct{}] {
	if p.Sandbox.Volume == "" {
		return nil
	}
	return []attach.Request[struct{}]{request(p.Sandbox.Volume, thisNode)}
}

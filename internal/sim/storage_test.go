package sim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg"
)

var (
	volumeAttached = newEvent("volume attached")
	volumeDetached = newEvent("volume detached")
	driverTimedOut = newEvent("volume driver timed out")
	driverRefused  = newEvent("volume driver refused")
	driverSilent   = newEvent("volume driver lost a request or a reply")
	attachConflict = newEvent("attach refused: held by another node")
	forcedDetach   = newEvent("volume detached by force")
	tableVerified  = newEvent("attachments verified")
)

const (
	thisNode     = "this-node"
	sharedVolume = "shared"
)

var volumeNames = []string{"disk-a", "disk-b", sharedVolume}

func request(volume, node string) attach.Request[struct{}] {
	req := attach.Request[struct{}]{Volume: volume, Node: node, Mode: attach.ReadWriteOnce}
	if volume == sharedVolume {
		req.Mode = attach.ReadWriteMany
	}
	return req
}

// storage is a few volumes that this node's pods and other nodes compete for.
type storage struct {
	run      *run
	driver   *attachtest.Driver[struct{}] // the truth
	attacher *attach.Attacher[struct{}]
	// mounts is not the attacher's executor, whose locks are not reentrant.
	mounts *opexec.Executor

	mu    sync.Mutex
	users map[pleg.PodID]string
}

func newStorage(r *run, d dice) *storage {
	s := &storage{run: r, users: map[pleg.PodID]string{}}
	rate := pick(d, 0.02, 0.1)
	s.driver = must(attachtest.NewDriver[struct{}](attachtest.Config{
		Seed: r.seed, Latency: d.upTo(time.Second),
		Faults: attachtest.Faults{RefusalRate: rate, LostRequestRate: rate, LostReplyRate: rate, HangRate: rate},
	}))
	cfg := opexec.Config{InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), FailureExpiry: expiry, NoJitter: true}
	s.mounts = must(opexec.New(cfg))
	cfg.MaxRunning, cfg.MaxRunningPerNode = pick(d, 0, 2), pick(d, 0, 1)
	s.attacher = must(attach.New(s.driver, attach.Config{
		Executor: must(opexec.New(cfg)), CallTimeout: d.about(callTimeout),
		Hooks: attach.Hooks{OnCall: s.called, OnConflict: func(attach.Mode) { r.count(attachConflict) }},
	}))
	return s
}

func (s *storage) called(name string, _ time.Duration, err error) {
	s.check()
	switch {
	case err == nil:
		s.run.countIf(name == "attach", volumeAttached)
		s.run.countIf(name == "detach", volumeDetached)
	case errors.Is(err, context.DeadlineExceeded):
		s.run.count(driverTimedOut)
	case errors.Is(err, attach.ErrFinal):
		s.run.count(driverRefused)
	case !errors.Is(err, context.Canceled):
		s.run.count(driverSilent)
	}
}

// check asks the driver, which remembers each double attach and overlap of calls.
func (s *storage) check() {
	if err := s.driver.Err(); err != nil {
		s.run.violate(doubleAttach, "%v", err)
	}
}

func (s *storage) isHere(volume string) bool {
	return slices.Contains(s.driver.Nodes(volume), thisNode)
}

// mount and unmount run under the volume's lock, so that the last pod's detach
// cannot overtake the next pod's attach.
func (s *storage) mount(ctx context.Context, pod spec) error {
	return s.locked(ctx, pod, "mount", func(ctx context.Context) error {
		s.mu.Lock()
		s.users[pod.id] = pod.volume
		s.mu.Unlock()
		_, err := s.attacher.Attach(ctx, request(pod.volume, thisNode))
		return err
	})
}

func (s *storage) unmount(ctx context.Context, pod spec) error {
	return s.locked(ctx, pod, "unmount", func(ctx context.Context) error {
		if stillUsed := s.leave(pod); stillUsed {
			return nil
		}
		return s.attacher.Detach(ctx, request(pod.volume, thisNode))
	})
}

func (s *storage) leave(pod spec) (stillUsed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.users, pod.id)
	for _, volume := range s.users {
		stillUsed = stillUsed || volume == pod.volume
	}
	return stillUsed
}

func (s *storage) locked(ctx context.Context, pod spec, name string, f func(context.Context) error) error {
	if pod.volume == "" {
		return nil
	}
	return s.mounts.Do(ctx, opexec.Operation{Key: opexec.Key{Volume: pod.volume, Node: thisNode}, Name: name, Func: f})
}

// otherNode borrows volumes, and gives each back, even after ctx has ended.
func (s *storage) otherNode(node string) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		for d.pause(ctx, 8*time.Second) {
			req := request(pick(d, volumeNames...), node)
			impatient, cancel := context.WithTimeout(ctx, d.upTo(3*callTimeout))
			_, err := s.attacher.Attach(impatient, req)
			cancel()
			if errors.Is(err, attach.ErrConflict) {
				continue
			}
			d.pause(ctx, 10*time.Second)
			if poweredOff := d.chance(0.15); poweredOff {
				s.driver.Remove(req.Volume, node)
				s.run.countIf(s.attacher.ForceDetach(req.Volume, node), forcedDetach)
				continue
			}
			for tries := 0; tries < 100 && s.attacher.Detach(context.WithoutCancel(ctx), req) != nil; tries++ {
				time.Sleep(grid)
			}
		}
	}
}

func (s *storage) verify(ctx context.Context, d dice) {
	for d.pause(ctx, 30*time.Second) {
		_, err := s.attacher.Verify(ctx, "")
		s.run.countIf(err == nil, tableVerified)
	}
}

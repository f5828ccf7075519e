package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg"
)

const (
	thisNode     = "this-node"
	sharedVolume = "shared"
)

var (
	volumeNames = []string{"disk-a", "disk-b", sharedVolume}
	otherNodes  = []string{"node-b", "node-c"}
)

func request(volume, node string) attach.Request[struct{}] {
	req := attach.Request[struct{}]{Volume: volume, Node: node, Mode: attach.ReadWriteOnce}
	if volume == sharedVolume {
		req.Mode = attach.ReadWriteMany
	}
	return req
}

// storage is a few volumes that this node's pods and other nodes compete for. The
// agent attaches them for all nodes.
type storage struct {
	run    *run
	driver *attachtest.Driver[struct{}] // the truth

	mu      sync.Mutex                        // guards the fields below
	intents map[attach.Request[struct{}]]bool // what the agents have stored, as they would in finalizers
	claims  map[string]claim                  // by other node
	agent   *volumes                          // that of the latest agent, which follows the claims
}

// claim is what another node says.
type claim struct {
	wants, uses  string // a volume, or ""
	outOfService bool
}

func newStorage(r *run, d dice) *storage {
	rate := pick(d.roll(), 0.02, 0.1)
	return &storage{
		run: r, intents: map[attach.Request[struct{}]]bool{}, claims: map[string]claim{},
		driver: must(attachtest.NewDriver[struct{}](attachtest.Config{
			Seed: r.Seed(), Latency: d.upTo(time.Second), Clock: r.clock,
			Faults: attachtest.Faults{RefusalRate: rate, LostRequestRate: rate, LostReplyRate: rate, HangRate: rate},
		})),
	}
}

// check asks the driver, which remembers each double attach and overlap of calls.
func (s *storage) check() {
	if err := s.driver.Err(); err != nil {
		s.run.Fail(doubleAttach, "%v", err)
	}
}

// checkDetach comes before each detach.
func (s *storage) checkDetach(req attach.Request[struct{}]) {
	for _, id := range s.run.Runtime().Pods() {
		for _, c := range s.run.Runtime().Status(id).Containers {
			if volume, _ := s.run.started.Load(c.ID); volume == req.Volume && req.Node == thisNode && c.State == pleg.StateRunning {
				s.run.Fail(volumePulled, "%s, under %s", req.Volume, c.ID)
			}
		}
	}
}

// checkStart comes before each start.
func (s *storage) checkStart(p pod) {
	if volume := p.Sandbox.Volume; volume != "" && !slices.Contains(s.driver.Nodes(volume), thisNode) {
		s.run.Fail(volumePulled, "%s starts without %s", p.ID, volume)
	}
}

// unsettled says how the attachments differ from what the running pods need.
func (s *storage) unsettled() error {
	s.check()
	needed := map[string][]string{}
	for _, p := range s.run.Wanted() {
		if len(s.run.Runtime().Running(p.ID)) > 0 {
			needed[p.Sandbox.Volume] = []string{thisNode}
		}
	}
	for _, volume := range volumeNames {
		if nodes := s.driver.Nodes(volume); !slices.Equal(nodes, needed[volume]) {
			return fmt.Errorf("%s is attached to %v, and needed on %v", volume, nodes, needed[volume])
		}
	}
	return nil
}

func (s *storage) setClaim(node string, c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[node] = c
	if s.agent != nil {
		s.agent.followLocked(node)
	}
}

// otherNode borrows volumes, and gives each back, even after ctx has ended.
func (s *storage) otherNode(node string) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		for d.pause(ctx, 12*time.Second) {
			volume := pick(d.roll(), volumeNames...)
			s.setClaim(node, claim{wants: volume, uses: volume})
			d.pause(ctx, 10*time.Second)
			if poweredOff := d.chance(0.15); poweredOff {
				s.setClaim(node, claim{uses: volume, outOfService: true})
				d.pause(ctx, 5*time.Second)
			}
			s.setClaim(node, claim{})
		}
		s.run.ok(s.driver.SetFaults(attachtest.Faults{}))
	}
}

package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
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
	run     *run
	driver  *attachtest.Driver[struct{}] // the truth
	machine *machine

	mu      sync.Mutex                        // guards the fields below, and the mounts of each agent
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
	rate := pick(d, 0.02, 0.1)
	return &storage{
		run: r, intents: map[attach.Request[struct{}]]bool{}, claims: map[string]claim{},
		driver: must(attachtest.NewDriver[struct{}](attachtest.Config{
			Seed: r.seed, Latency: d.upTo(time.Second), Clock: r.clock,
			Faults: attachtest.Faults{RefusalRate: rate, LostRequestRate: rate, LostReplyRate: rate, HangRate: rate},
		})),
	}
}

// check asks the driver, which remembers each double attach and overlap of calls.
func (s *storage) check() {
	if err := s.driver.Err(); err != nil {
		s.run.violate(doubleAttach, "%v", err)
	}
}

// checkDetach comes before each detach.
func (s *storage) checkDetach(req attach.Request[struct{}]) {
	for _, id := range s.machine.fake.Pods() {
		if req.Node == thisNode && s.machine.cluster.lookUp(id).volume == req.Volume && runs(s.machine.fake.Status(id), "") {
			s.run.violate(volumePulled, "%s, under %s", req.Volume, id)
		}
	}
}

func (s *storage) isHere(volume string) bool {
	return slices.Contains(s.driver.Nodes(volume), thisNode)
}

func (s *storage) setClaim(node string, c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[node] = c
	s.agent.followLocked(node)
}

// otherNode borrows volumes, and gives each back, even after ctx has ended.
func (s *storage) otherNode(node string) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		for d.pause(ctx, 12*time.Second) {
			volume := pick(d, volumeNames...)
			s.setClaim(node, claim{wants: volume, uses: volume})
			d.pause(ctx, 10*time.Second)
			if poweredOff := d.chance(0.15); poweredOff {
				s.setClaim(node, claim{uses: volume, outOfService: true})
				d.pause(ctx, 5*time.Second)
			}
			s.setClaim(node, claim{})
		}
	}
}

package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/podcache"
)

var (
	podCreated       = newEvent("pod created")
	podUpdated       = newEvent("pod updated")
	podDeleted       = newEvent("pod deleted")
	revisionReplaced = newEvent("static pod replaced by another revision")
)

// spec is a pod as it is wanted. Only its version and containers ever change.
type spec struct {
	id         pleg.PodID
	name       string // the revisions of a static pod share it
	version    int    // from 1
	containers int
	static     bool
	policy     restart.Policy // of its main container, with whose last exit it ends
	probed     bool
	stubborn   bool // sits out its grace period
	priority   int32
	request    int64 // of memory
	volume     string
	grace      time.Duration
	revision   int
	image      string
}

func (s spec) state() string {
	if s.version == 0 {
		return ""
	}
	return "version " + strconv.Itoa(s.version)
}

var allContainers = []string{"main", "sidecar", "logs"}

func (s spec) containerNames() []string { return allContainers[:s.containers] }

func (s spec) policyOf(container string) restart.Policy {
	if container == "main" {
		return s.policy
	}
	return restart.Always
}

// isDone says whether that exit of its main container is the end of the pod.
func (s spec) isDone(exitCode int) bool {
	return s.policy == restart.Never || s.policy == restart.OnFailure && exitCode == 0
}

// pod gives a static pod no priority, so that only its source protects it.
func (s spec) pod() eviction.Pod {
	pod := eviction.Pod{
		ID: string(s.id), Name: s.name, Priority: s.priority, GracePeriod: s.grace,
		Requests: eviction.Resources{eviction.Memory: s.request}, StorageLimits: eviction.Storage{Total: storageLimit},
	}
	if s.static {
		pod.Source = eviction.SourceStatic
	}
	return pod
}

// cluster holds the pods that are wanted on the node, from the API and from files.
type cluster struct {
	*history
	wanted map[pleg.PodID]spec
	ever   map[pleg.PodID]spec
}

func newCluster(r *run) *cluster {
	return &cluster{history: newHistory(r), wanted: map[pleg.PodID]spec{}, ever: map[pleg.PodID]spec{}}
}

// put adds or updates a pod, in place of any other of its name.
func (c *cluster) put(s spec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, old := range c.wanted {
		if old.name == s.name && id != s.id {
			c.run.count(revisionReplaced)
			delete(c.wanted, id)
			c.record(id, "")
		}
	}
	s.version = c.ever[s.id].version + 1
	c.wanted[s.id], c.ever[s.id] = s, s
	c.record(s.id, s.state())
}

func (c *cluster) remove(id pleg.PodID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.wanted, id)
	c.record(id, "")
}

func (c *cluster) pods() map[pleg.PodID]spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.wanted)
}

func (c *cluster) get(id pleg.PodID) spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wanted[id]
}

// lookUp knows deleted pods too.
func (c *cluster) lookUp(id pleg.PodID) spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ever[id]
}

func (c *cluster) named(name string) spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.wanted {
		if s.name == name {
			return s
		}
	}
	return spec{}
}

// schedule creates, updates and deletes ordinary pods.
func (c *cluster) schedule(ctx context.Context, d dice) {
	var live []spec
	for n := 0; d.pause(ctx, 6*time.Second); n++ {
		if len(live) < 2 || len(live) < 7 && d.chance(0.5) {
			name := fmt.Sprint("pod-", n)
			policy := pick(d, restart.Always, restart.Always, restart.Always, restart.OnFailure, restart.Never)
			live = append(live, spec{
				id: pleg.PodID(name), name: name, containers: 1 + d.IntN(2),
				policy: policy, probed: policy == restart.Always && d.chance(0.4), stubborn: d.chance(0.3), grace: d.upTo(10 * time.Second),
				priority: pick[int32](d, 0, 0, 100), request: pick[int64](d, 0, 100, 200, 300),
				volume: pick(d, append([]string{"", ""}, volumeNames...)...),
			})
			c.run.count(podCreated)
			c.put(live[len(live)-1])
		} else if i := d.IntN(len(live)); d.chance(0.3) {
			live[i].containers = min(live[i].containers+1, 3)
			c.run.count(podUpdated)
			c.put(live[i])
		} else {
			c.run.count(podDeleted)
			c.remove(live[i].id)
			live = slices.Delete(live, i, i+1)
		}
	}
}

// editStaticPod replaces a static pod that no monitor watches, at times faster
// than a revision can stop, and at times with one that it had before.
func (c *cluster) editStaticPod(ctx context.Context, d dice) {
	revisions := make([]spec, 3)
	for i := range revisions {
		revisions[i] = spec{
			id: pleg.PodID(fmt.Sprint("etcd-", i)), name: "etcd", static: true, containers: 1,
			stubborn: d.chance(0.7), grace: d.upTo(8 * time.Second), request: pick[int64](d, 100, 300, 500),
		}
	}
	for {
		c.put(pick(d, revisions...))
		if !d.pause(ctx, pick(d, 4*time.Second, time.Minute)) {
			return
		}
	}
}

// clusterSource is the agent's view of the cluster, over a faulty link.
type clusterSource struct {
	cluster *cluster
	link    *plegtest.FaultyRuntime
	cache   *podcache.Cache[pleg.PodID, spec]
}

func (s clusterSource) Changed(ctx context.Context) (changed []pleg.PodID, err error) {
	var pods map[pleg.PodID]spec
	if err := s.link.Do(ctx, "list specs", "", func() error { pods = s.cluster.pods(); return nil }); err != nil {
		return nil, err
	}
	for id, stored := range s.cache.All() {
		if pods[id] != stored {
			changed = append(changed, id)
		}
		delete(pods, id)
	}
	return append(changed, slices.Sorted(maps.Keys(pods))...), nil
}

func (s clusterSource) Load(ctx context.Context, id pleg.PodID) (found spec, err error) {
	err = s.link.Do(ctx, "get spec", id, func() error { found = s.cluster.get(id); return nil })
	if err == nil && found.version == 0 {
		err = podcache.ErrNotFound
	}
	return found, err
}

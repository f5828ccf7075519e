package storagelimit_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/eviction/storagelimit"
)

type bytes = map[string]int64

func Example() {
	node := new(evictiontest.Node)
	node.SetPod(eviction.Pod{ID: "web", StorageLimits: eviction.Storage{Volumes: map[string]int64{"cache": 1 << 30}}}, eviction.Usage{})
	node.SetStorage("web", eviction.Storage{Volumes: map[string]int64{"cache": 2 << 30}})

	enforcer, err := storagelimit.New(node, storagelimit.Config{})
	if err != nil {
		log.Fatal(err)
	}
	evictions, err := enforcer.Step(context.Background()) // an agent calls Run
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(evictions[0].Message)
	// Output: Usage of EmptyDir volume "cache" exceeds the limit "1Gi".
}

func newEnforcer(t *testing.T, node storagelimit.Node, cfg storagelimit.Config) *storagelimit.Enforcer {
	e, err := storagelimit.New(node, cfg)
	require.NoError(t, err)
	return e
}

// overLimit has these pods, each over its limit.
func overLimit(ids ...string) *evictiontest.Node {
	node := new(evictiontest.Node)
	for _, id := range ids {
		node.SetPod(eviction.Pod{ID: id, StorageLimits: eviction.Storage{Total: 1}}, eviction.Usage{})
		node.SetStorage(id, eviction.Storage{Total: 2})
	}
	return node
}

func TestWhichLimitIsExceeded(t *testing.T) {
	limits := eviction.Storage{Total: 4096, Containers: bytes{"app": 1024, "free": 0}, Volumes: bytes{"a": 2048, "b": 2048}}
	for want, used := range map[string]eviction.Storage{
		"": {Total: 4096, Containers: bytes{"app": 1024, "free": 9999, "other": 9999}, Volumes: bytes{"a": 2048, "c": 9999}},
		`emptydirfs.limit: Usage of EmptyDir volume "a" exceeds the limit "2Ki". `:                            {Total: 9999, Volumes: bytes{"a": 2049, "b": 9999}},
		`ephemeralpodfs.limit: Pod ephemeral local storage usage exceeds the total limit of containers 4Ki. `: {Total: 4097, Containers: bytes{"app": 9999}},
		`ephemeralcontainerfs.limit: Container app exceeded its local ephemeral storage limit "1Ki". `:        {Containers: bytes{"app": 1025}},
	} {
		node := new(evictiontest.Node)
		node.SetPod(eviction.Pod{ID: "web", StorageLimits: limits}, eviction.Usage{})
		node.SetStorage("web", used)
		evictions, err := newEnforcer(t, node, storagelimit.Config{}).Step(t.Context())
		require.NoError(t, err)
		require.Equal(t, evictions, node.Evictions())
		got := ""
		for _, e := range evictions {
			got += fmt.Sprint(e.Signal, ": ", e.Message)
			assert.Equal(t, time.Second, e.GracePeriod)
			assert.Equal(t, eviction.ReasonEvicted, e.Reason)
		}
		assert.Equal(t, want, got)
	}
}

func TestCriticalAndUnlimitedPodsAreNotEvenMeasured(t *testing.T) {
	node, limits := overLimit("static", "system", "unlimited"), eviction.Storage{Total: 1}
	node.SetPod(eviction.Pod{ID: "static", Source: eviction.SourceStatic, StorageLimits: limits}, eviction.Usage{})
	node.SetPod(eviction.Pod{ID: "system", Priority: eviction.SystemClusterCritical, StorageLimits: limits}, eviction.Usage{})
	node.SetPod(eviction.Pod{ID: "unlimited"}, eviction.Usage{})
	evictions, err := newEnforcer(t, node, storagelimit.Config{}).Step(t.Context())
	require.NoError(t, err)
	assert.Empty(t, evictions)
	assert.Zero(t, node.Calls(evictiontest.OpMeasureStorage))
}

func TestDryRun(t *testing.T) {
	node := overLimit("a")
	evictions, err := newEnforcer(t, node, storagelimit.Config{DryRun: true}).Step(t.Context())
	require.NoError(t, err)
	assert.Len(t, evictions, 1)
	assert.Empty(t, node.Evictions())
}

func TestPodsGoTogetherWhateverTheHookDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, began := overLimit("a", "b"), time.Now()
		node.IgnoreSIGTERM("a")
		node.IgnoreSIGTERM("b")
		var reported atomic.Int64
		_, err := newEnforcer(t, node, storagelimit.Config{Hooks: storagelimit.Hooks{
			OnEviction: func(_ eviction.Eviction, took time.Duration, _ error) {
				reported.Add(int64(took))
				panic("boom")
			},
		}}).Step(t.Context())
		require.NoError(t, err)
		assert.Empty(t, node.Running())
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, 2*time.Second, time.Duration(reported.Load()))
	})
}

func TestRunOutlastsEachFault(t *testing.T) {
	for _, op := range []evictiontest.Op{evictiontest.OpListPods, evictiontest.OpMeasureStorage, evictiontest.OpStop} {
		for _, fault := range []error{assert.AnError, nil} {
			synctest.Test(t, func(t *testing.T) {
				node := overLimit("a")
				if node.Hang(op); fault != nil {
					node.Fail(op, fault)
				}
				e := newEnforcer(t, node, storagelimit.Config{})
				_, err := e.Step(t.Context())
				require.ErrorContains(t, err, "storagelimit: ")

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go func() { assert.NoError(t, e.Run(ctx)) }()
				time.Sleep(5 * time.Minute)
				require.Equal(t, []string{"a"}, node.Running())
				_, err = e.Step(ctx)
				require.ErrorIs(t, err, eviction.ErrRunning)
				node.Fail(op, nil)
				time.Sleep(11 * time.Second)
				assert.Empty(t, node.Running())
			})
		}
	}
}

type measuringNode struct {
	*evictiontest.Node
	measure func() (map[string]eviction.Storage, error)
}

func (n measuringNode) StorageUsage(context.Context, []eviction.Pod) (map[string]eviction.Storage, error) {
	return n.measure()
}

func TestAPartialMeasurementIsUsed(t *testing.T) {
	node := measuringNode{overLimit("a", "b"), func() (map[string]eviction.Storage, error) {
		return map[string]eviction.Storage{"b": {Total: 2}}, assert.AnError
	}}
	_, err := newEnforcer(t, node, storagelimit.Config{}).Step(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	assert.Equal(t, []string{"a"}, node.Running())
}

func TestAStuckWalkCostsOneGoroutineAndRunWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var walks atomic.Int32
		release, ended := make(chan struct{}), make(chan error, 1)
		e := newEnforcer(t, measuringNode{overLimit("a"), func() (map[string]eviction.Storage, error) {
			walks.Add(1)
			<-release
			return nil, assert.AnError
		}}, storagelimit.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		go func() { ended <- e.Run(ctx) }()
		time.Sleep(2 * time.Hour)
		assert.Equal(t, int32(1), walks.Load())
		assert.Empty(t, ended)
		close(release)
		assert.NoError(t, <-ended)
	})
}

// deafNode ignores the context until release is closed, in Pods or in Evict of the pod "a".
type deafNode struct {
	*evictiontest.Node
	op      evictiontest.Op
	stuck   atomic.Int64
	release chan struct{}
}

func (n *deafNode) hangIn(op evictiontest.Op) {
	if op == n.op {
		n.stuck.Add(1)
		<-n.release
	}
}

func (n *deafNode) Pods(ctx context.Context) ([]eviction.Pod, error) {
	n.hangIn(evictiontest.OpListPods)
	return n.Node.Pods(ctx)
}

func (n *deafNode) Evict(ctx context.Context, e eviction.Eviction) error {
	if e.Pod.ID == "a" {
		n.hangIn(evictiontest.OpStop)
	}
	return n.Node.Evict(ctx, e)
}

func TestTheTimeoutBoundsACallThatIgnoresIt(t *testing.T) {
	for _, op := range []evictiontest.Op{evictiontest.OpListPods, evictiontest.OpStop} {
		synctest.Test(t, func(t *testing.T) {
			node := &deafNode{Node: overLimit("a"), op: op, release: make(chan struct{})}
			release := time.AfterFunc(time.Hour, func() { close(node.release) })
			e := newEnforcer(t, node, storagelimit.Config{})
			_, err := e.Step(t.Context())
			require.ErrorIs(t, err, context.DeadlineExceeded, op)
			require.True(t, release.Reset(time.Hour), "Step waited for %s", op)
			began := time.Now()

			node.SetPod(eviction.Pod{ID: "b", StorageLimits: eviction.Storage{Total: 1}}, eviction.Usage{})
			node.SetStorage("b", eviction.Storage{Total: 2})
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			require.NoError(t, e.Run(ctx))
			assert.Equal(t, time.Hour, time.Since(began), "Run waits for %s", op)
			assert.EqualValues(t, 1, node.stuck.Load(), op)
			if op == evictiontest.OpStop {
				assert.NotContains(t, node.Running(), "b")
			}
		})
	}
}

func TestBadConfigsAreNamed(t *testing.T) {
	_, err := storagelimit.New(overLimit(), storagelimit.Config{Period: -1})
	require.ErrorContains(t, err, "Config.Period")
	_, err = storagelimit.New(nil, storagelimit.Config{})
	require.ErrorContains(t, err, "needs a Node")
}

package reconcile_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

type request = attach.Request[string]

func exclusive(node string) request {
	return request{Volume: "v", Node: node, Mode: attach.ReadWriteOnce}
}

func shared(node string) request { return request{Volume: "v", Node: node, Mode: attach.ReadOnlyMany} }

// recorder notes each call as it reaches the driver.
type recorder struct {
	*attachtest.Driver[string]
	began  time.Time
	onCall func(method string, req request)

	mu    sync.Mutex
	calls []string
}

func (d *recorder) note(method string, req request) {
	d.mu.Lock()
	d.calls = append(d.calls, fmt.Sprintf("%v %s %s%s", time.Since(d.began), method, req.Node, req.Data))
	d.mu.Unlock()
	if d.onCall != nil {
		d.onCall(method, req)
	}
}

func (d *recorder) Attach(ctx context.Context, req request) (attach.Metadata, error) {
	d.note("attach", req)
	return d.Driver.Attach(ctx, req)
}

func (d *recorder) Detach(ctx context.Context, req request) error {
	d.note("detach", req)
	return d.Driver.Detach(ctx, req)
}

// world is a reconciler over a driver whose calls take a second.
type world struct {
	*reconcile.Reconciler[string]
	t        *testing.T
	driver   *recorder
	attacher *attach.Attacher[string]
	stop     func()
}

type setup struct {
	executor   opexec.Config // by default, backoffs begin at 50 s
	reconciler reconcile.Config
	seed       uint64
}

// bubble runs f with a reconciler that is neither running nor synced. The driver
// must see no violation.
func bubble(t *testing.T, s setup, f func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fake, err := attachtest.NewDriver[string](attachtest.Config{Latency: time.Second, Seed: s.seed})
		require.NoError(t, err)
		w := &world{t: t, driver: &recorder{Driver: fake, began: time.Now()}, stop: func() {}}
		w.build(s)
		defer func() { w.stop() }()
		f(w)
		require.NoError(t, fake.Err())
	})
}

// running is bubble with a reconciler that is both.
func running(t *testing.T, s setup, f func(w *world)) {
	t.Helper()
	bubble(t, s, func(w *world) {
		w.MarkSynced()
		w.run()
		w.sleep(time.Second) // the first listing
		w.driver.began = time.Now()
		f(w)
	})
}

func (w *world) build(s setup) {
	if s.executor.InitialBackoff == 0 {
		s.executor.InitialBackoff = 50 * time.Second
	}
	s.executor.NoJitter = true
	executor, err := opexec.New(s.executor)
	require.NoError(w.t, err)
	w.attacher, err = attach.New(w.driver, attach.Config{Executor: executor, CallTimeout: 10 * time.Second})
	require.NoError(w.t, err)
	w.Reconciler, err = reconcile.New(w.attacher, s.reconciler)
	require.NoError(w.t, err)
}

func (w *world) run() {
	ctx, cancel := context.WithCancel(w.t.Context())
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(w.t, w.Run(ctx)) })
	w.stop = func() {
		cancel()
		run.Wait()
	}
	synctest.Wait()
}

func (w *world) want(user string, reqs ...request) {
	w.t.Helper()
	require.NoError(w.t, w.Want(user, reqs...))
	synctest.Wait()
}

func (w *world) release(user string) {
	w.Release(user)
	synctest.Wait()
}

func (w *world) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// await returns how long it took until v was attached to node.
func (w *world) await(node string) time.Duration {
	w.t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Hour)
	defer cancel()
	metadata, err := w.Wait(ctx, "v", node)
	require.NoError(w.t, err)
	require.Equal(w.t, attach.Metadata{"device": "/dev/v"}, metadata)
	synctest.Wait()
	return time.Since(began)
}

// obstacle is the error of a Wait that gives up at once.
func (w *world) obstacle(node string) string {
	w.t.Helper()
	ctx, cancel := context.WithCancel(w.t.Context())
	cancel()
	_, err := w.Wait(ctx, "v", node)
	require.ErrorIs(w.t, err, context.Canceled)
	return err.Error()
}

func (w *world) setFaults(f attachtest.Faults) { require.NoError(w.t, w.driver.SetFaults(f)) }

// restore enters a holder, which the driver has too.
func (w *world) restore(node string, state attach.State) {
	w.driver.Put("v", node, attach.ReadWriteOnce)
	require.NoError(w.t, w.attacher.Restore(attach.Attachment{
		Volume: "v", Node: node, Mode: attach.ReadWriteOnce, State: state, Metadata: attach.Metadata{"device": "/dev/v"},
	}))
}

// requireCalls checks the calls since it was last used.
func (w *world) requireCalls(want ...string) {
	w.t.Helper()
	synctest.Wait()
	w.driver.mu.Lock()
	defer w.driver.mu.Unlock()
	require.Equal(w.t, want, w.driver.calls)
	w.driver.calls = nil
}

func (w *world) phase(node string) reconcile.Phase {
	status, _ := w.Get("v", node)
	return status.Phase
}

package podrun_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
	"github.com/podrig/podrig/pleg/restart"
)

// spec says how a container behaves in the fake runtime.
type spec struct {
	RunFor   time.Duration `json:",omitempty"`
	ExitCode int           `json:",omitempty"`
	Stubborn bool          `json:",omitempty"` // it ignores SIGTERM
	Secret   string        `json:",omitempty"`
}

type (
	pod       = podrun.Pod[spec]
	container = podrun.Container[spec]
	config    = podrun.Config[spec]
	match     = podruntest.Match
)

func server(id pleg.PodID) pod { return pod{ID: id, Containers: []container{{Name: "main"}}} }

func job(id pleg.PodID) pod {
	return pod{ID: id, Policy: restart.Never, Containers: []container{{Name: "main", Spec: spec{RunFor: time.Minute}}}}
}

func edited(p pod, edit func(*pod)) pod {
	p.Containers = slices.Clone(p.Containers)
	edit(&p)
	return p
}

func run(command string) podrun.Handler { return podrun.Handler{Exec: []string{command}} }

func behave(c podrun.Instance[spec]) podruntest.Behavior {
	return podruntest.Behavior{
		RunFor: c.Spec.RunFor, ExitCode: c.Spec.ExitCode, IgnoreSIGTERM: c.Spec.Stubborn,
		Commands: map[string]podruntest.Command{"false": {ExitCode: 1}, "forever": {RunFor: 1000 * time.Hour}},
	}
}

// flakyStore fails its writes while err is set, and takes a second for each while slow is.
type flakyStore struct {
	podrun.MemoryStore
	slow atomic.Bool
	mu   sync.Mutex
	err  error
}

func (s *flakyStore) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *flakyStore) Save(ctx context.Context, key string, record []byte) error {
	if s.slow.Load() {
		time.Sleep(time.Second)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	return s.MemoryStore.Save(ctx, key, record)
}

// rig is a node in virtual time. Its runtime, store and control plane outlive the agent.
type rig struct {
	*podrun.Runner[spec]
	t       *testing.T
	runtime *podruntest.Runtime[spec]
	store   *flakyStore
	cfg     config
	log     *logtest.Log
	stop    func()

	mu        sync.Mutex
	reports   []podrun.Report[spec]
	reportErr error
}

// test runs f in a bubble, with an agent that has been started with cfg.
func test(t *testing.T, cfg config, f func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cfg, podruntest.RuntimeConfig[spec]{})
		r.start()
		f(t, r)
	})
}

func newRig(t *testing.T, cfg config, runtime podruntest.RuntimeConfig[spec]) *rig {
	runtime.Behavior = behave
	r := &rig{t: t, runtime: podruntest.NewRuntime(runtime), store: new(flakyStore), cfg: cfg}
	r.cfg.Logger, r.log = logtest.New()
	r.cfg.NoJitter = true
	r.cfg.Report = func(_ context.Context, report podrun.Report[spec]) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.reportErr == nil {
			r.reports = append(r.reports, report)
		}
		return r.reportErr
	}
	return r
}

// start starts an agent. first is called before its Run.
func (r *rig) start(first ...func()) {
	var err error
	r.Runner, err = podrun.New(r.runtime.WithSandboxes(), r.store, r.cfg)
	require.NoError(r.t, err)
	for _, f := range first {
		f()
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	runner, ended := r.Runner, make(chan error, 1)
	go func() { ended <- runner.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-ended)
	})
	r.t.Cleanup(r.stop)
	r.pass(time.Millisecond)
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) want(pods ...pod) {
	r.t.Helper()
	require.NoError(r.t, r.Replace(pods...))
	r.pass(time.Millisecond)
}

func (r *rig) status(id pleg.PodID) podrun.Status {
	r.t.Helper()
	status, ok := r.Status(id)
	require.True(r.t, ok, "no pod %s", id)
	return status
}

func (r *rig) why(id pleg.PodID) string {
	r.t.Helper()
	x, ok := r.Explain(id)
	require.True(r.t, ok, "no pod %s", id)
	return x.Why
}

func (r *rig) failReports(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reportErr = err
}

// takeReports returns the reports that have arrived since its last call.
func (r *rig) takeReports() []podrun.Report[spec] {
	r.mu.Lock()
	defer r.mu.Unlock()
	reports := r.reports
	r.reports = nil
	return reports
}

func (r *rig) lastReport() podrun.Report[spec] {
	r.t.Helper()
	reports := r.takeReports()
	require.NotEmpty(r.t, reports)
	return reports[len(reports)-1]
}

func (r *rig) starts() int { return r.runtime.Count(podruntest.OpStart) }

func (r *rig) records() int {
	records, err := r.store.Load(r.t.Context())
	require.NoError(r.t, err)
	return len(records)
}

func (r *rig) calls(ops ...podruntest.Op) (calls []string) {
	for _, c := range r.runtime.Calls(ops...) {
		calls = append(calls, c.String())
	}
	return calls
}

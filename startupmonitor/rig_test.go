package startupmonitor_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

const s = time.Second

type step = startupmonitortest.Step

func ready(at time.Duration) step    { return step{At: at, Status: sm.Status{Ready: true}} }
func notReady(at time.Duration) step { return step{At: at} }

func progress(at time.Duration, name string) step {
	return step{At: at, Status: sm.Status{Progress: []string{name}, Reason: "Starting", Message: name}}
}

// rig has revision 1 promoted and revision 2 just installed.
type rig struct {
	t       *testing.T
	fake    *startupmonitortest.Store
	store   sm.Store
	script  *startupmonitortest.Checker
	checker sm.Checker
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fake: new(startupmonitortest.Store), script: new(startupmonitortest.Checker)}
	r.store, r.checker = r.fake, r.script
	r.install(1)
	require.NoError(t, r.fake.Promote(t.Context(), r.live()))
	r.install(2)
	return r
}

func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func (r *rig) install(n int) {
	_, err := r.fake.Install(r.t.Context(), []byte(strconv.Itoa(n)))
	require.NoError(r.t, err)
}

func (r *rig) live() sm.Live { return r.fake.Snapshot().Live }

func (r *rig) record() sm.Record {
	record, err := r.fake.Record(r.t.Context(), 2)
	require.NoError(r.t, err)
	return record
}

func (r *rig) try(ctx context.Context, cfg sm.Config) (sm.Result, error) {
	m, err := sm.New(r.store, r.checker, cfg)
	require.NoError(r.t, err)
	return m.Run(ctx)
}

func (r *rig) expect(cfg sm.Config, want sm.Outcome, spent time.Duration) sm.Result {
	r.t.Helper()
	result, err := r.try(r.t.Context(), cfg)
	require.NoError(r.t, err)
	require.Equal(r.t, want, result.Outcome)
	require.Equal(r.t, spent, result.Spent)
	return result
}

func (r *rig) interruptAfter(d time.Duration, cfg sm.Config) {
	ctx, cancel := context.WithTimeout(r.t.Context(), d)
	defer cancel()
	_, err := r.try(ctx, cfg)
	require.ErrorIs(r.t, err, context.DeadlineExceeded)
}

package podruntest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var plain = onPodrun(podrun.Config[spec]{})

// explore ignores the seeds or the scenario that may have been chosen for the other tests.
func explore(t *testing.T, agent podruntest.Agent[spec], cfg config) (podruntest.Result, int) {
	t.Setenv("PODRUNTEST_SEEDS", "")
	t.Setenv("PODRUNTEST_REPLAY", "")
	return podruntest.Explore(t, agent, cfg)
}

// altering is an agent on podrun that gets each pod wrong.
func altering(alter func(*podrun.Pod[spec])) podruntest.Agent[spec] {
	return func(ctx context.Context, n *node) error {
		return runPods(ctx, n, podrun.Config[spec]{Report: n.ControlPlane.Report}, alter)
	}
}

// misreporting is one that gets each report wrong.
func misreporting(alter func(*podrun.Status)) podruntest.Agent[spec] {
	return func(ctx context.Context, n *node) error {
		report := func(ctx context.Context, r podrun.Report[spec]) error {
			alter(&r.Status)
			return n.ControlPlane.Report(ctx, r)
		}
		return runPods(ctx, n, podrun.Config[spec]{Report: report}, nil)
	}
}

func eachContainer(alter func(*podrun.Container[spec])) podruntest.Agent[spec] {
	return altering(func(p *podrun.Pod[spec]) {
		for i := range p.Containers {
			alter(&p.Containers[i])
		}
	})
}

// beside runs f in a goroutine of an agent that is otherwise right.
func beside(f func(context.Context, *node)) podruntest.Agent[spec] {
	return func(ctx context.Context, n *node) error {
		go f(ctx, n)
		return plain(ctx, n)
	}
}

// internal/planted has the bugs for the other rules.
func TestEachRuleCanBreak(t *testing.T) {
	noInit := func(p *podrun.Pod[spec]) { p.Containers, p.Policy = p.Containers[len(p.Containers)-1:], "" }
	beforeMain := func(role podplan.Role) func(*podrun.Pod[spec]) {
		return func(p *podrun.Pod[spec]) {
			p.Policy, p.Containers = "", []podrun.Container[spec]{{Name: "first", Role: role, Version: "v1"}, {Name: "main", Version: "v1"}}
		}
	}
	for _, c := range []struct {
		rule  podruntest.Rule
		agent podruntest.Agent[spec]
		adapt func(*podrun.Pod[spec])
	}{
		{rule: podruntest.RuleExclusive, agent: altering(func(p *podrun.Pod[spec]) { p.Name = "" })},
		{rule: podruntest.RuleStartOrder, agent: altering(func(p *podrun.Pod[spec]) { p.Containers = p.Containers[len(p.Containers)-1:] }), adapt: beforeMain(podplan.RoleInit)},
		{rule: podruntest.RuleStopOrder, agent: eachContainer(func(c *podrun.Container[spec]) { c.PreStop = nil })},
		{rule: podruntest.RuleStopOrder, agent: eachContainer(func(c *podrun.Container[spec]) { c.Role = podplan.RoleApp }), adapt: beforeMain(podplan.RoleSidecar)},
		{rule: podruntest.RuleNeedlessStop, agent: altering(func(p *podrun.Pod[spec]) { p.ActiveDeadline = 10 * time.Second }), adapt: noInit},
		{rule: podruntest.RuleTrueStatus, agent: misreporting(func(s *podrun.Status) { s.Phase = podplan.Failed })},
		{rule: podruntest.RuleTrueStatus, agent: misreporting(func(s *podrun.Status) { s.StartTime = time.Now() })},
		{rule: podruntest.RuleLastStatus, agent: misreporting(func(s *podrun.Status) { s.Conditions = nil })},
		{rule: podruntest.RuleAgentSurvives, agent: func(context.Context, *node) error { panic("oops") }},
		{rule: podruntest.RuleAgentSurvives, agent: func(context.Context, *node) error { return errors.New("oops") }},
		{rule: podruntest.RuleAgentEnds, agent: beside(func(context.Context, *node) { select {} })},
		{rule: podruntest.RuleNoSpin, agent: beside(func(ctx context.Context, n *node) {
			for ctx.Err() == nil {
				_, _ = n.Runtime.List(ctx)
			}
		})},
	} {
		broken := podruntest.Result{}
		for seed := uint64(1); seed <= 50 && broken.Rule != c.rule; seed++ {
			broken = podruntest.Play(t, c.agent, config{Adapt: c.adapt, Patience: 35 * time.Minute}, podruntest.Seed(seed))
		}
		assert.Equal(t, c.rule, broken.Rule, "%s", broken)
	}
}

func TestALoopThatSpinsFailsAndIsNamed(t *testing.T) {
	var over atomic.Bool
	defer over.Store(true)
	r, played := explore(t, beside(func(context.Context, *node) {
		for !over.Load() {
			continue
		}
	}), config{})
	require.Equal(t, podruntest.RuleNoSpin, r.Rule)
	require.Contains(t, r.Broken.Text, t.Name())
	require.Equal(t, 1, played)
}

func TestADeadAgentsWritesAreDropped(t *testing.T) {
	const rule = "the store has no key of the dead"
	var crashes atomic.Int32
	agent := func(ctx context.Context, n *node) error {
		err := plain(ctx, n)
		if n.Alive().Err() != nil {
			crashes.Add(1)
			assert.ErrorIs(t, n.Store.Save(context.Background(), "dead", []byte("{}")), podruntest.ErrInjected, rule)
		}
		return err
	}
	for seed := range uint64(10) {
		r := podruntest.Play(t, agent, config{}, podruntest.Seed(seed))
		require.Empty(t, r.Rule, "%s", r) // a key that is left would break one
	}
	require.Positive(t, crashes.Load())
}

// The agent's flaw shows only if it crashes between two calls that are milliseconds apart.
func TestCrashingAtEachCallFindsANarrowWindow(t *testing.T) {
	agent := func(ctx context.Context, n *node) error {
		booting, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if records, _ := n.Store.Load(booting); records["half"] != nil {
			panic("a write was torn")
		}
		if err := errors.Join(n.Store.Save(booting, "half", []byte("{}")), n.Store.Delete(booting, "half")); err != nil {
			return err
		}
		return plain(ctx, n)
	}
	r, played := explore(t, agent, config{Seeds: 1})
	require.Equal(t, podruntest.RuleAgentSurvives, r.Rule)
	require.Greater(t, played, 2, "a seed found it")
	require.Contains(t, r.String(), "Store.Save takes effect, and the agent crashes")
	require.Len(t, r.Story, 2, "%s", r)
}

func TestOwnRulesAndEvents(t *testing.T) {
	const rule podruntest.Rule = "nothing starts during maintenance"
	cfg := config{Setup: func(w *podruntest.World[spec]) {
		var maintenance atomic.Bool
		w.Event("maintenance begins", func(byte) { maintenance.Store(true) })
		w.OnCall(func(c podruntest.Call) {
			if c.Op == podruntest.OpCreate && maintenance.Load() {
				w.Fail(rule, "%s", c)
			}
		})
	}}
	r, _ := explore(t, plain, cfg)
	require.Equal(t, rule, r.Rule)
	require.Contains(t, r.String(), "maintenance begins (0)")
	require.LessOrEqual(t, len(r.Story), 5, "%s", r)

	t.Setenv("PODRUNTEST_REPLAY", fmt.Sprintf(" %X\r\n", r.Scenario))
	again, played := podruntest.Explore(t, plain, cfg)
	require.Equal(t, 1, played)
	require.Equal(t, r.Scenario, again.Scenario)
	require.Equal(t, r.Rule, again.Rule)
	require.Equal(t, r.Broken.Text, again.Broken.Text) // its time can differ; see TestSeedsReplay

	never := func() error { return errors.New("never") }
	for _, add := range []func(*podruntest.World[spec]){
		func(w *podruntest.World[spec]) { w.Eventually(rule, never) },
		func(w *podruntest.World[spec]) { w.Finally(rule, never) },
	} {
		require.Equal(t, rule, podruntest.Play(t, plain, config{Setup: add, Patience: 2 * time.Minute}, nil).Rule)
	}
}

func TestOwnPods(t *testing.T) {
	var last podrun.Report[spec]
	r := podruntest.Play(t, plain, config{Setup: func(w *podruntest.World[spec]) {
		w.Want(podrun.Pod[spec]{ID: "mine", Containers: []podrun.Container[spec]{{Name: "server", Version: "1"}}})
		w.Eventually("it is wanted", func() error {
			last, _ = w.Reported(w.Wanted()[0].ID)
			return nil
		})
	}}, nil)
	require.Empty(t, r.Rule, "%s", r)
	require.Equal(t, pleg.PodID("mine"), last.Pod.ID)
	require.True(t, last.Status.Ready())
}

var replays = flag.Int("replays", 100, "how many seeds TestSeedsReplay plays twice")

// Goroutines that wake at one instant run in any order, so a few seeds do not replay. The race
// detector shuffles them on purpose. The sample is large, so that chance cannot fail the test.
func TestSeedsReplay(t *testing.T) {
	exact, told := 0, strings.Builder{}
	for seed := range uint64(*replays) {
		first, second := podruntest.Play(t, plain, config{}, podruntest.Seed(seed)), podruntest.Play(t, plain, config{}, podruntest.Seed(seed))
		if first.Digest == second.Digest && first.String() == second.String() {
			exact++
		}
		told.WriteString(first.String())
	}
	t.Logf("%d of %d seeds made the same calls at the same instants", exact, *replays)
	require.GreaterOrEqual(t, exact, *replays*8/10)
	for _, event := range []string{"hangs for good", "crashes", "reboots", "forgets", "uses up", "is down", "nobody wants it"} {
		require.Contains(t, told.String(), event)
	}
}

package startupmonitor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
)

func slowStart() []step {
	return []step{progress(88*s, "a"), progress(250*s, "b"), progress(281*s, "c"), progress(325*s, "d"), ready(340 * s)}
}

func TestDeadline(t *testing.T) {
	var endless []step
	for i := range 20 {
		endless = append(endless, progress(time.Duration(i)*100*s, fmt.Sprint(i)))
	}
	instance := func(at time.Duration, id string) step {
		return step{At: at, Status: sm.Status{Ready: true, Instance: id}}
	}
	for name, tc := range map[string]struct {
		cfg   sm.Config
		steps []step
		want  sm.Outcome
		at    time.Duration
	}{
		"slow, fixed 300s":       {sm.Config{NoExtension: true}, slowStart(), sm.OutcomeFellBack, 300 * s},
		"slow, fixed 600s":       {sm.Config{NoExtension: true, Timeout: 600 * s}, slowStart(), sm.OutcomePromoted, 350 * s},
		"slow, defaults":         {sm.Config{}, slowStart(), sm.OutcomePromoted, 350 * s},
		"shows nothing":          {sm.Config{}, nil, sm.OutcomeFellBack, 300 * s},
		"single node":            {sm.Config{Topology: sm.SingleReplica}, nil, sm.OutcomeFellBack, 600 * s},
		"explicit over topology": {sm.Config{Topology: sm.SingleReplica, Timeout: 42 * s}, nil, sm.OutcomeFellBack, 42 * s},
		"crash loop":             {sm.Config{}, []step{progress(5*s, "a"), progress(200*s, "a"), progress(300*s, "a")}, sm.OutcomeFellBack, 305 * s},
		"default cap":            {sm.Config{}, endless, sm.OutcomeFellBack, 900 * s},
		"explicit cap":           {sm.Config{MaxTimeout: 450 * s}, endless, sm.OutcomeFellBack, 450 * s},
		"short extension":        {sm.Config{Extension: 20 * s}, []step{progress(290*s, "a")}, sm.OutcomeFellBack, 310 * s},
		"hopeless":               {sm.Config{}, []step{{At: 7 * s, Status: sm.Status{Hopeless: true, Ready: true}}}, sm.OutcomeFellBack, 7 * s},
		"old pod is ready":       {sm.Config{}, []step{{Status: sm.Status{Revision: 1, Ready: true}}}, sm.OutcomeFellBack, 300 * s},
		"old pod is hopeless":    {sm.Config{}, []step{{At: 9 * s, Status: sm.Status{Revision: 1, Hopeless: true, Progress: []string{"a"}}}}, sm.OutcomeFellBack, 300 * s},
		"flap":                   {sm.Config{}, []step{ready(s), notReady(9 * s), ready(20 * s)}, sm.OutcomePromoted, 30 * s},
		"error breaks window":    {sm.Config{}, []step{ready(s), {At: 5 * s, Err: errors.New("x")}, ready(6 * s)}, sm.OutcomePromoted, 16 * s},
		"restart breaks window":  {sm.Config{}, []step{instance(0, "a"), instance(8*s, "b")}, sm.OutcomePromoted, 18 * s},
		"no window":              {sm.Config{NoStabilityWindow: true}, []step{ready(3 * s)}, sm.OutcomePromoted, 3 * s},
		"window at deadline":     {sm.Config{}, []step{ready(298 * s)}, sm.OutcomePromoted, 308 * s},
		"only one such window":   {sm.Config{}, []step{ready(298 * s), notReady(303 * s), ready(304 * s)}, sm.OutcomeFellBack, 303 * s},
		"restart in that window": {sm.Config{}, []step{instance(298*s, "a"), instance(303*s, "b")}, sm.OutcomeFellBack, 303 * s},
		"errors":                 {sm.Config{}, []step{{Err: errors.New("x")}}, sm.OutcomeFellBack, 300 * s},
		"hangs":                  {sm.Config{}, []step{{Hang: true}}, sm.OutcomeFellBack, 300 * s},
		"long poll":              {sm.Config{PollPeriod: time.Hour}, nil, sm.OutcomeFellBack, 300 * s},
		"huge timeout":           {sm.Config{Timeout: math.MaxInt64, Extension: math.MaxInt64}, slowStart(), sm.OutcomePromoted, 350 * s},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.script.Script(2, tc.steps...)
				start := time.Now()
				result := r.expect(tc.cfg, tc.want, tc.at)
				require.Equal(t, tc.at, time.Since(start))
				want := map[sm.Outcome]int{sm.OutcomePromoted: 2, sm.OutcomeFellBack: 1}[tc.want]
				require.Equal(t, []int{want, want, want}, []int{result.LiveRevision, r.live().Revision, r.fake.Snapshot().LastKnownGood})
				require.False(t, r.fake.HasMonitor())
			})
		})
	}
}

func TestOutcomeShowsWhereTheTimeWent(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.script.Script(2, append(slowStart(), step{At: 295 * s, Hang: true})...)
		result := r.expect(sm.Config{NoExtension: true}, sm.OutcomeFellBack, 300*s)
		require.Equal(t, sm.Result{
			Outcome: sm.OutcomeFellBack, Revision: 2, LiveRevision: 1, Attempt: 1, Reason: "Starting", Message: "c", Spent: 300 * s,
			Timeline: []sm.Milestone{{Name: "a", At: 88 * s}, {Name: "b", At: 250 * s}, {Name: "c", At: 281 * s}},
		}, result)
		require.Equal(t, "Starting", r.live().Reason)
	})
}

func TestUnrulyCheckerCannotPreventFallback(t *testing.T) {
	for name, misbehave := range map[string]func(stop <-chan struct{}){
		"panic":           func(<-chan struct{}) { panic("boom") },
		"goexit":          func(<-chan struct{}) { runtime.Goexit() },
		"ignores context": func(stop <-chan struct{}) { <-stop },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				stop := make(chan struct{})
				defer close(stop)
				r.checker = sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
					misbehave(stop)
					return sm.Status{}, nil
				})
				require.Equal(t, sm.ReasonCheckFailed, r.expect(sm.Config{Timeout: 30 * s}, sm.OutcomeFellBack, 30*s).Reason)
			})
		})
	}
}

// Each byte is one second's answer. The model walks them with the documented formula.
func FuzzMonitor(f *testing.F) {
	f.Add([]byte{0, 8, 0, 0, 16, 0, 0, 0, 1, 1, 1})
	f.Add([]byte{0, 0, 0, 0, 1, 1, 0, 1, 1, 1})
	f.Add([]byte{3, 3, 3, 8, 8, 255})
	f.Fuzz(func(t *testing.T, answers []byte) {
		const timeout, extension, limit, window = 5, 4, 14, 2
		answer := func(second int) sm.Status {
			var b byte
			if second < len(answers) {
				b = answers[second]
			}
			status := sm.Status{Revision: 2 - int(b>>1&1), Ready: b&1 == 1, Hopeless: b == 253}
			if b>>3 != 0 {
				status.Progress = []string{fmt.Sprint(b >> 3)}
			}
			return status
		}
		var want sm.Outcome
		second, deadline, streak, seen := -1, timeout, 0, map[string]bool{}
		for want == "" {
			second++
			status := answer(second)
			if status.Revision != 2 {
				status = sm.Status{}
			}
			for _, name := range status.Progress {
				if !seen[name] {
					seen[name], deadline = true, min(limit, max(timeout, second+extension))
				}
			}
			if streak++; !status.Ready {
				streak = 0
			}
			if status.Hopeless || streak == 0 && second >= deadline {
				want = sm.OutcomeFellBack
			} else if streak > window {
				want = sm.OutcomePromoted
			}
		}
		inBubble(t, func(t *testing.T, r *rig) {
			start := time.Now()
			r.checker = sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
				return answer(int(time.Since(start) / s)), nil
			})
			cfg := sm.Config{Timeout: timeout * s, Extension: extension * s, MaxTimeout: limit * s, StabilityWindow: window * s}
			require.Len(t, r.expect(cfg, want, time.Duration(second)*s).Timeline, len(seen))
		})
	})
}

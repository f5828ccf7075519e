package startupmonitor_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
)

func blind(at time.Duration) step { return step{At: at, Err: errors.New("connection refused")} }

func TestBlindTime(t *testing.T) {
	for name, tc := range map[string]struct {
		grace time.Duration
		steps []step
		want  sm.Outcome
		blind bool
		took  time.Duration
	}{
		"a bad revision":           {100 * s, nil, sm.OutcomeFellBack, false, 300 * s},
		"counts by default":        {0, []step{blind(0), ready(350 * s)}, sm.OutcomeFellBack, true, 300 * s},
		"left out":                 {100 * s, []step{blind(0), ready(350 * s)}, sm.OutcomePromoted, false, 360 * s},
		"the revision broke it":    {100 * s, []step{blind(0)}, sm.OutcomeFellBack, true, 400 * s},
		"hangs":                    {100 * s, []step{{Hang: true}}, sm.OutcomeFellBack, true, 400 * s},
		"bad once it is seen":      {time.Hour, []step{blind(11 * s), notReady(61 * s)}, sm.OutcomeFellBack, false, 350 * s},
		"in the window at the end": {time.Hour, []step{ready(298 * s), blind(303 * s), ready(323 * s)}, sm.OutcomePromoted, false, 333 * s},
		"huge grace":               {math.MaxInt64, []step{blind(0), ready(1000 * s)}, sm.OutcomePromoted, false, 1010 * s},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.script.Script(2, tc.steps...)
				start := time.Now()
				got, err := r.try(t.Context(), sm.Config{BlindGrace: tc.grace})
				require.NoError(t, err)
				require.Equal(t, tc.want, got.Outcome)
				require.Equal(t, tc.blind, got.Blind)
				require.Equal(t, tc.took, time.Since(start))

				again, err := r.try(t.Context(), sm.Config{})
				require.NoError(t, err)
				require.Equal(t, tc.blind, again.Blind)
			})
		})
	}
}

func TestRestartsDoNotRenewTheGraceWhileBlind(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		cfg := sm.Config{BlindGrace: time.Hour}
		r.script.Script(2, blind(0))
		r.interruptAfter(1000500*time.Millisecond, cfg)
		require.Zero(t, r.record().Spent)
		start := time.Now()
		r.expect(cfg, sm.OutcomeFellBack, 300*s)
		require.Equal(t, 300*s, time.Since(start))
	})
}

func TestAllIsBlindOnlyIfNoMemberSeesTheRevision(t *testing.T) {
	for name, tc := range map[string]struct {
		other sm.Status
		blind bool
	}{
		"names it":        {sm.Status{Revision: 2, Ready: true}, false},
		"finds it absent": {sm.Status{Reason: "PodNotFound"}, false},
		"names nothing":   {sm.Status{Ready: true}, true},
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.checker = sm.All(says(sm.Status{}, errors.New("refused")), says(tc.other, nil))
			require.Equal(t, tc.blind, r.expect(sm.Config{Timeout: 3 * s}, sm.OutcomeFellBack, 3*s).Blind, name)
		})
	}
}

package startupmonitor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

func TestAPromotionWhoseSaveFailedNeverEndsInAnUnprovenRevision(t *testing.T) {
	failing := func(store sm.Store, a, b string) sm.Store {
		return startupmonitortest.NewFaultyStore(store, func(method string) error {
			if method == a || method == b {
				return assert.AnError
			}
			return nil
		})
	}
	for unreadable, want := range map[string]sm.Result{
		"":       {Outcome: sm.OutcomePromoted, LiveRevision: 3},
		"Record": {Outcome: sm.OutcomeFellBack, LiveRevision: 1},
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.install(3) // so 2 is never judged
			r.script.Script(3, startupmonitortest.Step{Status: sm.Status{Ready: true}})
			r.store = failing(r.fake, "SetRecord", "RemoveMonitor")
			_, err := r.try(t.Context(), sm.Config{})
			require.ErrorIs(t, err, assert.AnError)

			r.script.Script(3, startupmonitortest.Step{Status: sm.Status{Hopeless: true}})
			r.store = failing(r.fake, unreadable, "")
			got, err := r.try(t.Context(), sm.Config{})
			require.NoError(t, err)
			require.Equal(t, want, sm.Result{Outcome: got.Outcome, LiveRevision: got.LiveRevision})
		})
	}
}

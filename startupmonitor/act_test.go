package startupmonitor_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

func TestAStoreThatFailsOnceIsTriedAgain(t *testing.T) {
	for _, method := range []string{"Live", "FallBack", "Promote", "RemoveMonitor"} {
		for want, status := range map[sm.Outcome]sm.Status{sm.OutcomePromoted: {Ready: true}, sm.OutcomeFellBack: {Hopeless: true}} {
			inBubble(t, func(t *testing.T, r *rig) {
				r.script.Script(2, step{Status: status})
				calls := map[string]int{}
				r.store = startupmonitortest.NewFaultyStore(r.fake, func(called string) error {
					calls[called]++
					if called == method && calls[called] == 1 {
						return errDisk
					}
					return nil
				})
				r.expect(sm.Config{NoStabilityWindow: true}, want, 0)
				require.False(t, r.fake.HasMonitor())
			})
		}
	}
}

func TestStoreRetriesAreBounded(t *testing.T) {
	for want, cfg := range map[time.Duration]sm.Config{time.Minute: {}, 7 * s: {StoreRetryTimeout: 7 * s}} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.script.Script(2, step{Status: sm.Status{Hopeless: true}})
			r.failing(errDisk, "FallBack")
			start := time.Now()
			_, err := r.try(t.Context(), cfg)
			require.ErrorIs(t, err, errDisk)
			require.Equal(t, want, time.Since(start))
			r.interruptAfter(s, sm.Config{})
		})
	}
}

// reloading is a wrapper that reloads a service after a fallback. Its first reload fails.
type reloading struct {
	sm.Store
	reloads int
	strict  bool // it answers a repeated FallBack with ErrSuperseded
}

func (w *reloading) FallBack(ctx context.Context, watched sm.Live, reason, message string) (sm.Live, error) {
	if w.strict && w.reloads > 0 {
		return sm.Live{}, sm.ErrSuperseded
	}
	live, err := w.Store.FallBack(ctx, watched, reason, message)
	if err != nil {
		return sm.Live{}, err
	}
	w.reloads++
	if w.reloads == 1 {
		return sm.Live{}, errDisk
	}
	return live, nil
}

func TestAFallbackThatFailsAfterItsChange(t *testing.T) {
	for strict, reloads := range map[bool]int{false: 2, true: 1} {
		inBubble(t, func(t *testing.T, r *rig) {
			wrapper := &reloading{Store: r.fake, strict: strict}
			r.store = wrapper
			require.Equal(t, 1, r.expect(sm.Config{}, sm.OutcomeFellBack, 300*s).LiveRevision)
			require.Equal(t, reloads, wrapper.reloads)
			require.False(t, r.fake.HasMonitor())
		})
	}
}

func TestAHookChangesNoResult(t *testing.T) {
	for _, misbehave := range []func(){func() { panic("boom") }} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.script.Script(2, progress(0, "a"), ready(s))
			r.failing(errDisk, "SetRecord")
			result := r.expect(sm.Config{Hooks: sm.Hooks{
				OnStart:      func(sm.Snapshot) { misbehave() },
				OnProgress:   func(sm.Milestone, time.Duration) { misbehave() },
				OnCheck:      func(sm.Snapshot, time.Duration, error) { misbehave() },
				OnStateError: func(error) { misbehave() },
				OnFinish: func(result sm.Result) {
					clear(result.Timeline)
					misbehave()
				},
			}}, sm.OutcomePromoted, 11*s)
			require.Equal(t, []sm.Milestone{{Name: "a"}}, result.Timeline)
		})
	}
}

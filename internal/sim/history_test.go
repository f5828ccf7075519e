package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/pleg"
)

var (
	freshRead   = newEvent("fresh read checked")
	contestRead = newEvent("fresh read checked where the cached value was stale")
)

// history is every state that each pod has really been in, as text. A pod that
// is absent has the empty state.
type history struct {
	run *run
	// mu also guards what the history describes, so that a change and its entry
	// are one step.
	mu     sync.Mutex
	states map[pleg.PodID][]dated
}

type dated struct {
	since time.Time
	state string
}

func newHistory(r *run) *history { return &history{run: r, states: map[pleg.PodID][]dated{}} }

// record and of need mu.
func (h *history) record(id pleg.PodID, state string) {
	h.states[id] = append(h.of(id), dated{h.run.clock.Now(), state})
	h.run.note(string(id), "is", state)
}

func (h *history) of(id pleg.PodID) []dated {
	if h.states[id] == nil {
		h.states[id] = []dated{{}}
	}
	return h.states[id]
}

// expect is called before a read that has to be newer than t, with what the cache
// holds. The func that it returns checks the answer.
func (h *history) expect(id pleg.PodID, t time.Time, cached string) (check func(answer string)) {
	h.mu.Lock()
	known := len(h.of(id))
	h.mu.Unlock()
	return func(answer string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		// A change at t itself has to show only if it came before the call.
		states, oldest := h.of(id), 0
		for i, s := range states {
			if s.since.Before(t) || s.since.Equal(t) && i < known {
				oldest = i
			}
		}
		fresh := func(state string) bool {
			return slices.ContainsFunc(states[oldest:], func(s dated) bool { return s.state == state })
		}
		h.run.count(freshRead)
		h.run.countIf(!fresh(cached), contestRead)
		if !fresh(answer) {
			h.run.violate(staleStatus, "%s as of %v was given as %q, but had been %q since %v",
				id, t.Sub(h.run.began), answer, states[oldest].state, states[oldest].since.Sub(h.run.began))
		}
	}
}

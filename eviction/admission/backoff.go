package admission

import (
	"fmt"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/backoff"
)

var returnDelay = backoff.Policy{Initial: 10 * time.Second, Max: 10 * time.Minute, NoJitter: true}

// returnBackoff keeps an evicted pod out for a while, so that it does not flap.
type returnBackoff struct {
	cause     *EvictedError // nil if the pod is not kept out
	evictions int           // that followed each other closely
	calmSince time.Time     // when the pressure that evicted it was found gone; zero until then
}

// begin is for a pod that was stopped after it ran for that long. A preempted pod gets no
// backoff, since the pod that took its room keeps it out.
func (b *returnBackoff) begin(cause *EvictedError, ran time.Duration) {
	if cause.Reason != eviction.ReasonEvicted {
		return
	}
	if ran > 2*returnDelay.Max {
		b.evictions = 0
	}
	*b = returnBackoff{cause: cause, evictions: b.evictions + 1}
}

func (b *returnBackoff) delay() time.Duration {
	if b.evictions == 0 {
		return 0
	}
	return returnDelay.Delay(b.evictions)
}

func (b *returnBackoff) refusal() *eviction.RejectionError {
	awaited := fmt.Sprintf("It waits out a backoff of %v.", b.delay())
	if condition := b.cause.Signal.Condition(); condition != "" && b.calmSince.IsZero() {
		awaited = fmt.Sprintf("It waits for %s to end.", condition)
	}
	return &eviction.RejectionError{Reason: eviction.ReasonEvicted, Message: strings.TrimSpace(b.cause.Message) + " " + awaited, Retry: true}
}

// refuseInBackoff brings the pod's backoff up to date, and refuses the pod while that lasts.
func (w *Workers[K, V]) refuseInBackoff(r *record[K, V]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := &r.backoff
	now := w.cfg.Clock.Now()
	switch {
	case b.cause == nil || w.cfg.Eviction.Criticality.IsCritical(r.request.pod):
		b.cause = nil
	case w.isOn(b.cause.Signal.Condition()):
		b.calmSince = time.Time{}
	case b.calmSince.IsZero() || b.calmSince.After(now): // or the clock was set back
		b.calmSince = now
	case now.Sub(b.calmSince) >= b.delay():
		b.cause = nil
	}
	if b.cause == nil {
		return nil
	}
	return b.refusal()
}

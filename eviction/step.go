package eviction

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// stepReport is what came of one Step.
type stepReport struct {
	decision Decision
	errs     []error
}

// Step runs one round in place of Run: it samples every resource, stops at most one
// pod, and waits for that. It returns the decision that stopped a pod, or else the
// most urgent one, and all that failed on the way. Both may be set at once.
//
// Unlike Run, it waits up to MinSamplePeriod for all the samples before it acts on one,
// so that its result does not depend on scheduling.
func (m *Manager) Step(ctx context.Context) (Decision, error) {
	report := new(stepReport)
	m.mu.Lock()
	if m.driven {
		m.mu.Unlock()
		return Decision{}, ErrRunning
	}
	m.driven, m.report = true, report
	m.mu.Unlock()
	m.expireVictim() // first, so that this round's samples count

	// The lanes act once all have sampled, so that no reading depends on whether it beat
	// the eviction. One that hangs holds the others up only briefly.
	allSampled, proceed := alarm.WithTimeout(ctx, m.cfg.Clock, m.cfg.MinSamplePeriod)
	defer proceed()
	var count atomic.Int32
	sampled := func() {
		if int(count.Add(1)) == len(m.lanes) {
			proceed()
		}
		<-allSampled.Done()
	}
	m.mu.Lock()
	for i, l := range m.lanes {
		l.quietUntil = time.Time{}
		m.startTurn(ctx, i, sampled)
	}
	m.mu.Unlock()
	m.work.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	m.driven, m.report = false, nil
	slices.SortFunc(report.errs, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return report.decision, errors.Join(report.errs...)
}

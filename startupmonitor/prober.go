package startupmonitor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

var errNoAnswer = fmt.Errorf("startupmonitor: the checker did not answer in time: %w", context.DeadlineExceeded)

// prober runs one check at a time, and can walk away from one that hangs.
type prober struct {
	checker Checker
	clock   clock.Clock
	pending chan answer // nil unless a check has outlived its time
}

type answer struct {
	status Status
	err    error
}

// check also returns the progress in an earlier check's late answer. That is
// too old to prove readiness, but one slow member of All must not hide what the
// others saw.
func (p *prober) check(ctx context.Context, watched Live, limit time.Duration) (got answer, late []string) {
	ctx, cancel := alarm.WithTimeout(ctx, p.clock, limit)
	defer cancel()
	if p.pending != nil {
		if old := p.receive(ctx); p.pending != nil {
			return old, nil
		} else if old.err == nil && old.status.Revision == watched.Revision {
			late = old.status.Progress
		}
	}
	result := make(chan answer, 1)
	p.pending = result
	var status Status
	go guard.Run(func() (err error) {
		status, err = p.checker.Check(ctx, watched)
		status.Progress = slices.Clone(status.Progress)
		return err
	}, func(err error) {
		if err != nil && ctx.Err() != nil {
			err = errNoAnswer // the same, whichever side sees the timeout first
		}
		result <- answer{status, err}
	})
	return p.receive(ctx), late
}

func (p *prober) receive(ctx context.Context) answer {
	select {
	case got := <-p.pending:
		p.pending = nil
		return got
	case <-ctx.Done():
		return answer{err: errNoAnswer}
	}
}

// wait gives a cancelled check time to return.
func (p *prober) wait(limit time.Duration) {
	if p.pending != nil {
		ctx, cancel := alarm.WithTimeout(context.Background(), p.clock, limit)
		defer cancel()
		p.receive(ctx)
	}
}

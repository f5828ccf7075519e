package startupmonitortest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/startupmonitor"
)

// Step is how a revision answers from one moment until the next step.
type Step struct {
	// At counts from the call of [Checker.Script].
	At time.Duration
	// Status is the answer. A zero Revision stands for the scripted one, and
	// Progress is added to that of the steps before.
	Status startupmonitor.Status
	// Err is returned in place of the answer.
	Err error
	// Hang blocks each check until its context ends.
	Hang bool
}

// Checker is a [startupmonitor.Checker] that answers from a script for each
// revision. One with no script, or before its first step, is not ready. The zero
// value is ready to use, and safe for concurrent use.
type Checker struct {
	Clock clock.Clock // nil: the real one

	mu      sync.Mutex // guards scripts
	scripts map[int]script
}

type script struct {
	start time.Time
	steps []Step
}

// Script starts a revision's script now, in place of any that it had. With no
// steps, it forgets the revision.
func (c *Checker) Script(revision int, steps ...Step) {
	steps = slices.Clone(steps)
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(steps) == 0 {
		delete(c.scripts, revision)
		return
	}
	if c.scripts == nil {
		c.scripts = map[int]script{}
	}
	c.scripts[revision] = script{conf.Clock(c.Clock).Now(), steps}
}

// Check answers with the revision's latest step that is due.
func (c *Checker) Check(ctx context.Context, watched startupmonitor.Live) (startupmonitor.Status, error) {
	c.mu.Lock()
	script := c.scripts[watched.Revision]
	c.mu.Unlock()
	var due Step
	var progress []string
	elapsed := conf.Clock(c.Clock).Since(script.start)
	for _, step := range script.steps {
		if step.At <= elapsed {
			due, progress = step, append(progress, step.Status.Progress...)
		}
	}
	if due.Hang {
		<-ctx.Done()
		return startupmonitor.Status{}, ctx.Err()
	}
	if due.Err != nil {
		return startupmonitor.Status{}, due.Err
	}
	due.Status.Revision, due.Status.Progress = cmp.Or(due.Status.Revision, watched.Revision), progress
	return due.Status, nil
}

package podrun

import (
	"context"
	"errors"

	"github.com/podrig/podrig/pleg/podplan"
)

// pull fetches what a start needs, if the runtime is a Puller.
func (w *worker[C]) pull(ctx context.Context, start podplan.Action, c Instance[C]) error {
	if w.can.puller == nil {
		return nil
	}
	done := w.stage(c.Name, "the pull for container "+c.Name)
	err := w.call(ctx, "Pull", w.cfg.LongCallTimeout, w.entry, func(ctx context.Context) error {
		return w.can.puller.Pull(ctx, c)
	})
	done()
	if named := (*StartError)(nil); err != nil && !errors.As(err, &named) {
		return &StartError{Reason: podplan.ReasonPullFailed, Err: err}
	}
	if err == nil && !w.can.durable {
		err = w.awaitRecord(ctx, start)
	}
	if err == nil {
		err = ctx.Err() // a start that has been cancelled must not begin now
	}
	return err
}

// pulled is a start that waits between its pull and StartContainer.
type pulled struct {
	start podplan.Action
	saved chan error
}

// awaitRecord has the worker save that a pull is over. Where the runtime forgets its containers
// with the agent, only the record tells the next agent whether this one may have run.
func (w *worker[C]) awaitRecord(ctx context.Context, start podplan.Action) error {
	p := pulled{start, make(chan error, 1)}
	w.mu.Lock()
	w.pulled = append(w.pulled, p)
	w.wakeLocked(w.entry)
	w.mu.Unlock()
	select {
	case err := <-p.saved:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// notePulls brings the record's list of pulls up to date, and returns the starts that wait for its save.
func (w *worker[C]) notePulls(beginning []podplan.Action) []pulled {
	if w.can.puller == nil || w.can.durable {
		return nil
	}
	w.mu.Lock()
	over := w.pulled
	w.pulled = nil
	w.mu.Unlock()
	for _, p := range over {
		delete(w.Pulling, p.start.Container)
	}
	for _, a := range beginning {
		if a.Kind != podplan.ActionStart {
			continue
		}
		if w.Pulling == nil {
			w.Pulling = map[string]bool{}
		}
		w.Pulling[a.Container] = true
	}
	return over
}

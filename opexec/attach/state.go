package attach

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/opexec"
)

// Restore adds attachments to the table without calling the driver, even ones
// that conflict. An empty State, StateAttaching and StateDetaching become
// StateUncertain. So does an attachment that the table, or an earlier argument,
// has in another state or mode. If any argument is invalid, none is added.
//
// Conflicting holders can be detached, and a done attach can be repeated, but
// the driver is not asked to attach any of them until the conflict is gone.
func (a *Attacher[D]) Restore(attachments ...Attachment) error {
	for n, at := range attachments {
		if err := at.check(); err != nil {
			return fmt.Errorf("%w (attachment %d of %d)", err, n+1, len(attachments))
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, at := range attachments {
		i := id{at.Volume, at.Node}
		a.writeLocked(i, a.holders.get(i).restored(at))
	}
	return nil
}

func (at Attachment) check() error {
	err := id{at.Volume, at.Node}.check(at.Mode, false)
	switch at.State {
	case "", StateAttaching, StateAttached, StateDetaching, StateUncertain, StateForeign:
		return err
	}
	return errors.Join(err, fmt.Errorf("attach: State %q is unknown", at.State))
}

func (h entry) restored(at Attachment) entry {
	switch {
	case at.State == StateForeign:
		if h.state == "" {
			h.state = StateForeign
		}
	case at.State == StateAttached && (h.state == "" || h.state == StateForeign):
		h.state = StateAttached
		h.unlisted = 0
		h.mode = at.Mode
		h.metadata = maps.Clone(at.Metadata)
	case at.State != h.state || at.Mode != h.mode || h.state == "":
		h = h.uncertain(at.Mode)
	}
	return h
}

// Get returns the attachment of volume to node, if the table has it.
func (a *Attacher[D]) Get(volume, node string) (Attachment, bool) {
	i := id{volume, node}
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.holders.get(i); h.held() {
		return h.describe(i), true
	}
	return Attachment{}, false
}

// BackoffUntil returns when an attach and a detach of volume on node may be tried
// again. A zero time means at once.
func (a *Attacher[D]) BackoffUntil(volume, node string) (attach, detach time.Time) {
	key := id{volume, node}.key()
	return a.cfg.Executor.BackoffUntil(key, attachName), a.cfg.Executor.BackoffUntil(key, detachName)
}

// OldestCall returns how long the oldest running call of the driver has run, or zero if none runs.
func (a *Attacher[D]) OldestCall() time.Duration { return a.driverCalls.Oldest() }

// Holders returns the attachments of one volume or, if that is empty, of all,
// by volume and node.
func (a *Attacher[D]) Holders(volume string) []Attachment {
	a.mu.Lock()
	all := a.holders.list(volume)
	a.mu.Unlock()
	slices.SortFunc(all, compareAttachments)
	return all
}

// Snapshot is the state of an [Attacher].
type Snapshot struct {
	Attachments []Attachment `json:"attachments,omitempty"` // by volume and node
	// Records counts the attachments, and those with calls in progress.
	Records int `json:"records"`
	// Operations is the executor's snapshot, taken just afterwards.
	Operations opexec.Snapshot `json:"operations"`
}

// Snapshot reports who holds what, and what is running, waiting or backing off.
func (a *Attacher[D]) Snapshot() Snapshot {
	a.mu.Lock()
	s := Snapshot{Attachments: a.holders.list("")}
	s.Records = len(s.Attachments) + len(a.pending)
	a.mu.Unlock()
	slices.SortFunc(s.Attachments, compareAttachments)
	s.Operations = a.cfg.Executor.Snapshot()
	return s
}

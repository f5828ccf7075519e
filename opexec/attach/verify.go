package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podrig/podrig/internal/guard"
)

// MismatchKind is a way in which the table and a listing differ.
type MismatchKind string

const (
	// MismatchMissing is an attached volume that is listed without that node, or
	// that two listings in a row leave out. It becomes uncertain, since listings
	// lag: it stays held, and the next Attach calls the driver.
	MismatchMissing MismatchKind = "missing"
	// MismatchUnlisted is an attached or foreign volume that the listing leaves out.
	// Its state stays for now, since a paged listing can skip a volume.
	MismatchUnlisted MismatchKind = "unlisted"
	// MismatchUnexpected is a listed attachment that was neither made nor restored here.
	// It is held as foreign until a listing shows the volume without that node,
	// three in a row leave the volume out, or it is attached or detached.
	MismatchUnexpected MismatchKind = "unexpected"
)

// Some plugins list only the volumes that are attached. So when this many listings
// in a row leave a volume out, that says something of its holders.
const (
	missingAfter = 2 // an attached holder becomes uncertain
	goneAfter    = 3 // a foreign one is forgotten, which frees the volume and so needs more proof
)

// Mismatch is one difference between the table and a listing.
type Mismatch struct {
	Volume string       `json:"volume"`
	Node   string       `json:"node"`
	Kind   MismatchKind `json:"kind"`
}

// listing is a call of the driver's ListAttachments that is under way.
type listing struct {
	outdated map[id]bool // what changed since it began
}

// Verify compares the table with one listing of a volume or, if that is empty,
// of all. It returns the mismatches by volume and node, and applies them as
// each [MismatchKind] describes.
//
// It passes over attachments that are uncertain, have a call running, or
// changed while the listing was made. If that fails, nothing is applied. If the
// driver is no [Lister], the error matches [errors.ErrUnsupported].
func (a *Attacher[D]) Verify(ctx context.Context, volume string) ([]Mismatch, error) {
	lister, ok := a.driver.(Lister)
	if !ok {
		return nil, fmt.Errorf("attach: the driver cannot list: %w", errors.ErrUnsupported)
	}
	l := &listing{outdated: make(map[id]bool)}
	a.mu.Lock()
	a.listings[l] = struct{}{}
	a.mu.Unlock()

	var (
		found      Listing
		mismatches []Mismatch
	)
	err := a.callDriver(ctx, listName, id{volume: volume}, func(ctx context.Context) (err error) {
		found, err = lister.ListAttachments(ctx, volume)
		return err
	}, func(err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.listings, l)
		if err == nil {
			mismatches = a.applyLocked(l, volume, found)
		}
	})
	if volume == "" && (err == nil || errors.Is(err, errors.ErrUnsupported)) {
		a.listed.Store(true)
	}
	if err != nil {
		return nil, fmt.Errorf("attach: listing failed: %w", err)
	}
	slices.SortFunc(mismatches, func(a, b Mismatch) int {
		return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Node, b.Node))
	})
	if hook := a.cfg.Hooks.OnMismatch; hook != nil {
		for _, m := range mismatches {
			guard.Hook(a.cfg.Logger, "OnMismatch", func() { hook(m.Kind) })
		}
	}
	return mismatches, nil
}

// SkipFirstListing lets exclusive attaches go ahead without a listing. It is for a
// driver whose ListAttachments never works. Call it once all that an earlier process
// may have attached has been given to [Attacher.Restore].
func (a *Attacher[D]) SkipFirstListing() { a.listed.Store(true) }

// listOnce returns nil once the table has what the driver can tell of earlier processes.
func (a *Attacher[D]) listOnce(ctx context.Context) error {
	if _, canList := a.driver.(Lister); !canList || a.listed.Load() {
		return nil
	}
	select {
	case a.listingTurn <- struct{}{}:
		defer func() { <-a.listingTurn }()
	case <-ctx.Done():
		return fmt.Errorf("attach: waiting for the first listing: %w", ctx.Err())
	}
	if a.listed.Load() {
		return nil
	}
	if _, err := a.Verify(ctx, ""); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// applyLocked brings a finished listing into the table.
func (a *Attacher[D]) applyLocked(l *listing, volume string, found Listing) (mismatches []Mismatch) {
	listed := make(map[id]bool) // false: only in the table
	for _, at := range a.holders.list(volume) {
		listed[id{at.Volume, at.Node}] = false
	}
	for name, nodes := range found {
		for _, node := range nodes {
			if i := (id{name, node}); (volume == "" || volume == name) && i.check("", false) == nil {
				listed[i] = true
			}
		}
	}
	for i, isListed := range listed {
		h := a.holders.get(i)
		if h.call != "" || l.outdated[i] {
			continue
		}
		_, volumeSeen := found[i.volume]
		next, kind := h.compared(isListed, volumeSeen)
		if next.state != h.state || next.unlisted != h.unlisted {
			a.writeLocked(i, next)
		}
		if kind != "" {
			mismatches = append(mismatches, Mismatch{Volume: i.volume, Node: i.node, Kind: kind})
		}
	}
	return mismatches
}

// compared returns what h becomes after a listing, and the mismatch if there is one.
func (h entry) compared(listed, volumeSeen bool) (entry, MismatchKind) {
	switch h.state {
	case StateAttached:
		if listed {
			h.unlisted = 0
			return h, ""
		}
		h.unlisted++
		if volumeSeen || h.unlisted >= missingAfter {
			return h.uncertain(h.mode), MismatchMissing
		}
		return h, MismatchUnlisted
	case "", StateForeign:
		if listed {
			return entry{state: StateForeign}, MismatchUnexpected
		}
		h.unlisted++
		if volumeSeen || h.unlisted >= goneAfter {
			return entry{}, ""
		}
		return h, MismatchUnlisted
	default:
		return h, ""
	}
}

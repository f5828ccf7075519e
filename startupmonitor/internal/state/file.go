package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// File is a state file. All methods but Peek and ReportDamage need the store's lock.
type File struct {
	FS        disk.FS
	Path      string
	Logger    *slog.Logger
	OnDamaged func(path string, cause error) // may be nil

	unreported atomic.Pointer[damage]
}

type damage struct {
	path  string
	cause error
}

// Peek reads the records, and leaves a damaged file where it is.
func (f *File) Peek() (Records, error) {
	data, err := f.FS.ReadFile(f.Path)
	if err != nil {
		return Records{}, disk.IgnoreMissing(err)
	}
	return decodeState(data)
}

// Read sets a damaged file aside, and then finds no records.
func (f *File) Read() (Records, error) {
	data, err := f.FS.ReadFile(f.Path)
	if err != nil {
		return Records{}, disk.IgnoreMissing(err)
	}
	all, cause := decodeState(data)
	if cause == nil {
		return all, nil
	}
	if errors.Is(cause, startupmonitor.ErrNewerState) {
		return nil, fmt.Errorf("%s: %w", f.Path, cause)
	}
	aside := f.Path + ".damaged-" + disk.Digest(data)
	if err := f.FS.Rename(f.Path, aside); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w) and cannot be set aside: %w", f.Path, cause, err)
	}
	f.unreported.Store(&damage{aside, cause})
	return Records{}, nil
}

// ReadForFallback finds no records where it cannot read them, since a fallback
// matters more than the best choice of one.
func (f *File) ReadForFallback() Records {
	all, err := f.Read()
	if err != nil {
		f.Logger.Warn("choosing a fallback without the record of failures", "err", err)
	}
	return all
}

// ReportDamage tells of a file that Read has set aside. Call it once the lock is free.
func (f *File) ReportDamage() {
	found := f.unreported.Swap(nil)
	if found == nil {
		return
	}
	f.Logger.Warn("set a damaged state file aside", "path", found.path, "err", found.cause)
	if f.OnDamaged != nil {
		guard.Hook(f.Logger, "OnDamagedState", func() { f.OnDamaged(found.path, found.cause) })
	}
}

// Write replaces the records.
func (f *File) Write(all Records) error {
	data, err := encodeState(all)
	if err != nil {
		return err
	}
	err = disk.WriteFile(f.FS, f.Path, data)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := disk.MkdirAll(f.FS, filepath.Dir(f.Path)); err != nil {
		return err
	}
	return disk.WriteFile(f.FS, f.Path, data)
}

// Set replaces one record, and returns the one before.
func (f *File) Set(revision int, record startupmonitor.Record) (old startupmonitor.Record, err error) {
	all, err := f.Read()
	if err != nil {
		return old, err
	}
	old = all[revision]
	all[revision] = record
	return old, f.Write(all)
}

// Clear lifts a revision's refusal and gives it a new budget, if it has a record.
func (f *File) Clear(revision int) error {
	all, err := f.Read()
	record, ok := all[revision]
	if !ok {
		return err
	}
	record.Attempts = 0
	record.Refused = false
	all[revision] = record
	return f.Write(all)
}

// RecordFallback marks the revision that live stands in for as failed. Call it before
// live is replaced, since a full disk may have left live the only trace of that.
func (f *File) RecordFallback(all Records, live startupmonitor.Live) error {
	record := all[live.FallbackFor]
	if live.FallbackFor == 0 || record.Failed {
		return nil
	}
	record.Failed = true
	all[live.FallbackFor] = record
	return f.Write(all)
}

// RecordPromotion makes up for a save that failed. Without it, the next monitor would
// watch the install again, and could fail it once it had become the last known good
// one. A failure is only logged, since the promotion itself matters more.
func (f *File) RecordPromotion(live startupmonitor.Live) {
	all, err := f.Read()
	record := all[live.Revision]
	if record.Install != live.Install {
		record = startupmonitor.Record{Attempts: record.Attempts, Refused: record.Refused, Install: live.Install}
	}
	if err == nil && record.Verdict != startupmonitor.OutcomePromoted {
		record.Verdict = startupmonitor.OutcomePromoted
		record.Failed = false
		record.Reason = ""
		record.Message = ""
		all[live.Revision] = record
		err = f.Write(all)
	}
	if err != nil {
		f.Logger.Warn("cannot record a promotion", "err", err)
	}
}

// Prune removes revisions' folders, which lie beside the state file, and their records.
// The newest keep revisions stay, and those in use. So do the refused ones, or their
// content would not be recognized when it is installed again. Each folder first gets a
// name that starts with trash, so that no fallback finds one half empty.
func (f *File) Prune(all Records, stored []int, keep int, inUse []int, folder func(revision int) string, trash string) (removed []int, err error) {
	oldestKept := stored[max(len(stored)-keep, 0)]
	stays := func(revision int) bool {
		return revision >= oldestKept || slices.Contains(inUse, revision) || all[revision].Refused
	}
	dir := filepath.Dir(f.Path)
	for _, revision := range stored {
		if stays(revision) {
			continue
		}
		if err := f.FS.Rename(folder(revision), filepath.Join(dir, trash+rand.Text())); err != nil {
			return removed, err
		}
		removed = append(removed, revision)
	}
	if err := f.FS.Sync(dir); err != nil {
		return removed, err
	}
	disk.RemoveLeftovers(f.FS, dir, trash)

	before := len(all)
	maps.DeleteFunc(all, func(revision int, _ startupmonitor.Record) bool { return !stays(revision) })
	if len(all) == before {
		return removed, nil
	}
	return removed, f.Write(all)
}

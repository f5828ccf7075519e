package podrun

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/flock"
)

const (
	recordSuffix   = ".podrun.json"
	lockName       = "podrun.lock"
	maxRecordBytes = 32 << 20
)

// Folder is a [Store] with one file for each pod, which only its owner can read.
// docs/podrun-store.md has the format. Other files in the folder are left alone.
type Folder struct {
	dir   string
	lock  *flock.Lock
	files atomicfile.FS
}

// OpenFolder opens the store in dir, which it creates if need be. One agent has a folder
// at a time, until it calls Close or exits.
func OpenFolder(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("podrun: %w", err)
	}
	lock, err := flock.Try(filepath.Join(dir, lockName))
	if errors.Is(err, flock.ErrHeld) {
		return nil, fmt.Errorf("podrun: another agent is using the store in %s", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("podrun: %w", err)
	}
	return &Folder{dir, lock, atomicfile.OS{}}, nil
}

// Close lets another agent open the folder.
func (f *Folder) Close() error { return f.lock.Close() }

func (f *Folder) path(key string) string { return filepath.Join(f.dir, key+recordSuffix) }

// Load implements [Store].
func (f *Folder) Load(context.Context) (map[string][]byte, error) {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	for _, entry := range entries {
		name := entry.Name()
		if atomicfile.IsTemp(name) && strings.Contains(name, recordSuffix) {
			_ = os.Remove(filepath.Join(f.dir, name)) // a crash left it, and it does no harm
		}
		key, ours := strings.CutSuffix(name, recordSuffix)
		if !ours || !entry.Type().IsRegular() {
			continue
		}
		records[key], err = bounded.ReadFile(f.path(key), maxRecordBytes)
		if err != nil && !errors.Is(err, bounded.ErrTooLarge) {
			return nil, err
		}
	}
	return records, nil
}

// Save implements [Store].
func (f *Folder) Save(_ context.Context, key string, record []byte) error {
	return atomicfile.WriteIn(f.files, f.path(key), record, 0o600)
}

// Delete implements [Store].
func (f *Folder) Delete(_ context.Context, key string) error {
	if err := os.Remove(f.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

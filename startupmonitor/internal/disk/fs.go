// Package disk has the crash-safe writes and the lock that the stores share.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/podrig/podrig/internal/remove"
)

// FS has one method for each step after which a crash can come.
type FS interface {
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]string, error) // sorted
	Readlink(path string) (string, error)
	Mkdir(path string) error
	Create(path string, data []byte) error
	Symlink(target, path string) error
	Rename(from, to string) error
	RemoveAll(path string) error
	Sync(path string) error // a file's data, or a folder's entries
}

// TreeFS adds what it takes to copy a tree of files of any size.
type TreeFS interface {
	FS
	Stat(path string) (fs.FileInfo, error)
	Lstat(path string) (fs.FileInfo, error)
	Open(path string) (io.ReadCloser, error)
	CreateFrom(path string, content io.Reader) error
	// SetAccess gives path the mode, and the owner of like if this process may.
	SetAccess(path string, mode fs.FileMode, like fs.FileInfo) error
}

// OS is the real [TreeFS].
type OS struct{ NoSync bool }

// ReadFile is [os.ReadFile].
func (OS) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// Readlink is [os.Readlink].
func (OS) Readlink(path string) (string, error) { return os.Readlink(path) }

// Mkdir makes a folder that all may read.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o755) }

// Create writes a file that only its owner may read.
func (OS) Create(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }

// Symlink is [os.Symlink].
func (OS) Symlink(target, path string) error { return os.Symlink(target, path) }

// Rename is [os.Rename].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// RemoveAll is [remove.All].
func (OS) RemoveAll(path string) error { return remove.All(path) }

// Stat is [os.Stat].
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Lstat is [os.Lstat].
func (OS) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }

// Open is [os.Open].
func (OS) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

// ReadDir returns the names that [os.ReadDir] finds.
func (OS) ReadDir(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// CreateFrom writes a new file that only its owner may read.
func (OS) CreateFrom(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// SetAccess drops setuid and setgid if it cannot keep the owner, or they would
// lend out this process's identity.
func (OS) SetAccess(path string, mode fs.FileMode, like fs.FileInfo) error {
	if copyOwner(path, like) != nil {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	return os.Chmod(path, mode)
}

// Sync is fsync(2).
func (o OS) Sync(path string) error {
	if o.NoSync {
		return nil
	}
	mode := os.O_RDONLY
	if runtime.GOOS == "windows" { // it flushes only files, and only those open for writing
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return err
		}
		mode = os.O_WRONLY
	}
	f, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// IgnoreMissing returns nil in place of [fs.ErrNotExist].
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

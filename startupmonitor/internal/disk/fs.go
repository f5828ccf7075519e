// Package disk has the file system and the lock that the stores share.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/conf"
)

// MaxFileSize limits each file that a store reads whole.
const MaxFileSize = 16 << 20

// FS has one method for each step after which a crash can come.
type FS interface {
	atomicfile.FS
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]string, error) // sorted
	Readlink(path string) (string, error)
	Stat(path string) (fs.FileInfo, error)
	Lstat(path string) (fs.FileInfo, error)
	Mkdir(path string) error
	Symlink(target, path string) error
	// Open and CreateFrom copy a file of any size.
	Open(path string) (io.ReadCloser, error)
	CreateFrom(path string, content io.Reader) error
	ReadAccess(path string) (Access, error)
	SetAccess(path string, access Access) error
}

// OS is the real [FS].
type OS struct {
	atomicfile.OS
	NoSync bool
}

// ReadFile reads a file of up to [MaxFileSize].
func (OS) ReadFile(path string) ([]byte, error) { return bounded.ReadFile(path, MaxFileSize) }

// Readlink is [os.Readlink].
func (OS) Readlink(path string) (string, error) { return os.Readlink(path) }

// Mkdir makes a folder that all may read.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o755) }

// Symlink is [os.Symlink].
func (OS) Symlink(target, path string) error { return os.Symlink(target, path) }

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

// Sync is fsync(2), unless NoSync is set.
func (o OS) Sync(path string) error {
	if o.NoSync {
		return nil
	}
	return o.OS.Sync(path)
}

// IgnoreMissing returns nil for the error of a path that leads to nothing.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// MakeAbsolute makes the path in a Layout's field absolute, or tells check why it cannot.
func MakeAbsolute(check *conf.Checker, field string, path *string) {
	abs, err := filepath.Abs(*path)
	switch {
	case *path == "":
		check.Fail(field, "is empty")
	case err != nil:
		check.Fail(field, "cannot be resolved: "+err.Error())
	default:
		*path = abs
	}
}

// Resolve follows the links in as much of an absolute path as exists.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return path
}

// Within reports whether path is dir or lies below it, by their text.
func Within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
